"""Levels that reduce a test to one vector, and then score all models at once."""

from abc import abstractmethod
from collections.abc import Sequence

import attrs
import numpy as np

from fusionkit import Array, Classifier, Recording, State


@attrs.frozen
class SummaryClassifier(Classifier):
    @property
    def scores_summaries(self) -> bool:
        """Whether `score` is `compare` on summaries, so that a wrapper may store some."""
        return True

    @abstractmethod
    def summarise(self, state: State, recording: Recording) -> Array | None:
        """None is no evidence."""

    @abstractmethod
    def compare(self, state: State, models: Sequence[State], summaries: Array) -> Array:
        """Models × summaries."""

    def summaries(self, state: State, recordings: Sequence[Recording]) -> tuple[Array, Array]:
        """The summaries that exist, and which recordings have one."""
        found = [self.summarise(state, recording) for recording in recordings]
        present = np.array([summary is not None for summary in found], bool)
        return np.array([summary for summary in found if summary is not None]), present

    def score(
        self, state: State, models: Sequence[State], probes: Sequence[Recording], pairs: Array
    ) -> Array:
        summaries, present = self.summaries(state, probes)
        scores = np.full((len(models), len(probes)), np.nan)
        if present.any():
            # In double precision, so that a score does not depend on the batch that it is in.
            scores[:, present] = self.compare(state, models, summaries.astype(float))
        return np.asarray(scores[pairs[:, 0], pairs[:, 1]])


def stacked(models: Sequence[State], name: str) -> Array:
    return np.array([model[name] for model in models])


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))
