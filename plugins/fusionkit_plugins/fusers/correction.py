import attrs
import numpy as np

from fusionkit import Array, Fuser, State, Table, Trials, provides, setting
from fusionkit_plugins.learning.linear import fit_logistic, scaling, standardised, thinned

_LIMIT = 4.0


@attrs.frozen
class Correction(Fuser):
    """Refits an LLR, the first score, on a little data: its slope, its offset, and the weights of
    the other scores. With fewer speakers, it changes less. `fusionkit adapt` uses it."""

    name = "correction"

    shrinkage: float = setting(0.02, "The penalty on a change, for one speaker", minimum=0)

    def fit(self, trials: Trials, weights: Array) -> State:
        speakers = len(np.unique(trials.speakers()))
        # Raw scores may be missing here, and they then count as their mean.
        state = {"columns": np.array(trials.columns), "scaling": scaling(trials.scores[:, 1:])}
        trials, weights = thinned(trials, weights)
        inputs = _inputs(state, trials)
        # A slope moves large LLRs far, and a new weight is harder to learn than an offset.
        ridge = self.shrinkage / speakers * np.r_[1, 40, np.full(inputs.shape[1] - 2, 10)]
        llr = trials.scores[:, 0]
        change = fit_logistic(inputs, trials.targets, weights, ridge=ridge, offset=llr)
        return state | {"change": change}

    def fuse(self, state: State, trials: Trials) -> Array:
        return np.asarray(trials.scores[:, 0] + _inputs(state, trials) @ state["change"])

    def describe(self, state: State) -> list[Table]:
        names = ["offset", "slope", *state["columns"][1:].tolist()]
        rows = list(zip(names, state["change"].tolist(), strict=True))
        return [Table("Changes to the fusion", ("term", "change"), rows)]


def _inputs(state: State, trials: Trials) -> Array:
    others = standardised(state["scaling"], trials.scores[:, 1:], _LIMIT)
    return np.asarray(np.c_[np.ones(len(trials)), trials.scores[:, 0], others])


fusionkit_components = provides(Correction)
