"""What a model keeps of its cross-validation, for reports."""

import numpy as np

from fusionkit.core.state import Array, State, as_state
from fusionkit.core.trials import Trials, has_both


def validation_of(trials: Trials, llr: Array) -> State:
    """From each trial's held-out LLR, which is NaN if it has none, and 0 if it was refused."""
    held_out = np.isfinite(llr)
    groups = {"regular": held_out & trials.regular, "shortened": held_out & ~trials.regular}
    return as_state(
        {
            name: {
                "targets": _thinned(llr[rows & trials.targets]),
                "nontargets": _thinned(llr[rows & ~trials.targets]),
                "trials": rows.sum(),
                "speakers": len(np.unique(trials.speakers()[0][rows])),
            }
            for name, rows in groups.items()
            if has_both(trials.targets[rows])
        }
    )


def _thinned(llr: Array, most: int = 20_000) -> Array:
    return np.take(np.sort(llr), np.linspace(0, len(llr) - 1, min(len(llr), most)).astype(int))
