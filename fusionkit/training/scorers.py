"""Fits the scorers on the background, and scores dev with ones that never saw its speakers."""

import logging
from collections.abc import Sequence

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, examples
from fusionkit.core.interfaces import Extractor
from fusionkit.core.recording import Recording
from fusionkit.core.systems.system import System
from fusionkit.core.trials import Trials, speaker_folds
from fusionkit.formats.data import Corpus, Data
from fusionkit.recognition.model import Scorers
from fusionkit.recognition.pipeline import Pipeline
from fusionkit.recognition.trial_scoring import score_data
from fusionkit.runtime.engine import Engine
from fusionkit.runtime.fitting import FittingContext
from fusionkit.training.fusion import FOLDS
from fusionkit.training.inspection import inspect_corpus
from fusionkit.training.shortening import shortened

NO_CLASSIFIER = "The system has no classifier. Add a [classifiers.NAME] table."
_SPEAKERS_PER_FOLD = 4
log = logging.getLogger(__name__)


def fit_scorers(engine: Engine, system: System, corpus: Corpus) -> tuple[Scorers, Trials]:
    """The first half of a model, and the scored dev trials to fit its fusion on."""
    if not system.classifiers:
        raise FusionkitError(NO_CLASSIFIER)
    store, inspection = engine.store, inspect_corpus(engine, corpus)
    problems = inspection.problems

    def usable(recordings: Sequence[Recording], part: str) -> list[Recording]:
        if bad := [f"{r.id} ({problems[r.key]})" for r in recordings if problems[r.key]]:
            log.warning("%d unusable in %s: %s", len(bad), part, examples(bad, 3))
        kept = [store.bind(r, labelled=True) for r in recordings if not problems[r.key]]
        return sorted(kept, key=lambda recording: (recording.key, recording.speaker))

    background = usable(corpus.background.recordings, corpus.background.name)
    if not background:
        raise FusionkitError(f"{corpus.background.name} has no usable recording.")
    dev = usable(corpus.dev.recordings, corpus.dev.name)
    speakers = np.array([recording.speaker for recording in dev])
    folds = min(FOLDS, len(set(speakers)) // _SPEAKERS_PER_FOLD)
    on_dev = folds > 1 and any(part.learns_from_dev for part in system.classifiers.values())
    context = FittingContext(engine, background, usable(corpus.noise, "noise"), seed=system.seed)

    def fitted(dev: Sequence[Recording]) -> Scorers:
        here = attrs.evolve(context, dev=dev)
        states = {path: here.state(part) for path, part in system.scorers.items()}
        extractors = {p: store.state(c) for p, c in system.walk() if isinstance(c, Extractor)}
        return Scorers(system, states | extractors)

    scorers = fitted(dev if on_dev else ())
    parts = [corpus.dev]
    if system.calibration:
        parts.append(shortened(corpus.dev, inspection.durations, system.seed))
    pipelines = [Pipeline.of(scorers, store)]
    fold_of: dict[str, int] = {}
    if on_dev:
        numbers = speaker_folds(speakers, folds, system.seed)
        fold_of = dict(zip(speakers.tolist(), numbers.tolist(), strict=True))
        rest = ([r for r, n in zip(dev, numbers, strict=True) if n != k] for k in range(folds))
        pipelines = [Pipeline.of(fitted(recordings), store) for recordings in rest]
    scored = [_out_of_fold(engine, pipelines, fold_of, part) for part in parts if len(part.pairs)]
    return scorers, scored[0].with_shortened(scored[1]) if len(scored) > 1 else scored[0]


def _out_of_fold(
    engine: Engine, pipelines: Sequence[Pipeline], fold_of: dict[str, int], data: Data
) -> Trials:
    """Each trial scored by classifiers that saw neither speaker. Any across folds is dropped."""
    first = np.array([fold_of.get(speaker, 0) for speaker in data.model_speakers])[data.pairs[:, 0]]
    second = np.array([fold_of.get(speaker, 0) for speaker in data.test_speakers])[data.pairs[:, 1]]
    folds = [(own, (first == k) & (second == k)) for k, own in enumerate(pipelines)]
    parts = [score_data(engine, own, data.take(rows))[0] for own, rows in folds if rows.any()]
    if not parts:
        raise FusionkitError(f"{data.name} has too few trials to hold speakers out.")
    return Trials.joined(parts).in_order()
