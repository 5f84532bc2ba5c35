"""The answer to "which of these speakers is it?"."""

import math
from collections.abc import Sequence

import attrs
import numpy as np

from fusionkit.core.systems.system import Decision
from fusionkit.recognition.results import TrialResults


@attrs.frozen
class Candidate:
    """An enrolled speaker. `probability` allows for the others, and for its being none of them."""

    name: str
    llr: float
    probability: float
    decision: str
    reason: str


@attrs.frozen
class Identification:
    """The speaker, or None for "none of these". `candidates` are ranked by unbounded LLR."""

    speaker: str | None
    reason: str
    probability_of_none: float
    candidates: Sequence[Candidate]

    @classmethod
    def of(cls, results: TrialResults, decision: Decision) -> "Identification":
        names, llr = results.trials.models.ids, results.llr
        odds = llr + math.log(decision.prior / (1 - decision.prior) / len(llr))
        total = np.logaddexp.reduce(np.r_[0, odds])
        columns = names, llr.tolist(), np.exp(odds - total).tolist(), results.decisions
        ranked = np.lexsort((names.astype(str), -results.unbounded)).tolist()
        candidates = [Candidate(*(c[row] for c in (*columns, results.reasons))) for row in ranked]
        best, needed = candidates[0], decision.threshold + math.log(len(llr))
        reason = best.reason
        if not reason and best.llr < needed:
            reason = (
                f"the best LLR is {best.llr:.2f}, and {len(llr):,} enrolled call for {needed:.2f}"
            )
        return cls(None if reason else best.name, reason, math.exp(-total), candidates)
