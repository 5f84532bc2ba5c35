"""A trial list to scored trials: enrol the models, then score the tests a batch at a time."""

import logging
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fusionkit.core.errors import examples
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, State, state_digest
from fusionkit.core.trials import Side, Trials
from fusionkit.formats.data import Data, same_audio
from fusionkit.recognition.pipeline import Enrolment, Measurement, Pipeline
from fusionkit.runtime.engine import Engine

_BATCH_RECORDINGS = 32
_BATCH_BYTES = 12 << 20
log = logging.getLogger(__name__)


def score_data(engine: Engine, pipeline: Pipeline, data: Data) -> tuple[Trials, Array]:
    """The scored trials, and which of them have a test that is in its own enrolment."""
    members = list(data.models.values())

    def enroll_and_score() -> State:
        needed = np.unique(data.pairs[:, 0]).tolist()
        speakers = [Enrolment({}, pipeline.unknown_quality)] * len(members)
        recordings = [members[number] for number in needed]
        found = engine.map(pipeline.enroll, recordings, f"Enrolling {data.name}", chunk=4)
        for speaker, number in zip(found, needed, strict=True):
            speakers[number] = speaker
        return _scored(engine, pipeline, speakers, data)

    # Kept whole as well as in batches, so that trying another fusion reads one file.
    content = [[recording.key for recording in own] for own in (*members, data.tests)]
    pairs = state_digest({"pairs": np.ascontiguousarray(data.pairs)})
    scored = pipeline.store.cached(("trials", pipeline.key, content, pairs), enroll_and_score)
    trials = _trials(pipeline, scored, list(data.models), data)
    for name, side in (("tests", trials.tests), ("models", trials.models)):
        notes = zip(side.ids, scored[name]["notes"].tolist(), strict=True)
        if noted := [f"{id} ({note})" for id, note in notes if note]:
            log.warning("%s: notes on %d %s: %s", data.name, len(noted), name, examples(noted, 3))
    return trials, scored["same_audio"]


def score_speakers(
    engine: Engine, pipeline: Pipeline, speakers: Mapping[str, Enrolment], probe: Recording
) -> Trials:
    """One recording against each of these speakers."""
    data = Data("", [], {}, [probe], np.c_[np.arange(len(speakers)), np.zeros(len(speakers), int)])
    scored = _scored(engine, pipeline, list(speakers.values()), data)
    return _trials(pipeline, scored, list(speakers), data)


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


def _scored(engine: Engine, pipeline: Pipeline, speakers: Sequence[Enrolment], data: Data) -> State:
    """The scores, and each side's quality, problems and notes."""
    plan, batches = list(_batches(data.tests, data.pairs)), []
    for numbers, rows in plan:
        needed, model_rows = np.unique(data.pairs[rows, 0], return_inverse=True)
        test_rows = np.cumsum(np.diff(data.pairs[rows, 1], prepend=numbers[0]) != 0)
        enrolled = [speakers[number].models for number in needed.tolist()]
        models = {name: [own[name] for own in enrolled] for name in pipeline.classifiers}
        pairs = np.c_[model_rows, test_rows].astype(np.int32)
        batches.append((models, [data.tests[number] for number in numbers], pairs))
    scores = np.empty((len(data.pairs), len(pipeline.columns)))
    tests = [Measurement(pipeline.unknown_quality)] * len(data.tests)
    results = engine.map(pipeline.score, batches, data.name and f"Scoring {data.name}", chunk=1)
    for (measured, block), (numbers, rows) in zip(results, plan, strict=True):
        scores[rows] = block
        for number, measurement in zip(numbers, measured, strict=True):
            tests[number] = measurement

    def side(items: Sequence[Enrolment | Measurement]) -> State:
        return {
            "quality": np.array([item.quality for item in items]),
            "problems": np.array([item.problem for item in items]),
            "notes": np.array(["; ".join(item.notes) for item in items]),
        }

    same = same_audio([s.checksums for s in speakers], [t.checksum for t in tests], data.pairs)
    return {"scores": scores, "models": side(speakers), "tests": side(tests), "same_audio": same}


def _trials(pipeline: Pipeline, scored: State, names: list[str], data: Data) -> Trials:
    def side(index: Array, ids: list[str], speakers: list[str], found: State) -> Side:
        quality = dict(zip(pipeline.attributes, found["quality"].T, strict=True))
        problems = found["problems"].astype(object)
        return Side(index, np.array(ids, object), quality, np.array(speakers, object), problems)

    test_ids, columns = [test.id for test in data.tests], pipeline.columns
    return Trials(
        side(data.pairs[:, 0], names, data.model_speakers or names, scored["models"]),
        side(data.pairs[:, 1], test_ids, data.test_speakers, scored["tests"]),
        scored["scores"],
        tuple(columns),
        tuple(columns.values()),
        data.labels,
    )
