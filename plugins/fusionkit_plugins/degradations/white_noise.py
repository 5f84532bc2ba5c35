import attrs
import numpy as np

from fusionkit import Array, Degradation, State, provides, setting
from fusionkit_plugins.dsp.noise import draw, scaled_to


@attrs.frozen
class WhiteNoise(Degradation):
    """Gaussian white noise."""

    name = "white-noise"

    snr: tuple[float, ...] = setting((0.0, 20.0), "In dB: a value or a range")

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal(len(samples), np.float32)
        return np.asarray(samples + scaled_to(noise, samples, rate, draw(self.snr, rng)))


fusionkit_components = provides(WhiteNoise)
