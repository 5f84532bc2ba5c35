from functools import cache
from itertools import pairwise

import attrs
import numpy as np
import scipy.fft

from fusionkit import Array, Extractor, Meaning, QualityEstimator, Recording, State, provides, uses
from fusionkit_plugins.dsp.framing import windows

_RATE = 8000
_EDGES = (100, 400, 770, 1270, 1850, 2600, 3700)
_LENGTH, _FRAME = 256, 200
_MIN_FRAMES, _MOST_FRAMES = 10, 1500


def teager(samples: Array) -> Array:
    """Along the last axis. For a tone it is A²sin²ω."""
    return np.asarray(samples[..., 1:-1] ** 2 - samples[..., :-2] * samples[..., 2:])


@cache
def _gabor_gains() -> Array:
    """Bands × bins: Gaussians that are 6 dB down at the edges."""
    hertz = np.fft.rfftfreq(_LENGTH, 1 / _RATE)
    shapes = [((2 * hertz - low - high) / (high - low)) ** 2 for low, high in pairwise(_EDGES)]
    return np.asarray(0.5 ** np.minimum(shapes, 30), np.float32)


@attrs.frozen
class Teo(QualityEstimator):
    """The mean and deviation of the log Teager energy of voiced frames, in six bands.

    It follows pitch, noise and echo. It is not a measure of a speaker's stress.
    """

    name = "teo"

    pitch: Extractor = uses("pitch", "Which frames are voiced", needs="time")

    @property
    def attributes(self) -> tuple[str, ...]:
        return tuple(f"{kind}{n}" for kind in ("mean", "deviation") for n in range(1, len(_EDGES)))

    @property
    def meanings(self) -> dict[str, Meaning]:
        return {
            f"{kind}{n}": Meaning(
                f"Teager energy: {kind}, {low}–{high} Hz",
                "log energy",
                "The energy of voiced speech in a band. It follows pitch, noise and echo.",
                technical=True,
            )
            for kind in ("mean", "deviation")
            for n, (low, high) in enumerate(pairwise(_EDGES), 1)
        }

    def measure(self, state: State, recording: Recording) -> Array:
        time = recording.features(self.pitch)["time"]
        if len(time) < _MIN_FRAMES:
            return np.full(len(self.attributes), np.nan)
        # Each window is longer than the frame by the filters' ringing, which is then cut off.
        inner = slice((_LENGTH - _FRAME) // 2 - 1, (_LENGTH + _FRAME) // 2 + 1)
        time, blocks = time[:: max(2, len(time) // _MOST_FRAMES)], []
        for frames in windows(recording.samples(_RATE), _RATE, _LENGTH, time):
            bands = scipy.fft.irfft(scipy.fft.rfft(frames)[:, None] * _gabor_gains())
            blocks.append(np.log(np.abs(teager(bands[..., inner])).mean(2) + 1e-12))
        energies = np.concatenate(blocks)
        return np.asarray(np.r_[energies.mean(0), energies.std(0)])


fusionkit_components = provides(Teo)
