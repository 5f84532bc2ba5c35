import attrs
import numpy as np

from fusionkit import Array, Fuser, State, Table, Trials, provides

_STEP = 0.01 * np.log(10)


@attrs.frozen
class Elub(Fuser):
    """Empirical lower and upper bounds: LLRs stop where the dev data stop supporting them.

    It is the default `bounds`.
    """

    name = "elub"

    def fit(self, trials: Trials, weights: Array) -> State:
        targets, others = (
            np.sort(trials.scores[side, 0]) for side in (trials.targets, ~trials.targets)
        )
        # The lower bound is the upper one with the two classes' roles swapped.
        return {
            "bounds": np.array([-_upper(-others[::-1], -targets[::-1]), _upper(targets, others)])
        }

    def fuse(self, state: State, trials: Trials) -> Array:
        return np.asarray(np.clip(trials.scores[:, 0], *state["bounds"]))

    def llr_range(self, state: State) -> tuple[float, float]:
        low, high = state["bounds"].tolist()
        return low, high

    def describe(self, state: State) -> list[Table]:
        return [Table("LLR bounds", ("lowest", "highest"), [state["bounds"].tolist()])]


def _upper(targets: Array, others: Array) -> float:
    """The highest threshold up to which deciding by the LLR beats ignoring it."""
    thresholds = np.arange(0, min(np.log(len(others) + 1), max(targets[-1], 0)) + 1e-9, _STEP)
    # One always-wrong trial in each class stands for the errors that were not seen.
    misses = (np.searchsorted(targets, thresholds) + 1) / (len(targets) + 1)
    false_alarms = (len(others) - np.searchsorted(others, thresholds) + 1) / (len(others) + 1)
    useful = np.logical_and.accumulate(misses + np.exp(thresholds) * false_alarms <= 1)
    return float(thresholds[useful].max(initial=0))


fusionkit_components = provides(Elub)
