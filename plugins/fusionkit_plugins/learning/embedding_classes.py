"""Yes-or-no questions about a recording, answered from its embedding by logistic regression."""

import numpy as np

from fusionkit import Array, State
from fusionkit_plugins.learning.linear import fit_logistic, scaling, standardised, with_ones
from fusionkit_plugins.learning.vectors import unit

_RIDGE = 0.01


def fit_classes(vectors: Array, answers: Array) -> State:
    """`answers` is vectors × questions. A question with only one answer gets even odds."""
    inputs = with_ones(standardised(scale := scaling(vectors), vectors))
    ridge, planes = (
        np.r_[np.full(vectors.shape[1], _RIDGE), 0],
        np.zeros((answers.shape[1], inputs.shape[1])),
    )
    for plane, labels in zip(planes, answers.T, strict=True):
        if labels.any() and not labels.all():
            plane[:] = fit_logistic(inputs, labels, np.ones(len(labels)), ridge=ridge)
    return {"scaling": scale, "planes": planes}


def class_odds(state: State, features: State) -> Array:
    if "vector" not in features:
        return np.full(len(state["planes"]), np.nan)
    return np.asarray(
        state["planes"] @ np.r_[standardised(state["scaling"], unit(features["vector"])), 1]
    )
