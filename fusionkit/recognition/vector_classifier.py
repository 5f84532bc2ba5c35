"""The base class for classifiers that reduce each recording to one vector."""

from abc import abstractmethod
from collections.abc import Sequence

import attrs
import numpy as np

from fusionkit.core.interfaces import Classifier
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, State


@attrs.frozen
class VectorClassifier(Classifier):
    """A classifier that makes one vector of a recording, and scores all pairs at once.

    Write `embed` and `compare`. Unless `enroll` is overridden, a speaker's model is
    `{"vector": ...}`, the mean of their recordings' vectors.
    """

    @property
    def scores_vectors(self) -> bool:
        """Whether `score` is `compare` on vectors, so that a wrapper may store some."""
        return True

    @abstractmethod
    def embed(self, state: State, recording: Recording) -> Array | None:
        """The recording's vector. None is no evidence."""

    @abstractmethod
    def compare(self, state: State, models: Sequence[State], vectors: Array) -> Array:
        """Scores as models × vectors, with a third axis if there are several `columns`."""

    def embed_all(self, state: State, recordings: Sequence[Recording]) -> tuple[Array, Array]:
        """The vectors that exist, and which recordings have one."""
        found = [self.embed(state, recording) for recording in recordings]
        present = np.array([vector is not None for vector in found], bool)
        return np.array([vector for vector in found if vector is not None]), present

    def enroll(self, state: State, recordings: Sequence[Recording]) -> State:
        vectors, _ = self.embed_all(state, recordings)
        return {"vector": vectors.mean(0)} if len(vectors) else {}

    def score(
        self, state: State, models: Sequence[State], probes: Sequence[Recording], pairs: Array
    ) -> Array:
        vectors, present = self.embed_all(state, probes)
        scores = np.full((len(models), len(probes), len(self.columns)), np.nan)
        if present.any():
            # In double precision, so that a score does not depend on the batch that it is in.
            scores[:, present] = np.atleast_3d(self.compare(state, models, vectors.astype(float)))
        return np.asarray(scores[pairs[:, 0], pairs[:, 1]])
