"""Calls into plugins that check the answer, and name the plugin when it is wrong."""

from collections.abc import Sequence

import numpy as np

from fusionkit.core.errors import blame
from fusionkit.core.interfaces import Classifier, Degradation
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, State, as_state


def shaped(answer: object, shape: tuple[int, ...], dtype: type = float) -> Array:
    array: Array = np.asarray(answer, dtype)
    if array.shape != shape and (*array.shape, 1) != shape:
        raise ValueError(f"it returned the shape {array.shape}, and {shape} was expected")
    return array.reshape(shape)


def enroll_with(classifier: Classifier, state: State, recordings: Sequence[Recording]) -> State:
    """Calls `classifier.enroll`, and checks what it returns.

    Wrappers call their inner classifier through this.
    """
    if not recordings:
        return {}
    with blame(classifier.name, f"enrolling {recordings[0].id}"):
        return as_state(classifier.enroll(state, recordings))


def score_with(
    classifier: Classifier,
    state: State,
    models: Sequence[State],
    probes: Sequence[Recording],
    pairs: Array,
) -> Array:
    """Calls `classifier.score`, and returns its checked scores as pairs × columns.

    Pairs with an empty model get NaN.
    """
    scores = np.full((len(pairs), len(classifier.columns)), np.nan)
    enrolled = np.array([bool(model) for model in models], bool)
    scorable = enrolled[pairs[:, 0]]
    if scorable.any():
        kept = pairs[scorable]
        kept[:, 0] = (np.cumsum(enrolled) - 1)[kept[:, 0]]
        with blame(classifier.name, "scoring"):
            answer = classifier.score(state, [model for model in models if model], probes, kept)
            scores[scorable] = shaped(answer, (len(kept), len(classifier.columns)))
    return np.where(np.isfinite(scores), scores, np.nan)


def degrade_with(
    degradation: Degradation, state: State, samples: Array, rate: int, rng: np.random.Generator
) -> Array:
    """Calls `degradation.apply`, and checks what it returns."""
    with blame(degradation.name, "degrading"):
        result = np.asarray(degradation.apply(state, samples, rate, rng), np.float32)
        if result.shape != samples.shape or not np.isfinite(result).all():
            raise ValueError("it must return as many samples as it was given, all finite")
    return result
