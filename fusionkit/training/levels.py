"""Fits the levels on the background, and scores dev with levels that never saw its speakers."""

import logging
from collections.abc import Sequence

import attrs
import numpy as np

from fusionkit.core.components import Extractor
from fusionkit.core.context import Context
from fusionkit.core.data import Corpus, Data
from fusionkit.core.engine import Engine
from fusionkit.core.errors import FusionkitError, examples, raise_all
from fusionkit.core.keys import ENGINE_VERSION
from fusionkit.core.model import Model
from fusionkit.core.recording import Recording
from fusionkit.core.scorer import Scorer
from fusionkit.core.scoring import score_data
from fusionkit.core.state import State
from fusionkit.core.system import System
from fusionkit.core.trials import Trials, speaker_folds
from fusionkit.training.back_end import FOLDS
from fusionkit.training.shortening import shortened

NO_LEVEL = "The system has no level. Add a [classifiers.NAME] table."
_SPEAKERS_PER_FOLD = 4
log = logging.getLogger(__name__)


def fit_levels(engine: Engine, system: System, corpus: Corpus) -> tuple[Model, Trials]:
    """A model without its back end, and the dev trials to fit that on."""
    if not system.classifiers:
        raise FusionkitError(NO_LEVEL)
    raise_all(corpus.problems())
    store = engine.store
    everything = [*corpus.background.recordings, *corpus.noise, *corpus.dev.recordings]
    problems, durations = _surveys(engine, everything)

    def usable(recordings: Sequence[Recording], part: str) -> list[Recording]:
        if bad := [f"{r.id} ({problems[r.key]})" for r in recordings if problems[r.key]]:
            log.warning("%d unusable in %s: %s", len(bad), part, examples(bad, 3))
        kept = [store.bound(recording) for recording in recordings if not problems[recording.key]]
        return sorted(kept, key=lambda recording: (recording.key, recording.speaker))

    background = usable(corpus.background.recordings, corpus.background.name)
    if not background:
        raise FusionkitError(f"{corpus.background.name} has no usable recording.")
    dev = usable(corpus.dev.recordings, corpus.dev.name)
    speakers = np.array([recording.speaker for recording in dev])
    folds = min(FOLDS, len(set(speakers)) // _SPEAKERS_PER_FOLD)
    on_dev = folds > 1 and any(level.learns_from_dev for level in system.classifiers.values())
    context = Context(engine, background, usable(corpus.noise, "noise"), seed=system.seed)

    def fitted(dev: Sequence[Recording]) -> Model:
        here = attrs.evolve(context, dev=dev)
        levels = {name: here.state(level) for name, level in system.classifiers.items()}
        estimators = {name: here.state(estimator) for name, estimator in system.quality.items()}
        extractors = {c: store.state(c) for _, c in system.walk() if isinstance(c, Extractor)}
        return Model(system, {}, extractors, levels, estimators)

    model = fitted(dev if on_dev else ())
    parts = [corpus.dev]
    if system.calibration:
        bound = attrs.evolve(
            corpus.dev,
            models={name: list(map(store.bound, rs)) for name, rs in corpus.dev.models.items()},
            tests=list(map(store.bound, corpus.dev.tests)),
        )
        parts.append(shortened(bound, durations, system.seed))
    scorers = [model.scorer(engine)]
    fold_of: dict[str, int] = {}
    if on_dev:
        numbers = speaker_folds(speakers, folds, system.seed)
        fold_of = dict(zip(speakers.tolist(), numbers.tolist(), strict=True))
        rest = ([r for r, n in zip(dev, numbers, strict=True) if n != k] for k in range(folds))
        scorers = [fitted(recordings).scorer(engine) for recordings in rest]
    scored = [_out_of_fold(engine, scorers, fold_of, part) for part in parts if len(part.pairs)]
    return model, scored[0].with_shortened(scored[1]) if len(scored) > 1 else scored[0]


def _out_of_fold(
    engine: Engine, scorers: Sequence[Scorer], fold_of: dict[str, int], data: Data
) -> Trials:
    """Each trial scored by levels that saw neither speaker. Those that span folds are dropped."""
    first = np.array([fold_of.get(speaker, 0) for speaker in data.model_speakers])[data.pairs[:, 0]]
    second = np.array([fold_of.get(speaker, 0) for speaker in data.test_speakers])[data.pairs[:, 1]]
    folds = [(scorer, (first == k) & (second == k)) for k, scorer in enumerate(scorers)]
    parts = [score_data(engine, scorer, data.take(rows)) for scorer, rows in folds if rows.any()]
    if not parts:
        raise FusionkitError(f"{data.name} has too few trials to hold speakers out.")
    return Trials.joined(parts).in_order()


def _surveys(
    engine: Engine, recordings: Sequence[Recording]
) -> tuple[dict[str, str], dict[str, float]]:
    """By key: why a recording is unusable, and its duration."""
    keys = [recording.key for recording in recordings]

    def surveyed() -> State:
        survey = Scorer(engine.store, {}, {}).survey
        found = list(engine.map(survey, recordings, "Reading the audio", 32))
        return {"problems": [s.problem for s in found], "durations": [s.duration for s in found]}

    found = engine.store.cached(("surveys", ENGINE_VERSION, keys), surveyed)
    problems, durations = (found[name].tolist() for name in ("problems", "durations"))
    return dict(zip(keys, problems, strict=True)), dict(zip(keys, durations, strict=True))
