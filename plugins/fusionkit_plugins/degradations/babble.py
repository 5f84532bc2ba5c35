import attrs
import numpy as np

from fusionkit import Array, Context, Degradation, State, provides, setting
from fusionkit_plugins.dsp.noise import draw, played, scaled_to, voices


@attrs.frozen
class Babble(Degradation):
    """Several background speakers talking at once."""

    name = "babble"

    snr: tuple[float, ...] = setting((2.0, 20.0), "In dB: a value or a range")
    talkers: tuple[int, ...] = setting((3, 10), "A number or a range", minimum=1, maximum=100)

    def fit(self, context: Context) -> State:
        return voices(context)

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        crowd = np.zeros(len(samples), np.float32)
        for _ in range(round(draw(self.talkers, rng))):
            crowd += played(state, len(samples), rate, rng)
        return np.asarray(samples + scaled_to(crowd, samples, rate, draw(self.snr, rng)))


fusionkit_components = provides(Babble)
