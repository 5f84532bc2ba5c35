"""Recordings, enrolments and trial lists, whatever files they came from."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations

import attrs
import numpy as np

from fusionkit.core.errors import examples
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, state_digest
from fusionkit.core.trials import has_both


@attrs.frozen(eq=False)
class Data:
    """Recordings, the speakers' models that they enrol, and the trials to score.

    Each row of `pairs` is a trial: the number of a model, and the number of a test.
    """

    name: str
    recordings: Sequence[Recording]
    models: Mapping[str, Sequence[Recording]] = attrs.Factory(dict)
    tests: Sequence[Recording] = ()
    pairs: Array = attrs.Factory(lambda: np.empty((0, 2), np.int32))
    labels: Array | None = None

    @property
    def model_speakers(self) -> list[str]:
        """The speaker of each model."""
        return [recordings[0].speaker or name for name, recordings in self.models.items()]

    @property
    def test_speakers(self) -> list[str]:
        """The speaker of each test."""
        return [test.speaker or test.id for test in self.tests]

    def take(self, rows: Array) -> "Data":
        """A copy with these trials only."""
        labels = None if self.labels is None else self.labels[rows]
        return attrs.evolve(self, pairs=self.pairs[rows], labels=labels)


def listed_checksum(recording: Recording) -> str:
    """A checksum of a recording's file and selection, or else of its vectors. No decoding."""
    if recording.audio:
        return recording.audio.digest
    return state_digest(recording.vectors) if recording.vectors else ""


def same_audio(enrolled: Sequence[Sequence[str]], tests: Sequence[str], pairs: Array) -> Array:
    """Which trials have a test whose checksum is among those of its model."""
    tests_with: dict[str, list[int]] = {}
    for number, checksum in enumerate(tests):
        tests_with.setdefault(checksum, []).append(number)
    codes = [
        model * len(tests) + test
        for model, checksums in enumerate(enrolled)
        for checksum in filter(None, checksums)
        for test in tests_with.get(checksum, ())
    ]
    return np.isin(pairs[:, 0].astype(np.int64) * len(tests) + pairs[:, 1], codes)


@attrs.frozen(eq=False)
class Corpus:
    """The parts of an experiment: data to fit the scorers, to fit the fusion, and to report on."""

    background: Data
    dev: Data
    eval: Data | None = None
    noise: Sequence[Recording] = ()

    def problems(self, checksum: Callable[[Recording], str] = listed_checksum) -> Iterator[str]:
        """What would make training wrong or impossible. `checksum` tells recordings apart."""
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
                continue
            earlier = set(map(checksum, first.recordings)) - {""}
            if copies := [r.id for r in second.recordings if checksum(r) in earlier]:
                yield (
                    f"{first.name} and {second.name} share audio: {examples(copies)}. "
                    "Figures would be too good, so keep each recording in one part."
                )
        for part in parts[1:]:
            enrolled = [[*map(checksum, own)] for own in part.models.values()]
            if (same := same_audio(enrolled, [*map(checksum, part.tests)], part.pairs)).any():
                names = list(part.models)
                such = (f"{names[m]} {part.tests[t].id}" for m, t in part.pairs[same][:3].tolist())
                yield (
                    f"{part.name}: in {same.sum():,} trials, such as {examples(such)}, the test is "
                    "also in its own enrolment. Figures would be too good. Drop those trials, or "
                    "list each model's own recordings in `enroll`; `spk2utt` often lists tests too."
                )
        if self.dev.labels is None or not has_both(self.dev.labels):
            yield f"{self.dev.name}: calibration needs both target and nontarget trials."
