"""Fusers whose LLR is a weighted sum of standardised scores."""

from abc import abstractmethod

import attrs
import numpy as np

from fusionkit import Array, Fuser, State, Table, Trials
from fusionkit_plugins.learning.linear import standardised, thinned, weights_table
from fusionkit_plugins.learning.score_scaling import score_scaling


@attrs.frozen
class LinearFuser(Fuser):
    @abstractmethod
    def coefficients(self, scores: Array, labels: Array, weights: Array) -> Array:
        """A weight for each standardised score, then the offset."""

    def fit(self, trials: Trials, weights: Array) -> State:
        scale = score_scaling(trials)
        trials, weights = thinned(trials, weights)
        found = self.coefficients(standardised(scale, trials.scores), trials.targets, weights)
        return {"columns": np.array(trials.columns), "scaling": scale, "coefficients": found}

    def explain(self, state: State, trials: Trials) -> Array:
        return np.asarray(
            standardised(state["scaling"], trials.scores) * state["coefficients"][:-1]
        )

    def fuse(self, state: State, trials: Trials) -> Array:
        return np.asarray(self.explain(state, trials).sum(1) + state["coefficients"][-1])

    def describe(self, state: State) -> list[Table]:
        return [weights_table(state)]
