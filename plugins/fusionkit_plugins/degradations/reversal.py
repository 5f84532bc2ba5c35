import attrs
import numpy as np

from fusionkit import Array, Degradation, State, provides


@attrs.frozen
class Reversal(Degradation):
    """Speech played backwards: the same voice, in a language that no network has heard."""

    name = "reversal"

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        return samples[::-1].copy()


fusionkit_components = provides(Reversal)
