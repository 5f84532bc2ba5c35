import attrs
import numpy as np

from fusionkit import Array, Fuser, State, Table, Trials, provides
from fusionkit_plugins.learning.linear import fit_logistic

_AMOUNTS = ("audio.seconds", "enroll.audio.seconds", "enroll.audio.recordings")
_MIN_TARGETS = 20


@attrs.frozen
class Duration(Fuser):
    """Recalibrates trials that have less speech, or fewer enrolment recordings, than dev had.

    It is the default `calibration`, and leaves trials like dev's as they are.
    """

    name = "duration"

    def fit(self, trials: Trials, weights: Array) -> State:
        short = ~trials.regular
        if short.all() or min(np.bincount(trials.targets[short], minlength=2)) < _MIN_TARGETS:
            return {}
        amounts = np.nan_to_num(trials.quality(_AMOUNTS), nan=1.0)
        state = {"usual": np.percentile(amounts[~short], 10, axis=0), "most": np.inf}
        trials, weights = trials.take(short), weights[short]
        terms = _terms(_shortfalls(state, trials))
        llr = trials.scores[:, 0]
        inputs = np.c_[terms * llr[:, None], terms]
        found = fit_logistic(inputs, trials.targets, weights, ridge=1e-3, offset=llr)
        return state | {
            "most": _shortfalls(state, trials).max(0),
            "coefficients": found.reshape(2, -1),
        }

    def fuse(self, state: State, trials: Trials) -> Array:
        llr = trials.scores[:, 0]
        if not state:
            return llr
        shortfalls = _shortfalls(state, trials)
        within = np.minimum(shortfalls, state["most"])
        slope, offset = state["coefficients"] @ _terms(within).T
        # Below the shortest speech that was calibrated, evidence fades in proportion.
        fading = np.exp((within - shortfalls).sum(1))
        return np.asarray(fading * (np.maximum(1 + slope, 0.02) * llr + offset))

    def describe(self, state: State) -> list[Table]:
        if not state:
            return []
        least = state["usual"] * np.exp(-state["most"])
        rows = list(zip(_AMOUNTS, state["usual"].tolist(), least.tolist(), strict=True))
        return [
            Table("Calibrated amounts of speech", ("amount", "corrected below", "down to"), rows)
        ]


def _shortfalls(state: State, trials: Trials) -> Array:
    ratios = state["usual"] / np.maximum(trials.quality(_AMOUNTS), 0.01)
    return np.asarray(np.log(np.fmax(ratios, 1)))


def _terms(shortfalls: Array) -> Array:
    test, enrolment, _ = shortfalls.T
    return np.asarray(np.c_[shortfalls, test**2, enrolment**2, test * enrolment])


fusionkit_components = provides(Duration)
