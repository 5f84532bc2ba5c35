import attrs
import numpy as np

from fusionkit import Array, Degradation, State, provides, resample, setting
from fusionkit_plugins.dsp.noise import draw
from fusionkit_plugins.dsp.source_filter import log_envelopes, samples_of, spectra_of

_MOST_GAIN = 3.0


@attrs.frozen
class VoiceShift(Degradation):
    """A higher or lower voice, as of a child, a disguise or another mood. Tempo follows pitch."""

    name = "voice-shift"

    semitones: tuple[float, ...] = setting(
        (-6.0, 9.0), "The change of pitch: a value or a range", minimum=-24, maximum=24
    )
    formants: tuple[float, ...] = setting(
        (0.2, 1.0), "How far formants follow: 0 keeps the vocal tract, and 1 is a change of speed"
    )
    effort: tuple[float, ...] = setting((0.0,), "A tilt, in dB per octave; louder speech has more")

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        speed = 2 ** (draw(self.semitones, rng) / 12)
        stretch, tilt = speed ** (draw(self.formants, rng) - 1), draw(self.effort, rng)
        played = np.resize(resample(samples, round(rate * speed), rate), len(samples))
        spectra = spectra_of(played, rate)
        envelopes, bins = log_envelopes(spectra, rate), np.arange(len(spectra))
        moved = envelopes[np.minimum(np.round(bins / stretch).astype(int), bins[-1])]
        octaves = np.log2(np.clip(bins / bins[-1] * rate / 2, 250, 3000) / 750)[:, None]
        gains = np.clip(moved - envelopes, -_MOST_GAIN, _MOST_GAIN) + octaves * tilt / 8.686
        return samples_of(spectra * np.exp(gains, dtype=np.float32), rate, len(samples))


fusionkit_components = provides(VoiceShift)
