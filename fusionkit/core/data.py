"""Recordings, enrolments and trial lists, whatever files they came from."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import attrs
import numpy as np

from fusionkit.core.errors import examples
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array
from fusionkit.core.trials import has_both


@attrs.frozen(eq=False)
class Data:
    """Each row of `pairs` is a trial: the number of a model, and the number of a test."""

    name: str
    recordings: Sequence[Recording]
    models: Mapping[str, Sequence[Recording]] = attrs.Factory(dict)
    tests: Sequence[Recording] = ()
    pairs: Array = attrs.Factory(lambda: np.empty((0, 2), np.int32))
    labels: Array | None = None

    @property
    def model_speakers(self) -> list[str]:
        return [recordings[0].speaker or name for name, recordings in self.models.items()]

    @property
    def test_speakers(self) -> list[str]:
        return [test.speaker or test.id for test in self.tests]

    def take(self, rows: Array) -> "Data":
        labels = None if self.labels is None else self.labels[rows]
        return attrs.evolve(self, pairs=self.pairs[rows], labels=labels)


@attrs.frozen(eq=False)
class Corpus:
    background: Data
    dev: Data
    eval: Data | None = None
    noise: Sequence[Recording] = ()

    def problems(self) -> Iterator[str]:
        """What would make training wrong or impossible."""
        parts = [part for part in (self.background, self.dev, self.eval) if part]
        for part in parts[:2]:
            if unknown := [r.id for r in part.recordings if r.speaker is None]:
                yield f"{part.name}: utt2spk must name the speaker of {examples(unknown)}."
        for first, second in combinations(parts, 2):
            speakers = [{r.speaker for r in p.recordings if r.speaker} for p in (first, second)]
            if shared := sorted(speakers[0] & speakers[1]):
                yield (
                    f"{first.name} and {second.name} share speakers: {examples(shared, 20)}. "
                    "Figures would be too good, so keep each speaker in one part."
                )
        if self.dev.labels is None or not has_both(self.dev.labels):
            yield f"{self.dev.name}: calibration needs both target and nontarget trials."
