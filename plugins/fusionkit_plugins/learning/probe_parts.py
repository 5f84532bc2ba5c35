"""Wrappers that enrol as their inner classifier does, and score only parts of the test."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from fusionkit import Array, Classifier, Context, Recording, State, enroll_with, score_with, uses


@attrs.frozen
class PartScorer(Classifier):
    inner: Classifier = uses("gmm", "Any classifier that reads audio or frames")

    def __attrs_post_init__(self) -> None:
        if not self.inner.has_time_axis:
            raise ValueError(
                f"'{self.name}' scores parts of a recording, and '{self.inner.name}' has no time "
                "axis here. Use that level on its own."
            )

    def part_states(self, state: State) -> Mapping[str, str | None]:
        return {"inner": ""}

    def fit(self, context: Context) -> State:
        return context.state(self.inner)

    def enroll(self, state: State, recordings: Sequence[Recording]) -> State:
        return enroll_with(self.inner, state, recordings)

    def score_parts(
        self,
        state: State,
        models: Sequence[State],
        parts: Sequence[Sequence[Recording | None]],
        pairs: Array,
    ) -> Array:
        """Pairs × parts × the inner columns, where `parts` holds as many for each probe."""
        present = np.array([[part is not None for part in own] for own in parts])
        numbers = present.cumsum().reshape(present.shape) - 1
        rows, places = np.nonzero(present[pairs[:, 1]])
        scores = np.full((len(pairs), present.shape[1], len(self.inner.columns)), np.nan)
        probes = [part for own in parts for part in own if part is not None]
        expanded = np.c_[pairs[rows, 0], numbers[pairs[rows, 1], places]]
        scores[rows, places] = score_with(self.inner, state, models, probes, expanded)
        return scores
