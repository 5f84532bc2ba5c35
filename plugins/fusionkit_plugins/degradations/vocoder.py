import attrs
import numpy as np

from fusionkit import Array, Degradation, State, provides, setting
from fusionkit_plugins.dsp.noise import draw, scaled_to
from fusionkit_plugins.dsp.source_filter import log_envelopes, samples_of, spectra_of


@attrs.frozen
class Vocoder(Degradation):
    """The speech's envelope on another source, from a robot's buzz to a whisper."""

    name = "vocoder"

    pitch: tuple[float, ...] = setting((80.0, 250.0), "The buzz's, in Hz", minimum=20, maximum=1000)
    breath: tuple[float, ...] = setting((-25.0, 15.0), "The hiss over the buzz, in dB")
    dry: tuple[float, ...] = setting((-25.0, 5.0), "The original over the vocoded speech, in dB")

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        pitch, breath, dry = (draw(values, rng) for values in (self.pitch, self.breath, self.dry))
        pulses = np.diff(np.arange(len(samples) + 1) * pitch // rate) * np.sqrt(rate / pitch)
        source = pulses - pulses.mean() + rng.standard_normal(len(samples)) * 10 ** (breath / 20)
        envelopes = np.exp(log_envelopes(spectra_of(samples, rate), rate))
        spectra = spectra_of(source.astype(np.float32), rate) * envelopes
        vocoded = samples_of(spectra, rate, len(samples))
        return np.asarray(samples + scaled_to(vocoded, samples, rate, dry))


fusionkit_components = provides(Vocoder)
