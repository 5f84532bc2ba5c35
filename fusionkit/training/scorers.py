"""Fits the scorers on the background, and scores dev with ones that never saw its speakers."""

import logging
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, examples
from fusionkit.core.interfaces import Extractor
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array
from fusionkit.core.systems.system import System
from fusionkit.core.trials import Trials, speaker_folds
from fusionkit.formats.data import Corpus, Data
from fusionkit.recognition.model import Origin, Scorers
from fusionkit.recognition.pipeline import Pipeline
from fusionkit.recognition.trial_scoring import score_data
from fusionkit.runtime.engine import Engine
from fusionkit.runtime.fitting import FittingContext
from fusionkit.training.fusion import FOLDS
from fusionkit.training.inspection import inspect_corpus
from fusionkit.training.shortening import shortened
from fusionkit.training.simulation import clearest, in_made_up_conditions, in_made_up_domain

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
    count = min(FOLDS, len(set(speakers)) // _SPEAKERS_PER_FOLD)
    on_dev = count > 1 and any(part.learns_from_dev for part in system.classifiers.values())
    context = FittingContext(engine, background, usable(corpus.noise, "noise"), seed=system.seed)
    for _, part in system.fuser.walk("fuser"):
        if part.kind == "degradation":
            context.state(part)

    def fitted(dev: Sequence[Recording]) -> Scorers:
        here = attrs.evolve(context, dev=dev)
        states = {path: here.state(part) for path, part in system.scorers.items()}
        extractors = {p: store.state(c) for p, c in system.walk() if isinstance(c, Extractor)}
        return Scorers(system, states | extractors)

    scorers = fitted(dev if on_dev else ())
    folds = _Folds(engine, [scorers], {})
    if on_dev:
        numbers = speaker_folds(speakers, count, system.seed)
        rest = ([r for r, n in zip(dev, numbers, strict=True) if n != k] for k in range(count))
        fold_of = dict(zip(speakers.tolist(), numbers.tolist(), strict=True))
        folds = _Folds(engine, [*map(fitted, rest)], fold_of)
    real = folds.score(corpus.dev)
    return scorers, real.with_simulated(
        *_simulated(folds, system, corpus.dev, inspection.durations, real)
    )


def origin_of(engine: Engine, corpus: Corpus) -> Origin:
    """The record of the recordings that a model trained on this corpus has learned from."""
    checksums = inspect_corpus(engine, corpus).checksums
    seen = {
        checksums[r.key][:16] for part in (corpus.background, corpus.dev) for r in part.recordings
    }
    return Origin(tuple(sorted(seen - {""})))


def scored(engine: Engine, scorers: Scorers, data: Data) -> tuple[Trials, Array]:
    """`score_data` with these scorers."""
    store = engine.store.with_states(scorers.extractors)
    return score_data(engine, Pipeline.of(scorers, store), data)


@attrs.frozen
class _Folds:
    """For each fold of dev's speakers, the scorers that never saw them."""

    engine: Engine
    scorers: Sequence[Scorers]
    fold_of: Mapping[str, int]

    def numbers(self, data: Data) -> Array:
        """Each trial's fold, or −1 if its speakers are in two."""
        first, second = (
            np.array([self.fold_of.get(speaker, 0) for speaker in speakers])[side]
            for speakers, side in zip(
                (data.model_speakers, data.test_speakers), data.pairs.T, strict=True
            )
        )
        return np.where(first == second, first, -1)

    def score(self, data: Data) -> Trials:
        """Trials across folds are dropped."""
        numbers = self.numbers(data)
        if not (present := np.unique(numbers[numbers >= 0]).tolist()):
            raise FusionkitError(f"{data.name} has too few trials to hold speakers out.")
        parts = [scored(self.engine, self.scorers[k], data.take(numbers == k))[0] for k in present]
        return Trials.joined(parts).in_order()


def _simulated(
    folds: _Folds, system: System, dev: Data, durations: Mapping[str, float], real: Trials
) -> list[Trials]:
    """The kinds of simulated trial that the system asks for. One that cannot be made is empty."""
    plan, store, none = system.fuser.simulation, folds.engine.store, real.take(slice(0))
    if not system.calibration and not plan:
        return []
    short = shortened(dev, durations, system.seed)
    kinds = [folds.score(short) if len(short.pairs) else none]
    if not plan:
        return kinds
    # More draws from a few speakers would cost time, and teach little.
    speakers = len(set(dev.model_speakers))
    plan = plan._replace(
        conditions=min(plan.conditions, 4 * speakers), domains=min(plan.domains, speakers)
    )
    bound = attrs.evolve(
        dev.take(folds.numbers(dev) >= 0),
        models={m: [store.bind(r, labelled=True) for r in own] for m, own in dev.models.items()},
        tests=[store.bind(test, labelled=True) for test in dev.tests],
    )
    can_degrade = plan.shared and plan.conditions and all(test.audio for test in dev.tests)
    for seed, data in enumerate((bound, clearest(bound, real)), system.seed):
        if can_degrade and data.labels is not None and data.labels.any():
            kinds.append(folds.score(in_made_up_conditions(data, durations, plan, seed)))
        else:
            kinds.append(none)
    rng, domains = np.random.default_rng([system.seed, 2]), []
    for draw in range(plan.domains):
        turn, fold = divmod(draw, len(folds.scorers))
        data = short if turn % 3 == 1 and len(short.pairs) else dev
        made_up = in_made_up_domain(
            folds.scorers[fold], data.take(folds.numbers(data) == fold), rng
        )
        if made_up and len(made_up[1].pairs):
            domains.append(scored(folds.engine, *made_up)[0])
    return [*kinds, Trials.joined(domains).in_order() if domains else none]
