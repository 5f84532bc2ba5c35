"""A trial list to scored trials: enrol the models, then score the tests a batch at a time."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Protocol, TypeAlias

import attrs
import numpy as np

from fusionkit.core.errors import examples
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, State, state_digest
from fusionkit.core.trials import Side, Trials
from fusionkit.formats.data import Data, same_audio
from fusionkit.recognition.pipeline import PARTS, Enrolment, Measurement, Pipeline
from fusionkit.recognition.voices import Voice, voices_from, voices_state
from fusionkit.runtime.engine import Engine
from fusionkit.runtime.feature_store import SharedState

_BATCH_RECORDINGS = 32
_BATCH_BYTES = 12 << 20
_Batch: TypeAlias = tuple[Mapping[str, Sequence[SharedState]], Sequence[Recording], Array]
log = logging.getLogger(__name__)


class Enrolling(Protocol):
    """A way to enrol that depends on more than the pipeline. `key` names what else."""

    @property
    def key(self) -> str: ...

    def __call__(self, recordings: Sequence[Recording]) -> Enrolment: ...


@attrs.frozen(eq=False)
class ScoredParts:
    """Parts of tests, each scored as a recording of its own.

    `by_test` holds them by the test's number. `trials` has each of those tests' trials once for
    each part, in order, and `rows` gives their rows among all trials.
    """

    by_test: Mapping[int, Sequence[Voice]]
    trials: Trials
    rows: Array


@attrs.frozen(eq=False)
class Scored:
    """Scored trials. `same_audio` marks those whose test is in its own enrolment.

    `voices` are those of the tests with several, and `faint` is speech that they leave out.
    """

    trials: Trials
    same_audio: Array
    voices: ScoredParts | None
    faint: ScoredParts | None


def score_data(engine: Engine, pipeline: Pipeline, data: Data) -> tuple[Trials, Array]:
    """The trials scored on whole recordings, and which have a test that is in its own enrolment."""
    scored = score_trials(engine, pipeline, data)
    return scored.trials, scored.same_audio


def score_trials(
    engine: Engine, pipeline: Pipeline, data: Data, enroller: Enrolling | None = None
) -> Scored:
    """Every trial of `data`. Models are made by `enroller`, or else from whole recordings."""
    members = list(data.models.values())

    def enroll_and_score() -> State:
        needed = np.unique(data.pairs[:, 0]).tolist()
        speakers = [Enrolment({}, pipeline.unknown_quality)] * len(members)
        recordings = [members[number] for number in needed]
        enroll = enroller or pipeline.enroll
        found = engine.map(enroll, recordings, data.name and f"Enrolling {data.name}", chunk=4)
        for speaker, number in zip(found, needed, strict=True):
            speakers[number] = speaker
        return _scored(engine, pipeline, speakers, data, PARTS)

    # Kept whole as well as in batches, so that trying another fusion reads one file.
    content = [[recording.key for recording in own] for own in (*members, data.tests)]
    pairs = state_digest({"pairs": np.ascontiguousarray(data.pairs)})
    key = "trials", pipeline.key, content, pairs, *([enroller.key] if enroller else [])
    scored = pipeline.store.cached(key, enroll_and_score)
    tests = [test.id for test in data.tests]
    for name, ids in (("tests", tests), ("models", list(data.models))):
        notes = zip(ids, scored[name]["notes"].tolist(), strict=True)
        if noted := [f"{id} ({note})" for id, note in notes if note]:
            log.warning("%s: notes on %d %s: %s", data.name, len(noted), name, examples(noted, 3))
    return _unpacked(pipeline, scored, list(data.models), data)


def score_speakers(
    engine: Engine,
    pipeline: Pipeline,
    speakers: Mapping[str, Enrolment],
    probe: Recording,
    kinds: Sequence[str] = PARTS,
) -> Scored:
    """One recording, and its parts of these kinds, against each of these speakers."""
    data = Data("", [], {}, [probe], np.c_[np.arange(len(speakers)), np.zeros(len(speakers), int)])
    scored = _scored(engine, pipeline, list(speakers.values()), data, kinds)
    return _unpacked(pipeline, scored, list(speakers), data)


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


def _scored(
    engine: Engine,
    pipeline: Pipeline,
    speakers: Sequence[Enrolment],
    data: Data,
    kinds: Sequence[str],
) -> State:
    """The scores, and each side's quality, problems and notes; the same for each test's voices."""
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
    label = data.name and f"Scoring {data.name}"
    parts: dict[str, dict[str, State]] = {kind: {} for kind in PARTS}
    results = engine.map(partial(_score_batch, pipeline, kinds), batches, label, chunk=1)
    for (measured, block, found), (numbers, rows) in zip(results, plan, strict=True):
        scores[rows] = block
        for number, measurement in zip(numbers, measured, strict=True):
            tests[number] = measurement
        for (kind, place), own in found.items():
            parts[kind][str(numbers[place])] = {**own, "rows": rows[own["rows"]]}
    same = same_audio([s.checksums for s in speakers], [t.checksum for t in tests], data.pairs)
    sides = {"models": _side_state(speakers), "tests": _side_state(tests)}
    return {"scores": scores, **sides, "same_audio": same, **parts}


def _score_batch(
    pipeline: Pipeline, kinds: Sequence[str], batch: _Batch
) -> tuple[list[Measurement], Array, dict[tuple[str, int], State]]:
    """As `Pipeline.score`, and the scores of the probes' parts, by kind and probe."""
    models, probes, pairs = batch
    measured, scores = pipeline.score(batch)
    parts: dict[tuple[str, int], State] = {}
    for place, probe in enumerate(probes):
        for kind, voices in pipeline.parts(probe).items():
            if not voices or kind not in kinds:
                continue
            rows, count = np.flatnonzero(pairs[:, 1] == place), len(voices)
            own = np.c_[pairs[rows, 0].repeat(count), np.tile(np.arange(count), len(rows))]
            found, block = pipeline.score((models, [voice.of(probe) for voice in voices], own))
            parts[kind, place] = {
                "voices": voices_state(voices),
                "tests": _side_state(found),
                "rows": rows.repeat(count),
                "scores": block,
            }
    return measured, scores, parts


def _side_state(items: Sequence[Enrolment | Measurement]) -> State:
    return {
        "quality": np.array([item.quality for item in items]),
        "problems": np.array([item.problem for item in items]),
        "notes": np.array(["; ".join(item.notes) for item in items]),
    }


def _unpacked(pipeline: Pipeline, scored: State, names: list[str], data: Data) -> Scored:
    test_ids, columns = [test.id for test in data.tests], pipeline.columns
    trials = Trials(
        _side(pipeline, data.pairs[:, 0], names, data.model_speakers or names, scored["models"]),
        _side(pipeline, data.pairs[:, 1], test_ids, data.test_speakers, scored["tests"]),
        scored["scores"],
        tuple(columns),
        tuple(columns.values()),
        data.labels,
    )
    parts = (_parts(pipeline, trials, scored[kind]) if scored[kind] else None for kind in PARTS)
    return Scored(trials, scored["same_audio"], *parts)


def _side(
    pipeline: Pipeline, index: Array, ids: list[str], speakers: list[str], found: State
) -> Side:
    quality = dict(zip(pipeline.attributes, found["quality"].T, strict=True))
    problems = found["problems"].astype(object)
    return Side(index, np.array(ids, object), quality, np.array(speakers, object), problems)


def _parts(pipeline: Pipeline, trials: Trials, by_test: State) -> ScoredParts:
    voices = {int(test): voices_from(own["voices"]) for test, own in by_test.items()}
    ids, index, parts = list[str](), [], by_test.values()
    for (test, its), own in zip(voices.items(), parts, strict=True):
        index.append(len(ids) + np.arange(len(own["rows"])) % len(its))
        ids += [f"{trials.tests.ids[test]} {voice.label}" for voice in its]
    rows, scores = (np.concatenate([own[name] for own in parts]) for name in ("rows", "scores"))
    found = {n: np.concatenate([own["tests"][n] for own in parts]) for n in ("quality", "problems")}
    tests = _side(pipeline, np.concatenate(index), ids, ids, found)
    each = attrs.evolve(trials.take(rows), tests=tests, scores=scores, labels=None)
    order = np.argsort(rows, kind="stable")
    return ScoredParts(voices, each.take(order), rows[order])
