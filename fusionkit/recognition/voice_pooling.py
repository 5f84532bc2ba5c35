"""One answer from a test's voices: is the known speaker one of them?"""

import attrs
import numpy as np

from fusionkit.core.state import Array
from fusionkit.core.systems.system import Decision
from fusionkit.recognition.fusion import Fusion
from fusionkit.recognition.results import TrialResults, VoiceResults
from fusionkit.recognition.trial_scoring import Scored, ScoredParts

FAINT_MATCH = "much fainter speech, which may be echo or background, resembles the speaker"
# The odds that the speaker in question is the faint one, and not one of the clear voices.
_FAINT_ODDS = 0.02
_DECISION_MARGIN = 1.0


def answer(
    fusion: Fusion, scored: Scored, decision: Decision | None = None, *, explain: bool = False
) -> TrialResults:
    """The answers to scored trials. A test with several voices gets the mean of their LRs."""
    results = fusion.apply(scored.trials, decision, explain=explain)
    if not fusion.system.diarisation:
        return results
    counts, numbers = np.ones((2, len(results.llr)), np.int32)
    voices = VoiceResults(counts, numbers, {}, np.empty(0, int), None, np.zeros(len(counts)))
    results = attrs.evolve(results, voices=voices)
    if scored.voices:
        results = _pooled(fusion, results, scored.voices, decision, explain)
    if scored.faint:
        results = _allowing_for(fusion, results, scored.faint, decision or fusion.system.decision)
    return results


def _refused(results: TrialResults) -> Array:
    return np.asarray((results.llr == 0) & (results.reasons != ""))


def _pooled(
    fusion: Fusion,
    whole: TrialResults,
    parts: ScoredParts,
    decision: Decision | None,
    explain: bool,
) -> TrialResults:
    """A voice that is refused counts with an LR of 1, since it may be the speaker's. If no other is
    more like the speaker, the trial is refused for the same reason."""
    assert whole.voices
    each = fusion.apply(parts.trials, decision, explain=explain)
    rows, first, sizes = np.unique(parts.rows, return_index=True, return_counts=True)
    best = np.lexsort((-each.unbounded, -each.llr, parts.rows))[first]

    def mean(llr: Array) -> Array:
        return np.asarray(np.logaddexp.reduceat(llr, first) - np.log(sizes))

    def placed(values: Array, pooled: Array) -> Array:
        values = values.copy()
        values[rows] = pooled
        return values

    pooled = fusion.apply(parts.trials.take(best), decision, llr=mean(each.llr))
    unbounded = np.where(_refused(pooled), 0, mean(each.unbounded))
    counts, numbers = (
        placed(whole.voices.counts, sizes),
        placed(whole.voices.best, best - first + 1),
    )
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
        VoiceResults(counts, numbers, parts.by_test, parts.rows, each, whole.voices.lift),
    )


def _allowing_for(
    fusion: Fusion, results: TrialResults, faint: ScoredParts, decision: Decision
) -> TrialResults:
    """Faint speech that resembles the speaker keeps them from being cleared, up to an LR of 1.

    It never supports a match, since a call's side holds the other party's echo.
    """
    assert results.voices
    own, evidence = fusion.apply(faint.trials), np.full((2, len(results.llr)), -np.inf)
    evidence[:, faint.rows] = np.where(_refused(own), -np.inf, [own.llr, own.unbounded])
    evidence += np.log(_FAINT_ODDS)
    llr = np.maximum(results.llr, np.minimum(evidence[0], 0))
    lifted = llr > results.llr
    doubtful = lifted & (llr > decision.threshold - _DECISION_MARGIN)
    doubtful &= results.decisions != "target"
    return attrs.evolve(
        results,
        llr=llr,
        unbounded=np.where(lifted, evidence[1], results.unbounded),
        decisions=np.where(doubtful, "inconclusive", results.decisions),
        reasons=np.where(doubtful, FAINT_MATCH, results.reasons),
        voices=attrs.evolve(results.voices, lift=llr - results.llr),
    )
