"""Small operations on rows of vectors."""

from collections.abc import Sequence

import numpy as np

from fusionkit import Array, State


def stacked(models: Sequence[State], name: str) -> Array:
    return np.array([model[name] for model in models])


def unit(vectors: Array) -> Array:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))
