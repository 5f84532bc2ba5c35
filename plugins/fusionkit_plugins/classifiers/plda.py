from collections.abc import Sequence

import attrs
import numpy as np
import scipy.linalg

from fusionkit import Array, State, provides, setting
from fusionkit_plugins.learning.back_end import BackEnd, shrunk_covariance
from fusionkit_plugins.learning.vectors import stacked


@attrs.frozen
class Plda(BackEnd):
    """Two-covariance PLDA on length-normalised vectors. Its score is a log-likelihood ratio."""

    name = "plda"

    within_shrinkage: float = setting(
        0.3, "How far the within-speaker covariance is pulled to a sphere", minimum=0.001, maximum=1
    )
    between_shrinkage: float = setting(
        0.3, "The same for the between-speaker covariance", minimum=0.001, maximum=1
    )

    def learn(self, residuals: Array, means: Array, rng: np.random.Generator) -> State:
        between = shrunk_covariance(means, self.between_shrinkage)
        within = shrunk_covariance(residuals, self.within_shrinkage) if len(residuals) else between
        variances, directions = scipy.linalg.eigh(between, within)
        return {"transform": directions, "between": variances}

    def project(self, state: State, vector: Array) -> Array:
        projected = vector @ state["transform"]
        return np.asarray(
            projected / (np.sqrt(np.mean(projected**2 / (1 + state["between"]))) + 1e-12)
        )

    def compare(self, state: State, models: Sequence[State], vectors: Array) -> Array:
        # An enrolment counts as one vector: its recordings usually share a session.
        between = state["between"]
        total = 1 + between
        expected, spread = stacked(models, "vector") * between / total, total - between**2 / total
        own = (expected**2 / spread + np.log(spread / total)).sum(1)
        theirs = vectors**2 @ (1 / spread - 1 / total)
        return np.asarray((expected / spread) @ vectors.T - (own[:, None] + theirs) / 2)


fusionkit_components = provides(Plda)
