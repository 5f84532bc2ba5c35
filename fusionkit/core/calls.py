"""Calls into plugins that check the answer, and name the plugin when it is wrong."""

from collections.abc import Sequence

import numpy as np

from fusionkit.core.components import Classifier, Fuser, QualityEstimator, Router
from fusionkit.core.errors import blame
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, State, as_state
from fusionkit.core.trials import Trials


def shaped(answer: object, shape: tuple[int, ...], dtype: type = float) -> Array:
    array: Array = np.asarray(answer, dtype)
    if array.shape != shape and (*array.shape, 1) != shape:
        raise ValueError(f"it returned the shape {array.shape}, and {shape} was expected")
    return array.reshape(shape)


def enroll_with(level: Classifier, state: State, recordings: Sequence[Recording]) -> State:
    """`level.enroll`, checked. Wrappers call their inner classifier through this."""
    if not recordings:
        return {}
    with blame(level.name, f"enrolling {recordings[0].id}"):
        return as_state(level.enroll(state, recordings))


def score_with(
    level: Classifier,
    state: State,
    models: Sequence[State],
    probes: Sequence[Recording],
    pairs: Array,
) -> Array:
    """`level.score`, checked, as pairs × columns. Pairs with an empty model get NaN."""
    scores = np.full((len(pairs), len(level.columns)), np.nan)
    enrolled = np.array([bool(model) for model in models], bool)
    scorable = enrolled[pairs[:, 0]]
    if scorable.any():
        kept = pairs[scorable]
        kept[:, 0] = (np.cumsum(enrolled) - 1)[kept[:, 0]]
        with blame(level.name, "scoring"):
            answer = level.score(state, [model for model in models if model], probes, kept)
            scores[scorable] = shaped(answer, (len(kept), len(level.columns)))
    return np.where(np.isfinite(scores), scores, np.nan)


def measure_with(estimator: QualityEstimator, state: State, recording: Recording) -> Array:
    with blame(estimator.name, f"measuring {recording.id}"):
        values = shaped(estimator.measure(state, recording), (len(estimator.attributes),))
    return np.where(np.isfinite(values), values, np.nan)


def route_with(router: Router | None, state: State, trials: Trials) -> Array:
    if router is None:
        return np.ones((len(trials), 1))
    with blame(router.name, "routing"):
        weights = np.asarray(router.route(state, trials), float)
        weights = shaped(weights, (len(trials), weights.shape[-1]))
        if not np.allclose(weights.sum(1), 1) or (weights < 0).any():
            raise ValueError("a trial's weights must not be negative, and must sum to one")
    return weights


def fit_with(fuser: Fuser, trials: Trials, weights: Array) -> State:
    with blame(fuser.name, "fitting"):
        return as_state(fuser.fit(trials, weights))


def fuse_with(fuser: Fuser, state: State, trials: Trials) -> Array:
    with blame(fuser.name, "fusing"):
        llr = shaped(fuser.fuse(state, trials), (len(trials),))
        if not np.isfinite(llr).all():
            raise ValueError("it returned an LLR that is not finite")
    return llr
