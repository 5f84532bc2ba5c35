import attrs
import numpy as np

from fusionkit import Array, Context, Degradation, State, provides, setting
from fusionkit_plugins.dsp.noise import draw, gate, played, scaled_to, voices


@attrs.frozen
class Crosstalk(Degradation):
    """One other voice, fainter, for part of the time."""

    name = "crosstalk"

    snr: tuple[float, ...] = setting((10.0, 30.0), "In dB, while it talks: a value or a range")
    seconds: tuple[float, ...] = setting((1.0, 6.0), "How long its turns last", minimum=0.01)

    def fit(self, context: Context) -> State:
        return voices(context)

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        other = scaled_to(
            played(state, len(samples), rate, rng), samples, rate, draw(self.snr, rng)
        )
        return np.asarray(samples + other * gate(len(samples), rate, self.seconds, rng))


fusionkit_components = provides(Crosstalk)
