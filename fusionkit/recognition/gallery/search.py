"""One recording against a gallery: a shortlist by cosine, and then the full fusion."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from fusionkit.core.recording import Recording
from fusionkit.core.state import Array
from fusionkit.core.systems.system import Decision
from fusionkit.recognition.gallery.database import Database
from fusionkit.recognition.gallery.shortlist import VectorIndex
from fusionkit.recognition.identification import Candidate, Identification, candidates_of
from fusionkit.recognition.pipeline import Enrolment
from fusionkit.recognition.recognizer import Recognizer

SHORTLIST = 256
_SAMPLE = 32
_BATCH_SPEAKERS, _BATCH_BYTES = 1024, 64 << 20


@attrs.frozen(eq=False)
class Search:
    """The search for one recording's speaker. `checksum` is that of its samples."""

    recognizer: Recognizer
    database: Database
    probe: Recording
    checksum: str
    decision: Decision

    def among(self, numbers: Sequence[int]) -> Identification:
        """Scores all of these enrolments, unless the first ones all refuse the recording."""
        found, rest = self._scored(numbers[:SHORTLIST]), numbers[SHORTLIST:]
        if rest and all(candidate.refused for candidate in found):
            return Identification.among(found, self.decision, [(0.0, len(rest))])
        return Identification.among(found + self._scored(rest), self.decision)

    def through(self, index: VectorIndex, vectors: Sequence[Array], least: int) -> Identification:
        """Scores at least `least` of the enrolments nearest to `vectors`, and all without a vector.

        A sample of the rest stands in for their likelihoods. The shortlist doubles while the best
        match lies beyond its first quarter, which shows that the cosine and the fusion disagree.
        """
        if not len(index.numbers):
            return self.among(index.unindexed.tolist())
        ranked, size, listed = index.ranked(vectors), max(SHORTLIST, least), list[Candidate]()
        while True:
            size = min(size, len(ranked))
            edges = np.unique(np.geomspace(size, len(ranked), _SAMPLE + 1).round().astype(int))
            wanted = np.r_[ranked[len(listed) : size], ranked[(edges[:-1] + edges[1:]) // 2]]
            scored = listed + self._scored(wanted.tolist())
            listed, sampled = scored[:size], scored[size:]
            best = min(scored, key=lambda candidate: candidate.rank_key)
            if best in scored[: size // 4] or best.refused or size == len(ranked):
                break
            size *= 2
        rest = [(one.llr, int(count)) for one, count in zip(sampled, np.diff(edges), strict=True)]
        listed += self._scored(index.unindexed.tolist())
        return Identification.among(listed, self.decision, rest)

    def _scored(self, numbers: Sequence[int]) -> list[Candidate]:
        found = []
        for batch in self._batches(numbers):
            results = self.recognizer.against(batch, self.probe, self.decision)
            same = [self.checksum in own.checksums for own in batch.values()]
            found += candidates_of(results, same)
        return found

    def _batches(self, numbers: Sequence[int]) -> Iterator[dict[str, Enrolment]]:
        batch, total = dict[str, Enrolment](), 0
        attributes = self.recognizer.pipeline.attributes
        for name, enrolment, size in self.database.enrolments(numbers, attributes):
            batch[name], total = enrolment, total + size
            if len(batch) == _BATCH_SPEAKERS or total > _BATCH_BYTES:
                yield batch
                batch, total = {}, 0
        if batch:
            yield batch
