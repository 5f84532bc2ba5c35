import attrs
import numpy as np

from fusionkit import Array, Context, Degradation, State, degrade_with, provides, setting, uses


@attrs.frozen
class Chain(Degradation):
    """Several degradations in turn. Each may be skipped by chance."""

    name = "chain"

    steps: tuple[Degradation, ...] = uses(["telephone", "codec"], "The degradations, in order")
    chances: tuple[float, ...] = setting((1.0,), "One for all, or one each", minimum=0, maximum=1)

    def __attrs_post_init__(self) -> None:
        if len(self.chances) not in (1, len(self.steps)):
            raise ValueError("`chances` needs one value, or one for each step.")

    def fit(self, context: Context) -> State:
        return {str(number): context.state(step) for number, step in enumerate(self.steps)}

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        for number in np.flatnonzero(rng.random(len(self.steps)) < self.chances):
            samples = degrade_with(self.steps[number], state[str(number)], samples, rate, rng)
        return samples


fusionkit_components = provides(Chain)
