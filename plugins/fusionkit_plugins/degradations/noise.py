import attrs
import numpy as np

from fusionkit import Array, Context, Degradation, State, provides, setting
from fusionkit_plugins.dsp.noise import ambience, collect, draw, played, scaled_to


@attrs.frozen
class Noise(Degradation):
    """Recorded noise from the corpus's `noise/` folder. Without one, synthetic noise."""

    name = "noise"

    snr: tuple[float, ...] = setting((-2.0, 20.0), "In dB: a value or a range")
    varied: bool = setting(False, "Whether to recolour the noise, and at times use synthetic noise")

    def fit(self, context: Context) -> State:
        return collect(context, context.noise, 600)

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        noise = (played if state and not self.varied else ambience)(state, len(samples), rate, rng)
        return np.asarray(samples + scaled_to(noise, samples, rate, draw(self.snr, rng)))


fusionkit_components = provides(Noise)
