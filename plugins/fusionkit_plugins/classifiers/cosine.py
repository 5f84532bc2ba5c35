from collections.abc import Sequence
from typing import Literal

import attrs
import numpy as np
import scipy.linalg

from fusionkit import Array, State, provides, setting
from fusionkit_plugins.learning.back_end import BackEnd, shrunk_covariance
from fusionkit_plugins.learning.vectors import leading_directions, stacked, unit

_LONG_VECTOR = 1024


@attrs.frozen
class Cosine(BackEnd):
    """The cosine between vectors, after damping the directions in which one speaker's vary."""

    name = "cosine"

    method: Literal["auto", "none", "wccn", "lda", "nap"] = setting(
        "auto", "`auto` is WCCN, or NAP for vectors of over 1,024 values"
    )
    dimensions: int = setting(64, "How many directions LDA keeps, or NAP removes", minimum=1)
    shrinkage: float = setting(
        0.4, "How far WCCN's and LDA's covariance is pulled to a sphere", minimum=0.001, maximum=1
    )

    def learn(self, residuals: Array, means: Array, rng: np.random.Generator) -> State:
        if self.method == "none" or not len(residuals):
            return {}
        if self.method == "nap" or (self.method == "auto" and means.shape[1] > _LONG_VECTOR):
            count = min(self.dimensions, len(residuals) // 4, means.shape[1] // 2)
            return {"nuisance": leading_directions(residuals, count, rng)}
        within = shrunk_covariance(residuals, self.shrinkage)
        directions = scipy.linalg.eigh(means.T @ means, within)[1][:, ::-1]
        return {"transform": directions[:, : self.dimensions if self.method == "lda" else None]}

    def project(self, state: State, vector: Array) -> Array:
        if "nuisance" in state:
            vector = vector - (state["nuisance"] @ vector) @ state["nuisance"]
        return unit(vector @ state["transform"] if "transform" in state else vector)

    def compare(self, state: State, models: Sequence[State], vectors: Array) -> Array:
        return np.asarray(unit(stacked(models, "vector")) @ vectors.T)


fusionkit_components = provides(Cosine)
