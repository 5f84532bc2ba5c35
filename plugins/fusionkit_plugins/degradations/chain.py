from collections.abc import Mapping

import attrs
import numpy as np

from fusionkit import Array, Context, State, degrade_with, provides
from fusionkit_plugins.learning.augmentation import Steps


@attrs.frozen
class Chain(Steps):
    """Several degradations in turn. Each may be skipped by chance."""

    name = "chain"

    def part_states(self, state: State) -> Mapping[str, str | None]:
        return {f"steps.{number}": str(number) for number in range(len(self.steps))}

    def fit(self, context: Context) -> State:
        return {str(number): context.state(step) for number, step in enumerate(self.steps)}

    def apply(self, state: State, samples: Array, rate: int, rng: np.random.Generator) -> Array:
        chosen = np.flatnonzero(self.draw(rng))
        # Each step draws by itself, so that its settings do not depend on the recording's length.
        for number, own in zip(chosen, rng.spawn(len(chosen)), strict=True):
            samples = degrade_with(self.steps[number], state[str(number)], samples, rate, own)
        return samples


fusionkit_components = provides(Chain)
