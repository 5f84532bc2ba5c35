"""Moves a trained model towards a user's own recordings, and tests whether that helps."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations_with_replacement

import attrs
import numpy as np

from fusionkit.core.component import Component
from fusionkit.core.errors import FusionkitError, blame
from fusionkit.core.interfaces import Extractor, Learner
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, State, as_state
from fusionkit.core.trials import Side, Trials, has_both, speaker_folds
from fusionkit.formats.data import Data
from fusionkit.recognition.fusion import Fusion, stage_input
from fusionkit.recognition.model import Model, Scorers
from fusionkit.recognition.routing import fit_with
from fusionkit.runtime.engine import Engine
from fusionkit.runtime.fitting import FittingContext
from fusionkit.training.scorers import scored

_GROUPS = 5
# In the bounds, the first validation weighs as much as this many new speakers.
_PRIOR_SPEAKERS = 10


def adapted_scorers(engine: Engine, scorers: Scorers, recordings: Sequence[Recording]) -> Scorers:
    """Each extractor, classifier and estimator adapted, after the parts that it uses."""
    store, system = engine.store.with_states(scorers.extractors), scorers.system
    ordered, extractors = sorted(recordings, key=lambda recording: recording.key), {}

    def adapted(part: Component, state: State) -> State:
        assert isinstance(part, Learner)
        bound = [store.bind(recording, labelled=True) for recording in ordered]
        own = attrs.evolve(engine, store=store)
        with blame(part.name, "adapting"):
            return as_state(
                part.adapt(state, FittingContext(own, bound, seed=system.seed, fitting=part.name))
            )

    for extractor, state in scorers.extractors.items():
        if type(extractor).adapt is not Learner.adapt:
            extractors[extractor] = adapted(extractor, state)
            store = store.with_states(scorers.extractors | extractors)
    states = dict(scorers.with_extractors(extractors).states)
    for path, section in system.scorers.items():
        if not isinstance(section, Extractor):
            states[path] = adapted(section, scorers.states[path])
    return Scorers(system, states)


def held_out_trials(
    engine: Engine, scorers: Scorers, data: Data, pool: Sequence[Recording]
) -> Trials:
    """Every trial, scored by classifiers that were adapted without either of its speakers."""
    names = np.array([*data.model_speakers, *data.test_speakers, *(r.speaker for r in pool)])
    ends = np.cumsum([len(data.models), len(data.tests)])
    of_models, of_tests, of_pool = np.split(speaker_folds(names, _GROUPS, 0), ends)
    parts, order = [], []
    for groups, rows in _pairs_of_groups(of_models[data.pairs[:, 0]], of_tests[data.pairs[:, 1]]):
        rest = [r for r, group in zip(pool, of_pool, strict=True) if group not in groups]
        parts.append(scored(engine, adapted_scorers(engine, scorers, rest), data.take(rows))[0])
        order.append(np.flatnonzero(rows))
    return Trials.joined(parts).take(np.argsort(np.concatenate(order)))


def held_out_llrs(model: Model, trials: Trials) -> Array:
    """Each trial's LLR, from a fusion that was refitted without either of its speakers."""
    groups = np.split(speaker_folds(np.concatenate(trials.speakers()), _GROUPS, 0), 2)
    llr = np.zeros(len(trials))
    for left_out, rows in _pairs_of_groups(*groups):
        rest = trials.take(np.flatnonzero(~np.isin(groups, left_out).any(0)))
        # Too few speakers may leave nothing to fit on, and the trials then have no answer.
        with suppress(FusionkitError):
            llr[rows] = adapted_fusion(model, rest).apply(trials.take(rows)).llr
    return llr


def _pairs_of_groups(first: Array, second: Array) -> Iterator[tuple[tuple[int, int], Array]]:
    for low, high in combinations_with_replacement(range(_GROUPS), 2):
        if (rows := (np.minimum(first, second) == low) & (np.maximum(first, second) == high)).any():
            yield (low, high), rows


def adapted_fusion(model: Model, trials: Trials) -> Fusion:
    """The model's fusion with a correction, new bounds and wider guards, from labelled trials.

    Its system must name an `adaptation`, which need not be fitted yet.
    """
    system, states = attrs.evolve(model.system, adaptation=None), dict(model.fusion.states)
    for name, rejector in system.rejectors.items():
        with blame(rejector.name, "adapting"):
            path = f"rejectors.{name}"
            states[path] = as_state(rejector.adapt(states[path], trials))
    before = Fusion(system, states).apply(trials).unbounded
    trials, before = trials.take(before != 0), before[before != 0]
    if not has_both(trials.targets):
        raise FusionkitError("The model refuses these recordings, so it cannot be adapted to them.")
    correction = model.system.adaptation
    assert correction
    stage = stage_input("adaptation", trials, before)
    states["adaptation"] = fit_with(correction, stage, np.ones(len(stage)))
    system = attrs.evolve(system, adaptation=correction)
    if system.bounds:
        own = trials.with_score(Fusion(system, states).apply(trials).unbounded)
        pooled = _with_earlier(own, model.validation.get("regular", {}))
        states["bounds"] = fit_with(system.bounds, pooled, np.ones(len(pooled)))
    return Fusion(system, states)


def _with_earlier(trials: Trials, validation: State) -> Trials:
    """The trials' LLRs, and a share of the model's own validation that falls as speakers grow."""
    share, parts = _PRIOR_SPEAKERS / len(np.unique(trials.speakers())), []
    for name, rows in (("targets", trials.targets), ("nontargets", ~trials.targets)):
        earlier = validation.get(name, np.empty(0))
        count = min(len(earlier), round(share * rows.sum()))
        middles = ((np.arange(count) + 0.5) / max(count, 1) * len(earlier)).astype(int)
        parts.append(np.r_[trials.scores[rows, 0], earlier[middles]])
    llr = np.concatenate(parts)
    side = Side(np.arange(len(llr)), np.arange(len(llr)))
    return Trials(side, side, llr[:, None], ("llr",), ("llr",), side.index < len(parts[0]))
