from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from fusionkit import (
    Array,
    Classifier,
    Component,
    Context,
    Recording,
    State,
    enroll_with,
    provides,
    score_with,
    setting,
    uses,
    varied,
)


@attrs.frozen
class Multiresolution(Classifier):
    """Runs a classifier at several values of one setting, with a score for each."""

    name = "multiresolution"

    inner: Classifier = uses("gmm", "The classifier to vary")
    vary: str = setting("ubm.components", "The dotted path of the setting, within `inner`")
    values: tuple[int | float | str, ...] = setting((512, 256, 128, 64, 32), "Its values")

    def __attrs_post_init__(self) -> None:
        if not self.values or len(set(self.values)) < len(self.values):
            raise ValueError("`values` needs one or more values, all different.")
        self.variants()

    def variants(self) -> dict[str, Classifier]:
        return {str(value): varied(self.inner, self.vary, value) for value in self.values}

    def parts(self) -> dict[str, Component]:
        return dict(self.variants())

    @property
    def resolutions(self) -> Mapping[object, tuple[str, ...]]:
        names = [""] if len(self.inner.columns) == 1 else [f".{c}" for c in self.inner.columns]
        return {value: tuple(f"{value}{name}" for name in names) for value in self.values}

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column for own in self.resolutions.values() for column in own)

    def part_states(self, state: State) -> Mapping[str, str | None]:
        return {name: str(number) for number, name in enumerate(self.variants())}

    def fit(self, context: Context) -> State:
        return {
            str(n): context.state(variant) for n, variant in enumerate(self.variants().values())
        }

    def enroll(self, state: State, recordings: Sequence[Recording]) -> State:
        variants = enumerate(self.variants().values())
        return {str(n): enroll_with(variant, state[str(n)], recordings) for n, variant in variants}

    def score(
        self, state: State, models: Sequence[State], probes: Sequence[Recording], pairs: Array
    ) -> Array:
        return np.hstack(
            [
                score_with(
                    variant, state[str(n)], [model[str(n)] for model in models], probes, pairs
                )
                for n, variant in enumerate(self.variants().values())
            ]
        )


fusionkit_components = provides(Multiresolution)
