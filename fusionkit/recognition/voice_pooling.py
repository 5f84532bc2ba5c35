"""One answer from a test's voices: is the known speaker one of them?"""

import attrs
import numpy as np

from fusionkit.core.state import Array
from fusionkit.core.systems.system import Decision
from fusionkit.recognition.fusion import Fusion
from fusionkit.recognition.results import TrialResults, VoiceResults
from fusionkit.recognition.trial_scoring import Scored


def answer(
    fusion: Fusion, scored: Scored, decision: Decision | None = None, *, explain: bool = False
) -> TrialResults:
    """The answers to scored trials. A test with several voices gets the mean of their LRs.

    A voice that is refused counts with an LR of 1, since it may be the speaker's. If no other is
    more like the speaker, the trial is refused for the same reason.
    """
    whole = fusion.apply(scored.trials, decision, explain=explain)
    if not fusion.system.diarisation:
        return whole
    counts, numbers = np.ones((2, len(whole.llr)), np.int32)
    if scored.by_voice is None:
        return attrs.evolve(whole, voices=VoiceResults(counts, numbers, {}, scored.rows, None))
    each = fusion.apply(scored.by_voice, decision, explain=explain)
    rows, first, sizes = np.unique(scored.rows, return_index=True, return_counts=True)
    best = np.lexsort((-each.unbounded, -each.llr, scored.rows))[first]
    counts[rows], numbers[rows] = sizes, best - first + 1

    def mean(llr: Array) -> Array:
        return np.asarray(np.logaddexp.reduceat(llr, first) - np.log(sizes))

    def placed(values: Array, pooled: Array) -> Array:
        values = values.copy()
        values[rows] = pooled
        return values

    pooled = fusion.apply(scored.by_voice.take(best), decision, llr=mean(each.llr))
    unbounded = np.where((pooled.llr == 0) & (pooled.reasons != ""), 0, mean(each.unbounded))
    shares = None
    if whole.contributions is not None and each.contributions is not None:
        shares = placed(whole.contributions, each.contributions[best])
    return TrialResults(
        attrs.evolve(whole.trials, scores=placed(whole.trials.scores, pooled.trials.scores)),
        placed(whole.llr, pooled.llr),
        placed(whole.unbounded, unbounded),
        placed(whole.decisions, pooled.decisions),
        placed(whole.reasons, pooled.reasons),
        placed(whole.routes, pooled.routes),
        shares,
        VoiceResults(counts, numbers, scored.voices, scored.rows, each),
    )
