"""Fusers whose offset, and perhaps whose weights, are linear in terms made from quality."""

from abc import abstractmethod

import attrs
import numpy as np

from fusionkit import Array, Fuser, State, Table, Trials, setting
from fusionkit_plugins.learning.linear import (
    fit_logistic,
    standardised,
    thinned,
    weights_table,
    with_ones,
)
from fusionkit_plugins.learning.quality_terms import fit_sides, sides
from fusionkit_plugins.learning.score_scaling import score_scaling

_BLOCK_TRIALS = 1 << 16


@attrs.frozen
class QualityFuser(Fuser):
    attributes: tuple[str, ...] = setting(
        ("*",), "Names or patterns; each is read on both sides of the trial", names="attributes"
    )
    ridge: float = setting(1e-3, "The penalty on the squared quality coefficients", minimum=0)

    @abstractmethod
    def terms(self, enrolment: Array, test: Array, others: Array) -> tuple[Array, Array]:
        """The terms that move the offset, and those that move every score's weight."""

    def fit(self, trials: Trials, weights: Array) -> State:
        scale, quality = score_scaling(trials), fit_sides(trials, self.attributes)
        trials, weights = thinned(trials, weights)
        scores, count = standardised(scale, trials.scores), len(trials.columns)
        offsets, gains = self.terms(*sides(quality, trials))
        products = (gains[:, :, None] * scores[:, None]).reshape(len(scores), -1)
        inputs = np.c_[with_ones(scores), offsets, products]
        ridge = np.r_[np.full(count, 1e-4), 0, np.full(inputs.shape[1] - count - 1, self.ridge)]
        found = fit_logistic(inputs, trials.targets, weights, ridge=ridge)
        plain, offset, gain = np.split(found, np.cumsum([count + 1, offsets.shape[1]]))
        return {
            "columns": np.array(trials.columns),
            "scaling": scale,
            "quality": quality,
            "coefficients": plain,
            "offsets": offset,
            "gains": gain.reshape(gains.shape[1], count),
        }

    def _parts(self, state: State, trials: Trials) -> Array:
        """What each score adds, then the offset."""
        blocks, plain = [], state["coefficients"]
        for start in range(0, max(len(trials), 1), _BLOCK_TRIALS):
            block = trials.take(slice(start, start + _BLOCK_TRIALS))
            offsets, gains = self.terms(*sides(state["quality"], block))
            shares = standardised(state["scaling"], block.scores) * (
                plain[:-1] + gains @ state["gains"]
            )
            blocks.append(np.c_[shares, offsets @ state["offsets"] + plain[-1]])
        return np.concatenate(blocks)

    def explain(self, state: State, trials: Trials) -> Array:
        return self._parts(state, trials)[:, :-1]

    def fuse(self, state: State, trials: Trials) -> Array:
        return np.asarray(self._parts(state, trials).sum(1))

    def describe(self, state: State) -> list[Table]:
        return [attrs.evolve(weights_table(state), title="Fusion weights at average quality")]
