import attrs
import numpy as np

from fusionkit import Array, Context, Degradation, State, provides, setting
from fusionkit_plugins.dsp.noise import ambience, collect, draw, gate, scaled_to


@attrs.frozen
class Bursts(Degradation):
    """Loud noise that comes and goes."""

    name = "bursts"

    snr: tuple[float, ...] = setting((-15.0, 5.0), "In dB, during a burst: a value or a range")
    seconds: tuple[float, ...] = setting((0.2, 2.5), "How long bursts and gaps last", minimum=0.01)

    def fit(self, context: Context) -> State:
        return collect(context, context.noise, 600)

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        noise = scaled_to(
            ambience(state, len(samples), rate, rng), samples, rate, draw(self.snr, rng)
        )
        return np.asarray(samples + noise * gate(len(samples), rate, self.seconds, rng))


fusionkit_components = provides(Bursts)
