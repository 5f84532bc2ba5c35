"""Both sides' attributes as inputs to a fuser."""

from collections.abc import Sequence

import numpy as np

from fusionkit import ENROLMENT, Array, State, Trials
from fusionkit_plugins.learning.linear import scaling, standardised

_LIMIT = 3.5
_GROUPS = ("enrolment", "test", "others")


def _values(trials: Trials, names: Sequence[str], prefix: str = "") -> Array:
    values = trials.quality(prefix + name for name in names)
    # Evidence grows with the logarithm of a duration.
    durations = np.array([name.endswith("seconds") for name in names], bool)
    values[:, durations] = np.log(np.maximum(values[:, durations], 0.3))
    return values


def _groups(trials: Trials, paired: Sequence[str], single: Sequence[str]) -> list[Array]:
    return [_values(trials, paired, ENROLMENT), _values(trials, paired), _values(trials, single)]


def fit_sides(trials: Trials, patterns: Sequence[str], coarse: Sequence[str] = ()) -> State:
    """Attributes that both sides have share one scale, so that they can be compared.

    A `coarse` one is left out if its deviation is under a fifth of its mean.
    """
    names = trials.named(patterns)
    paired = [name for name in names if ENROLMENT + name in trials.attribute_names]
    if "*" in patterns:
        names += trials.named([ENROLMENT + "*"])
    single = [name for name in names if name.removeprefix(ENROLMENT) not in paired]
    seen = _groups(trials, paired, single)
    both = scaling(np.vstack(seen[:2]))
    idle = np.isin(paired, list(coarse)) & (both["gain"] * np.abs(both["mean"]) > 5)
    scales = [{**both, "gain": both["gain"] * ~idle}] * 2 + [scaling(seen[2])]
    state = {"paired": np.array(paired, str), "single": np.array(single, str)}
    parts = {}
    for part, values, scale in zip(_GROUPS, seen, scales, strict=True):
        standard = standardised(scale, values, _LIMIT)
        parts[part] = {**scale, "low": standard.min(0), "high": standard.max(0)}
    return {**state, **parts}


def sides(state: State, trials: Trials) -> list[Array]:
    """The paired attributes of the enrolment, those of the test, and the attributes of one side.

    Each is held within the range that it was fitted on.
    """
    seen = _groups(trials, state["paired"].tolist(), state["single"].tolist())
    return [
        np.clip(standardised(state[part], values), state[part]["low"], state[part]["high"])
        for part, values in zip(_GROUPS, seen, strict=True)
    ]
