"""A trial list to scored trials: enrol the models, then score the tests a batch at a time."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fusionkit.core.data import Data
from fusionkit.core.engine import Engine
from fusionkit.core.recording import Recording
from fusionkit.core.scorer import Enrolled, Scorer, Survey
from fusionkit.core.state import Array, State, state_digest
from fusionkit.core.trials import Side, Trials

_BATCH_RECORDINGS = 32
_BATCH_BYTES = 12 << 20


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
        test_rows = np.cumsum(np.diff(data.pairs[rows, 1], prepend=numbers[0]) != 0)
        pairs = np.c_[model_rows, test_rows].astype(np.int32)
        faced = {
            name: [speakers[m].models[name] for m in models.tolist()] for name in scorer.levels
        }
        batches.append((faced, [tests[n] for n in numbers], pairs))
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
