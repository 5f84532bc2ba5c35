import tempfile
from typing import Literal

import attrs
import numpy as np
import soundfile

from fusionkit import Array, Degradation, State, provides, resample, setting

_SUBTYPES = {"mu-law": "ULAW", "a-law": "ALAW", "gsm": "GSM610", "adpcm": "G721_32"}


@attrs.frozen
class Codec(Degradation):
    """A round trip through a telephone codec, at 8 kHz."""

    name = "codec"

    codecs: tuple[Literal["mu-law", "a-law", "gsm", "adpcm"], ...] = setting(
        ("mu-law", "a-law", "gsm"), "One of these is drawn"
    )

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        narrow = resample(samples, rate, 8000)
        gain = 0.7 / (np.abs(narrow).max() + 1e-12)
        subtype = _SUBTYPES[self.codecs[rng.integers(len(self.codecs))]]
        # On a file in memory, soundfile would swallow Ctrl-C and return a part of the sound.
        with tempfile.TemporaryFile(buffering=0) as file:
            soundfile.write(
                file.fileno(), narrow * gain, 8000, subtype, format="WAV", closefd=False
            )
            file.seek(0)
            decoded = soundfile.read(file.fileno(), dtype="float32", closefd=False)[0]
        return np.resize(resample(decoded / gain, 8000, rate), len(samples))


fusionkit_components = provides(Codec)
