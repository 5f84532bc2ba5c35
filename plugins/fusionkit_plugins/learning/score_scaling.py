"""How fusers standardise scores."""

import numpy as np

from fusionkit import State, Trials
from fusionkit_plugins.learning.linear import scaling


def score_scaling(trials: Trials) -> State:
    """Centred between the classes, so that the sign of a score's share says which it supports."""
    means = [trials.scores[side].mean(0) for side in (trials.targets, ~trials.targets)]
    return {**scaling(trials.scores), "mean": np.mean(means, axis=0)}
