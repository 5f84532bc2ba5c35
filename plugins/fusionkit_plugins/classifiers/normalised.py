from collections.abc import Sequence
from functools import partial
from typing import Literal

import attrs
import numpy as np

from fusionkit import (
    Array,
    Classifier,
    Context,
    Degradation,
    Recording,
    Shared,
    State,
    VectorClassifier,
    enroll_with,
    provides,
    score_with,
    setting,
    uses,
)
from fusionkit_plugins.learning.back_end import BackEnd
from fusionkit_plugins.learning.pool import Pool

_MIN_COHORT, _MOST_PER_SPEAKER = 3, 3


@attrs.frozen
class Normalised(Classifier):
    """Z-, T- or adaptive S-norm around any classifier, against a cohort from the background."""

    name = "normalised"

    inner: Classifier = uses("gmm", "The classifier whose scores are normalised")
    method: Literal["z", "t", "s"] = setting("s", "By the model's side, the test's, or both")
    top: int = setting(100, "Use only this many of the closest in the cohort; 0 for all", minimum=0)
    cohort: int = setting(400, "The most cohort members", minimum=_MIN_COHORT)
    degradation: Degradation | None = uses("none", "With one, half the cohort is degraded by it")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.inner.columns

    @property
    def _embedder(self) -> VectorClassifier | None:
        inner = self.inner
        return inner if isinstance(inner, VectorClassifier) and inner.scores_vectors else None

    def fit(self, context: Context) -> State:
        inner = context.state(self.inner)
        speakers: dict[str | None, list[Recording]] = {}
        for number in context.rng.permutation(len(context.background)):
            recording = context.background[number]
            speakers.setdefault(recording.speaker, []).append(recording)
        # One recording of each speaker before a second of any.
        turns = [(turn, r) for own in speakers.values() for turn, r in enumerate(own)]
        members = [recording for _, recording in sorted(turns, key=lambda item: item[0])]
        if self.degradation:
            members = members[: self.cohort // 2]
            members += [member.degraded(self.degradation, 0) for member in members]
        work = partial(self._member, context.share(inner))
        found = [pair for pair in context.map(work, members[: self.cohort], 16) if pair[0]]
        if len(found) < _MIN_COHORT:
            return {"inner": inner}
        # Stacked, a cohort is a few arrays to load and not hundreds.
        vectors = np.array([vector for _, vector in found if vector is not None], np.float32)
        return {
            "inner": inner,
            "cohort": _packed([model for model, _ in found]),
            "summaries": vectors,
        }

    def adapt(self, state: State, context: Context) -> State:
        """The cohort gains a few recordings of each new speaker. It keeps its earlier members."""
        if "cohort" not in state:
            return state
        inner, recordings = self.inner.adapt(state["inner"], context), list(context.background)
        if isinstance(self.inner, BackEnd):
            # So few that a person who is compared later cannot fill their own closest cohort.
            pool = Pool.of(context, self.inner.vectors)
            earlier = np.tril(pool.same_speaker, -1).sum(1)
            recordings = [recordings[n] for n in pool.numbers[earlier < _MOST_PER_SPEAKER]]
        work = partial(self._member, context.share(inner))
        found = [pair for pair in context.map(work, recordings[: self.cohort], 16) if pair[0]]
        vectors = [*state["summaries"], *(vector for _, vector in found if vector is not None)]
        return {
            "inner": inner,
            "cohort": _packed([*_unpacked(state["cohort"]), *(model for model, _ in found)]),
            "summaries": np.array(vectors, np.float32),
        }

    def _member(self, inner: Shared, recording: Recording) -> tuple[State, Array | None]:
        vector = self._embedder.embed(inner.get(), recording) if self._embedder else None
        return enroll_with(self.inner, inner.get(), [recording]), vector

    def enroll(self, state: State, recordings: Sequence[Recording]) -> State:
        if "cohort" not in state or not (
            model := enroll_with(self.inner, state["inner"], recordings)
        ):
            return {}
        if self.method == "t":
            return {"inner": model}
        if self._embedder:
            scores = self._embedder.compare(state["inner"], [model], state["summaries"])[0, :, None]
        else:
            # A stored model holds no audio to use as tests, so the two sides swap roles.
            scores = self._against_cohort(state, recordings)
            known = np.isfinite(scores)
            scores = np.where(known, scores, 0).sum(1) / np.where(
                known.any(1), known.sum(1), np.nan
            )
        mean, deviation = self._statistics(scores)
        return {"inner": model, "mean": mean, "deviation": deviation}

    def score(
        self, state: State, models: Sequence[State], probes: Sequence[Recording], pairs: Array
    ) -> Array:
        own = [model["inner"] for model in models]
        sides = []
        if self.method == "z":
            scores = score_with(self.inner, state["inner"], own, probes, pairs)
        else:
            cohort = _unpacked(state["cohort"])
            extra = _all_pairs(len(cohort), len(probes)) + np.array([len(own), 0])
            found = score_with(
                self.inner, state["inner"], own + cohort, probes, np.r_[pairs, extra]
            )
            scores, against = np.split(found, [len(pairs)])
            mean, deviation = self._statistics(against.reshape(len(cohort), len(probes), -1))
            sides.append((scores - mean[pairs[:, 1]]) / deviation[pairs[:, 1]])
        if self.method != "t":
            mean, deviation = (
                np.array([m[name] for m in models]) for name in ("mean", "deviation")
            )
            sides.append((scores - mean[pairs[:, 0]]) / deviation[pairs[:, 0]])
        return np.asarray(np.mean(sides, axis=0))

    def _against_cohort(self, state: State, recordings: Sequence[Recording]) -> Array:
        cohort = _unpacked(state["cohort"])
        pairs = _all_pairs(len(cohort), len(recordings))
        scores = score_with(self.inner, state["inner"], cohort, recordings, pairs)
        return scores.reshape(len(cohort), len(recordings), -1)

    def _statistics(self, scores: Array) -> tuple[Array, Array]:
        """Over the first axis."""
        closest = -np.sort(-scores, axis=0)[: max(self.top, _MIN_COHORT) if self.top else None]
        counts = np.isfinite(closest).sum(0)
        mean = np.nansum(closest, 0) / np.where(counts, counts, np.nan)
        return mean, np.sqrt(np.nansum((closest - mean) ** 2, 0) / np.maximum(counts, 1)) + 1e-12


def _all_pairs(models: int, probes: int) -> Array:
    return np.indices((models, probes)).reshape(2, -1).T


def _packed(models: Sequence[State]) -> State:
    def alike(model: State) -> bool:
        first = models[0]
        return model.keys() == first.keys() and all(
            isinstance(value, np.ndarray) and value.shape == np.shape(first[name])
            for name, value in model.items()
        )

    if all(map(alike, models)):
        return {
            "stacked": {name: np.array([model[name] for model in models]) for name in models[0]}
        }
    return {"each": {str(number): model for number, model in enumerate(models)}}


def _unpacked(cohort: State) -> list[State]:
    if "each" in cohort:
        return list(cohort["each"].values())
    stacked = cohort["stacked"]
    return [dict(zip(stacked, row, strict=True)) for row in zip(*stacked.values(), strict=True)]


fusionkit_components = provides(Normalised)
