"""Scored trials with both sides' quality: what routers, fusers and rejectors work on."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import reduce
from typing import Self

import attrs
import numpy as np

from fusionkit.core.state import Array

ENROLMENT = "enroll."
AUDIO_ATTRIBUTES = ("audio.seconds", "audio.recordings")


def matching(patterns: Iterable[str], names: Sequence[str]) -> list[str]:
    """The names that fit any pattern. Only a pattern that says `enroll.` reaches that side."""
    found = [
        name
        for pattern in patterns
        for name in names
        if name.startswith(ENROLMENT) == pattern.startswith(ENROLMENT)
        and (name == pattern or fnmatchcase(name, pattern))
    ]
    return list(dict.fromkeys(found))


@attrs.frozen(eq=False)
class Side:
    """The models or the tests of some trials. `index` gives each trial's row in the others."""

    index: Array
    ids: Array
    quality: Mapping[str, Array] = attrs.Factory(dict)
    speakers: Array | None = None
    problems: Array | None = None

    def take(self, rows: Array | slice) -> Self:
        return attrs.evolve(self, index=self.index[rows])

    def followed_by(self, other: "Side") -> "Side":
        def both(first: Array | None, second: Array | None) -> Array | None:
            return None if first is None or second is None else np.r_[first, second]

        return Side(
            np.r_[self.index, other.index + len(self.ids)],
            np.r_[self.ids, other.ids],
            {name: np.r_[values, other.quality[name]] for name, values in self.quality.items()},
            both(self.speakers, other.speakers),
            both(self.problems, other.problems),
        )


@attrs.frozen(eq=False)
class Trials:
    """Pairs of a speaker's model and a test, with their scores and both sides' quality.

    `scores` is trials × `columns`, and `classifiers` names the classifier of each column.
    `labels` (true for a target) are there for fitting. Rejectors also get `llr` and `threshold`.
    `simulated` is 0 for a real trial, and numbers each kind that training made from the real ones.
    """

    models: Side
    tests: Side
    scores: Array
    columns: tuple[str, ...]
    classifiers: tuple[str, ...]
    labels: Array | None = None
    llr: Array | None = None
    simulated: Array | None = None
    threshold: float = 0.0

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def targets(self) -> Array:
        """Which trials hold one speaker on both sides. Raises ValueError without labels."""
        if self.labels is None:
            raise ValueError("these trials have no labels")
        return self.labels

    @property
    def regular(self) -> Array:
        """Which trials are real, and not simulated."""
        return np.ones(len(self), bool) if self.simulated is None else self.simulated == 0

    @property
    def attribute_names(self) -> list[str]:
        """The test's attributes, and then the enrolment's with `enroll.` before them."""
        return [*self.tests.quality, *(ENROLMENT + name for name in self.models.quality)]

    def named(self, patterns: Iterable[str]) -> list[str]:
        """The attributes that fit patterns such as `teo.*` or `enroll.signal.snr`."""
        return matching(patterns, self.attribute_names)

    def quality(self, names: Iterable[str]) -> Array:
        """Trials × names. A name is the test's attribute, or with `enroll.` the model's."""
        columns = [np.empty((len(self), 0))]
        for name in map(str, names):
            side = self.models if name.startswith(ENROLMENT) else self.tests
            columns.append(side.quality[name.removeprefix(ENROLMENT)][side.index, None])
        return np.hstack(columns)

    def speakers(self) -> tuple[Array, Array]:
        """The number of each trial's enrolled speaker, and of its test speaker."""
        names = [s.ids if s.speakers is None else s.speakers for s in (self.models, self.tests)]
        numbers = np.unique(np.concatenate(names).astype(str), return_inverse=True)[1]
        return numbers[self.models.index], numbers[len(names[0]) + self.tests.index]

    def folds(self, count: int, seed: int = 0) -> list[tuple[Array, Array]]:
        """Speaker-disjoint (training, held-out) masks, for the folds with both classes in both."""
        enrolled, tested = self.speakers()
        fold_of = speaker_folds(np.r_[enrolled, tested], count, seed)
        first, second = fold_of[: len(self)], fold_of[len(self) :]
        splits = [
            ((first != k) & (second != k), (first == k) & (second == k)) for k in range(count)
        ]
        return [pair for pair in splits if all(has_both(self.targets[mask]) for mask in pair)]

    def take(self, rows: Array | slice) -> Self:
        """A copy with these trials only."""

        def part(values: Array | None) -> Array | None:
            return None if values is None else values[rows]

        return attrs.evolve(
            self,
            models=self.models.take(rows),
            tests=self.tests.take(rows),
            scores=self.scores[rows],
            labels=part(self.labels),
            llr=part(self.llr),
            simulated=part(self.simulated),
        )

    def with_columns(self, columns: Iterable[str]) -> Self:
        """A copy with these score columns only."""
        chosen = [self.columns.index(column) for column in columns]
        return attrs.evolve(
            self,
            scores=self.scores[:, chosen],
            columns=tuple(self.columns[i] for i in chosen),
            classifiers=tuple(self.classifiers[i] for i in chosen),
        )

    def with_classifiers(self, classifiers: Iterable[str]) -> Self:
        """A copy with these classifiers' scores only."""
        wanted = set(classifiers)
        pairs = zip(self.columns, self.classifiers, strict=True)
        return self.with_columns(column for column, name in pairs if name in wanted)

    def with_score(self, score: Array) -> Self:
        """A copy whose one score is this."""
        return attrs.evolve(self, scores=score[:, None], columns=("llr",), classifiers=("llr",))

    def in_order(self) -> Self:
        """Sorted by id, so that nothing fitted on them depends on the order of a file's rows."""
        sides = (self.tests, self.models)
        ranks = [np.unique(s.ids.astype(str), return_inverse=True)[1][s.index] for s in sides]
        return self.take(np.lexsort(ranks))

    def with_simulated(self, *kinds: "Trials") -> "Trials":
        """These trials, and then each kind of simulated ones, numbered from 1."""
        marks = np.arange(len(kinds) + 1).repeat([len(self), *map(len, kinds)])
        return attrs.evolve(Trials.joined([self, *kinds]), simulated=marks)

    @staticmethod
    def joined(parts: Sequence["Trials"]) -> "Trials":
        """Several labelled sets of trials as one."""
        return attrs.evolve(
            parts[0],
            models=reduce(Side.followed_by, (part.models for part in parts)),
            tests=reduce(Side.followed_by, (part.tests for part in parts)),
            scores=np.vstack([part.scores for part in parts]),
            labels=np.concatenate([part.targets for part in parts]),
            llr=None,
            simulated=None,
        )


def has_both(labels: Array) -> bool:
    return bool(labels.any() and not labels.all())


def speaker_folds(speakers: Array, count: int, seed: int) -> Array:
    """A fold for each entry, the same for all entries of one speaker."""
    distinct, inverse = np.unique(speakers, return_inverse=True)
    folds: Array = np.random.default_rng(seed).permutation(len(distinct))[inverse] % count
    return folds
