"""The stacked vectors of a gallery, which pick the speakers that are worth the full fusion.

They are the vectors that a classifier enrols, and not the network's own. Its back end has damped
what varies within one speaker, so their cosine ranks far more as the fusion does.
"""

from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from fusionkit.core.calls import enroll_with
from fusionkit.core.interfaces import Extractor
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, State, leaves
from fusionkit.recognition.gallery.database import Database, SearchVector, Summary
from fusionkit.recognition.pipeline import Pipeline

_LONGEST_VECTOR = 1024


def search_vector(models: Iterable[tuple[str, State]]) -> SearchVector | None:
    """From classifiers' names and their models of one speaker: the first short `vector`, at any
    depth of wrapping."""
    for classifier, model in models:
        for path, values in leaves(model):
            is_vector = path.rpartition("/")[2] == "vector" and values.dtype.kind == "f"
            if is_vector and values.size <= _LONGEST_VECTOR and 0 < np.abs(values).sum() < np.inf:
                unit = values.ravel() / np.linalg.norm(values)
                return SearchVector(f"{classifier}/{path}", unit.astype("<f4"))
    return None


def has_one_embedding(pipeline: Pipeline) -> bool:
    """Whether all classifiers read the same embedding. Otherwise a speaker may rank high on
    evidence that no single vector holds, and a shortlist would lose them."""
    embeddings = [
        {p for _, p in classifier.walk(name) if isinstance(p, Extractor) and "vector" in p.gives}
        for name, (classifier, _) in pipeline.classifiers.items()
    ]
    return bool(set.intersection(*embeddings))


def probe_vectors(pipeline: Pipeline, probe: Recording) -> list[SearchVector]:
    """The vector that a usable recording would be enrolled with, or one for each of its voices,
    faint ones too. There is none where the model allows no shortlist."""

    def vector(part: Recording) -> SearchVector | None:
        bound = [pipeline.store.bind(part)]
        fitted = pipeline.classifiers.items()
        return search_vector((n, enroll_with(c, state.get(), bound)) for n, (c, state) in fitted)

    if not has_one_embedding(pipeline):
        return []
    parts = {kind: [v.of(probe) for v in own] for kind, own in pipeline.parts(probe).items()}
    found = [*filter(None, map(vector, (parts["voices"] or [probe]) + parts["faint"]))]
    return [own for own in found if own.path == found[0].path]


@attrs.frozen(eq=False)
class VectorIndex:
    """The vectors at one path, in one revision of a gallery. Row i of `matrix` is enrolment
    `numbers[i]`, and `unindexed` holds the enrolments that have no such vector."""

    summary: Summary | None = None
    path: str = ""
    numbers: Array = attrs.Factory(lambda: np.empty(0, np.int64))
    matrix: Array = attrs.Factory(lambda: np.empty((0, 0), np.float32))
    unindexed: Array = attrs.Factory(lambda: np.empty(0, np.int64))

    def refreshed(self, database: Database, path: str) -> "VectorIndex":
        """The index of the gallery as it is now. Only new vectors are read."""
        now, old = database.summary(), self
        if (now, path) == (self.summary, self.path):
            return self
        if not self.summary or (self.summary.generation, self.path) != (
            now.generation,
            path,
        ):
            old = VectorIndex()
        last = int(max(old.numbers.max(initial=0), old.unindexed.max(initial=0)))
        indexed, unindexed = old.numbers.tolist(), old.unindexed.tolist()
        values = bytearray(old.matrix.data)
        for number, vector in database.vectors(now.model, path, last):
            (indexed if vector else unindexed).append(number)
            values += vector or b""
        numbers, others = np.array(indexed, np.int64), np.array(unindexed, np.int64)
        matrix = np.frombuffer(values, "<f4").reshape(len(numbers), -1 if indexed else 0)
        if len(numbers) + len(others) > now.speakers:
            kept = np.isin(numbers, present := database.enrolment_numbers())
            numbers, matrix, others = numbers[kept], matrix[kept], others[np.isin(others, present)]
        return VectorIndex(now, path, numbers, matrix, others)

    def ranked(self, vectors: Sequence[Array]) -> Array:
        """The enrolments that have a vector, by their falling cosine with the nearest of these."""
        likeness = np.max([self.matrix @ vector for vector in vectors], axis=0)
        return np.asarray(self.numbers[np.argsort(-likeness)])
