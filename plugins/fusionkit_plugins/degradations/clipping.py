import attrs
import numpy as np

from fusionkit import Array, Degradation, State, active_level, provides, setting
from fusionkit_plugins.dsp.noise import draw


@attrs.frozen
class Clipping(Degradation):
    """An overloaded recorder."""

    name = "clipping"

    ceiling: tuple[float, ...] = setting((-16.0, 6.0), "In dB above the speech's active level")
    soft: float = setting(0.3, "The chance that it saturates smoothly", minimum=0, maximum=1)

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        ceiling = active_level(samples, rate) * 10 ** (draw(self.ceiling, rng) / 20) + 1e-12
        if rng.random() < self.soft:
            return np.asarray(ceiling * np.tanh(samples / ceiling))
        return np.clip(samples, -ceiling, ceiling)


fusionkit_components = provides(Clipping)
