import attrs
import numpy as np

from fusionkit import Array, Degradation, State, provides, setting
from fusionkit_plugins.dsp.noise import draw, filtered


@attrs.frozen
class Telephone(Degradation):
    """A handset and a line: a narrow pass band with an uneven response."""

    name = "telephone"

    low: tuple[float, ...] = setting(
        (100.0, 400.0), "The lower edge, in Hz", minimum=1, maximum=1000
    )
    high: tuple[float, ...] = setting((3000.0, 3800.0), "The upper edge, in Hz", minimum=1500)
    ripple: float = setting(4.0, "The deviation of the response, in dB", minimum=0)

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        low, high = draw(self.low, rng), draw(self.high, rng)
        passed = np.sort(np.r_[low, rng.uniform(low, high, rng.integers(3, 9)), high])
        hertz = np.r_[0, low / 2, passed, high + 200, high + 400]
        decibels = np.r_[
            -50, -rng.uniform(12, 35), rng.normal(0, self.ripple, len(passed)), -30, -90
        ]
        return filtered(samples, rate, hertz, decibels)


fusionkit_components = provides(Telephone)
