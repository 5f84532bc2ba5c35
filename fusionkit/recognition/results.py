"""The answers to a list of trials."""

from collections import Counter

import attrs
import numpy as np

from fusionkit.core.state import Array
from fusionkit.core.trials import Trials

DECISIONS = ("target", "nontarget", "inconclusive", "atypical", "unusable")


@attrs.frozen(eq=False)
class TrialResults:
    """An LLR, a decision and any reason for withholding one, for each trial.

    `unbounded` is the LLR before its bounds, for ranking. `contributions` is trials × columns.
    """

    trials: Trials
    llr: Array
    unbounded: Array
    decisions: Array
    reasons: Array
    routes: Array
    contributions: Array | None = None

    @property
    def decision_codes(self) -> Array:
        """1 for `target`, −1 for `nontarget`, and 0 where there is no decision."""
        codes = (self.decisions == "target") * 1 - (self.decisions == "nontarget")
        return np.asarray(codes, np.int8)

    def counts(self) -> dict[str, int]:
        found = Counter(self.decisions.tolist())
        return {name: found[name] for name in DECISIONS}

    def refusing(self, rows: Array, reason: str) -> "TrialResults":
        """A copy in which the trials that `rows` marks are `unusable`, with an LLR of 0."""
        return attrs.evolve(
            self,
            llr=np.where(rows, 0.0, self.llr),
            unbounded=np.where(rows, 0.0, self.unbounded),
            decisions=np.where(rows, "unusable", self.decisions),
            reasons=np.where(rows, reason, self.reasons),
        )
