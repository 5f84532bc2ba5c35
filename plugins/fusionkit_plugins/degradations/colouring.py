import attrs
import numpy as np

from fusionkit import Array, Degradation, State, provides, setting
from fusionkit_plugins.dsp.noise import draw, filtered


@attrs.frozen
class Colouring(Degradation):
    """A poor microphone, a loudspeaker or a pocket: an uneven response, perhaps muffled."""

    name = "colouring"

    ripple: tuple[float, ...] = setting((3.0, 14.0), "The response's deviation, in dB", minimum=0)
    high: tuple[float, ...] = setting((1800.0, 12000.0), "The upper edge, in Hz", minimum=500)

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        ripple, high = draw(self.ripple, rng), 2 ** draw(np.log2(self.high).tolist(), rng)
        hertz = np.geomspace(80, high, rng.integers(5, 40))
        decibels = np.r_[rng.normal(0, ripple, len(hertz)), -60]
        return filtered(samples, rate, np.r_[hertz, 1.5 * high], decibels)


fusionkit_components = provides(Colouring)
