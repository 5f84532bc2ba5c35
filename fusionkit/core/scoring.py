"""Recordings to scored trials: survey, enrol, then score the tests a batch at a time."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import attrs
import numpy as np

from fusionkit.core.calls import enroll_with, measure_with, score_with
from fusionkit.core.components import Classifier, QualityEstimator
from fusionkit.core.data import Data
from fusionkit.core.errors import UnusableAudioError
from fusionkit.core.keys import ENGINE_VERSION, digest
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, State, state_digest
from fusionkit.core.store import Shared, Store
from fusionkit.core.trials import AUDIO_ATTRIBUTES, Side, Trials
from fusionkit.core.waveform import FRAME_RATE, active_frames, frame_powers
from fusionkit.core.workspace import Engine

_BATCH_RECORDINGS = 32
_BATCH_BYTES = 12 << 20
_MODELS_PER_CALL = 1024


@attrs.frozen(eq=False)
class Survey:
    """Why a recording is unusable (empty if it is not), its length and its attributes."""

    problem: str
    duration: float
    values: Array


@attrs.frozen(eq=False)
class Enrolled:
    """A speaker: a model for each level, the enrolment's attributes, and why it is unusable."""

    models: Mapping[str, Shared]
    values: Array
    problem: str = ""


@attrs.frozen(eq=False)
class Scorer:
    """Fitted levels and quality estimators, in a form that travels lightly to workers."""

    store: Store
    levels: Mapping[str, tuple[Classifier, Shared]]
    estimators: Mapping[str, tuple[QualityEstimator, Shared]]

    @property
    def attributes(self) -> list[str]:
        named = self.estimators.items()
        return [*AUDIO_ATTRIBUTES, *(f"{n}.{a}" for n, (q, _) in named for a in q.attributes)]

    @property
    def columns(self) -> dict[str, str]:
        """Each score column's name, and its level."""
        return {
            name if len(level.columns) == 1 else f"{name}.{column}": name
            for name, (level, _) in self.levels.items()
            for column in level.columns
        }

    def survey(self, recording: Recording) -> Survey:
        def measure() -> State:
            try:
                duration, seconds = _durations(recording)
            except UnusableAudioError as error:
                return {"problem": str(error), "duration": 0.0, "values": np.empty(0)}
            values = [measure_with(q, state.get(), recording) for q, state in estimators]
            return {"problem": "", "duration": duration, "values": np.r_[(seconds, 1, *values)]}

        estimators = self.estimators.values()
        keys = [(self.store.key(estimator), state.digest) for estimator, state in estimators]
        found = self.store.cached(("survey", ENGINE_VERSION, keys, recording.key), measure)
        problem = str(found["problem"])
        values = np.full(len(self.attributes), np.nan) if problem else found["values"]
        return Survey(problem, float(found["duration"]), values)

    def enroll(self, recordings: Sequence[Recording]) -> Enrolled:
        surveys = [self.survey(recording) for recording in recordings]
        usable = [r for r, survey in zip(recordings, surveys, strict=True) if not survey.problem]
        usable.sort(key=lambda recording: recording.key)
        models = {}
        for name, (level, state) in self.levels.items():
            key = ("enroll", self.store.key(level), state.digest, [r.key for r in usable])
            model = self.store.cached(key, partial(enroll_with, level, state.get(), usable))
            models[name] = self.store.share(model)
        values = np.array([survey.values for survey in surveys])
        counts = np.isfinite(values).sum(0)
        adds = [name.endswith(("seconds", "recordings")) for name in self.attributes]
        pooled = np.nansum(values, 0) / np.where(counts, np.where(adds, 1, counts), np.nan)
        return Enrolled(models, pooled, "" if usable else surveys[0].problem)

    def score(
        self, batch: tuple[Sequence[Enrolled], Sequence[Recording], Array]
    ) -> tuple[list[Survey], Array]:
        speakers, probes, pairs = batch
        surveys = [self.survey(probe) for probe in probes]
        usable = np.array([not survey.problem for survey in surveys])
        scorable = usable[pairs[:, 1]]
        kept = np.c_[pairs[scorable, 0], (np.cumsum(usable) - 1)[pairs[scorable, 1]]]
        probes = [probe for probe, good in zip(probes, usable, strict=True) if good]
        batch_key = digest([probe.key for probe in probes], state_digest({"pairs": kept}))
        blocks = []
        for name, (level, state) in self.levels.items():
            models = [speaker.models[name] for speaker in speakers]
            key = (self.store.key(level), state.digest, [m.digest for m in models], batch_key)
            found = self.store.cached(key, partial(_tiled, level, state, models, probes, kept))
            blocks.append(np.full((len(pairs), len(level.columns)), np.nan))
            blocks[-1][scorable] = found["scores"]
        return surveys, np.hstack(blocks)


def _durations(recording: Recording) -> tuple[float, float]:
    if recording.audio is None:
        return np.nan, np.nan
    powers = frame_powers(*recording.waveform())
    return len(powers) / FRAME_RATE, active_frames(powers).sum() / FRAME_RATE


def _tiled(
    level: Classifier,
    state: Shared,
    models: Sequence[Shared],
    probes: Sequence[Recording],
    pairs: Array,
) -> State:
    scores = np.empty((len(pairs), len(level.columns)))
    for start in range(0, len(models), _MODELS_PER_CALL):
        rows = pairs[:, 0] // _MODELS_PER_CALL == start // _MODELS_PER_CALL
        tile = [model.get() for model in models[start : start + _MODELS_PER_CALL]]
        scores[rows] = score_with(level, state.get(), tile, probes, pairs[rows] - [start, 0])
    return {"scores": scores}


def _batches(tests: Sequence[Recording], pairs: Array) -> Iterator[tuple[list[int], Array]]:
    """Test numbers and trial rows. They follow content, so the list's order changes no score."""
    by_test = np.argsort(pairs[:, 1], kind="stable")
    starts = np.r_[0, np.cumsum(np.bincount(pairs[:, 1], minlength=len(tests)))]
    groups: list[list[int]] = []
    size = _BATCH_BYTES
    for number in sorted(np.flatnonzero(np.diff(starts)).tolist(), key=lambda n: tests[n].key):
        audio = tests[number].audio
        size += max(audio.size if audio else 0, _BATCH_BYTES // _BATCH_RECORDINGS)
        if size > _BATCH_BYTES:
            groups.append([])
            size = audio.size if audio else 0
        groups[-1].append(number)
    for group in groups:
        yield group, np.concatenate([by_test[starts[n] : starts[n + 1]] for n in group])


def _scored(engine: Engine, scorer: Scorer, speakers: Sequence[Enrolled], data: Data) -> State:
    """The scores, and each side's attributes and problems."""
    tests = [engine.store.bound(test) for test in data.tests]
    plan = list(_batches(tests, data.pairs))
    batches = []
    for numbers, rows in plan:
        models, model_rows = np.unique(data.pairs[rows, 0], return_inverse=True)
        position = np.zeros(len(tests), np.int32)
        position[numbers] = range(len(numbers))
        pairs = np.c_[model_rows.astype(np.int32), position[data.pairs[rows, 1]]]
        batches.append(([speakers[m] for m in models], [tests[n] for n in numbers], pairs))
    scores = np.empty((len(data.pairs), len(scorer.columns)))
    surveys = [Survey("", np.nan, np.full(len(scorer.attributes), np.nan))] * len(tests)
    results = engine.map(scorer.score, batches, f"Scoring {data.name}", chunk=1)
    for (found, block), (numbers, rows) in zip(results, plan, strict=True):
        scores[rows] = block
        for number, survey in zip(numbers, found, strict=True):
            surveys[number] = survey

    def side(items: Sequence[Enrolled | Survey]) -> State:
        return {
            "values": np.array([i.values for i in items]),
            "problems": np.array([i.problem for i in items]),
        }

    return {"scores": scores, "models": side(speakers), "tests": side(surveys)}


def _trials(scorer: Scorer, scored: State, names: list[str], data: Data) -> Trials:
    def side(index: Array, ids: list[str], speakers: list[str], found: State) -> Side:
        quality = dict(zip(scorer.attributes, found["values"].T, strict=True))
        return Side(
            index,
            np.array(ids, object),
            quality,
            np.array(speakers, object),
            found["problems"].astype(object),
        )

    return Trials(
        side(data.pairs[:, 0], names, data.model_speakers or names, scored["models"]),
        side(
            data.pairs[:, 1], [test.id for test in data.tests], data.test_speakers, scored["tests"]
        ),
        scored["scores"],
        tuple(scorer.columns),
        tuple(scorer.columns.values()),
        data.labels,
    )


def score_speakers(
    engine: Engine, scorer: Scorer, speakers: Mapping[str, Enrolled], data: Data
) -> Trials:
    """The trials of `data`, whose model numbers count through speakers who are already enrolled."""
    return _trials(
        scorer, _scored(engine, scorer, list(speakers.values()), data), list(speakers), data
    )


def score_data(engine: Engine, scorer: Scorer, data: Data) -> Trials:
    store, members = engine.store, list(data.models.values())

    def enroll_and_score() -> State:
        needed = np.unique(data.pairs[:, 0]).tolist()
        enrolments = [[*map(store.bound, members[number])] for number in needed]
        speakers = [Enrolled({}, np.full(len(scorer.attributes), np.nan))] * len(members)
        found = engine.map(scorer.enroll, enrolments, f"Enrolling {data.name}", chunk=4)
        for speaker, number in zip(found, needed, strict=True):
            speakers[number] = speaker
        return _scored(engine, scorer, speakers, data)

    # Kept whole as well as in batches, so that trying another fusion reads one file.
    parts = [
        (store.key(c), state.digest)
        for c, state in (*scorer.levels.values(), *scorer.estimators.values())
    ]
    recordings = [[recording.key for recording in own] for own in (*members, data.tests)]
    key = ("trials", parts, recordings, state_digest({"pairs": np.ascontiguousarray(data.pairs)}))
    return _trials(scorer, store.cached(key, enroll_and_score), list(data.models), data)


def survey_all(engine: Engine, recordings: Sequence[Recording], label: str) -> tuple[Array, Array]:
    """Why each recording is unusable, and its duration."""

    def surveyed() -> State:
        found = list(engine.map(Scorer(engine.store, {}, {}).survey, recordings, label, 32))
        return {
            "problems": np.array([s.problem for s in found], str),
            "durations": [s.duration for s in found],
        }

    found = engine.store.cached(("surveys", ENGINE_VERSION, [r.key for r in recordings]), surveyed)
    return found["problems"], found["durations"]
