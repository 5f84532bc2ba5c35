"""The answer to "which of these speakers is it?"."""

import math
from collections.abc import Sequence
from typing import Literal

import attrs
import numpy as np

from fusionkit.core.errors import examples
from fusionkit.core.systems.system import Decision
from fusionkit.recognition.results import TrialResults
from fusionkit.recognition.voice_pooling import FAINT_MATCH

Outcome = Literal["identified", "none", "undecided"]
# Evidence closer than this, in natural-log units, does not tell two answers apart.
_MARGIN = 1.0
# However many are enrolled, a speaker with evidence of 20 to 1 in favour is not ruled out.
_LIKELY = math.log(20)


@attrs.frozen
class Candidate:
    """An enrolled speaker's trial with the recording.

    `probability` allows for the others, and for its being none of them. `unbounded_llr` is the LLR
    before the model's bounds: it ranks those that tie there, and is no strength of evidence.
    `same_audio` marks a speaker who was enrolled from this very recording.
    """

    name: str
    llr: float
    probability: float
    decision: str
    reason: str
    unbounded_llr: float
    same_audio: bool = False

    @property
    def refused(self) -> bool:
        """Whether a guard voided the trial, so that its LLR of 0 says nothing."""
        return self.decision in ("unusable", "atypical") and not self.unbounded_llr

    @property
    def rank_key(self) -> tuple[bool, float, str]:
        """The best match sorts first, and refused trials last."""
        return self.refused, -self.unbounded_llr, self.name


def candidates_of(results: TrialResults, same_audio: Sequence[bool] = ()) -> list[Candidate]:
    """A candidate for each trial, in order. Their probabilities are not known yet."""
    columns = (
        results.trials.models.ids,
        results.llr.tolist(),
        [math.nan] * len(results.llr),
        results.decisions,
        results.reasons,
        results.unbounded.tolist(),
        same_audio or [False] * len(results.llr),
    )
    return [Candidate(*row) for row in zip(*columns, strict=True)]


@attrs.frozen
class Identification:
    """Who a recording's speaker is, among `enrolled` speakers.

    `outcome` is `identified`, `none` (of these) or `undecided`. Only the first has a `speaker`, and
    the other two have a `reason`. `candidates` are ranked by unbounded LLR.
    """

    speaker: str | None
    reason: str
    probability_of_none: float
    candidates: Sequence[Candidate]
    outcome: Outcome
    enrolled: int
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, results: TrialResults, decision: Decision) -> "Identification":
        """From one recording's trials with all of the speakers."""
        return cls.among(candidates_of(results), decision)

    @classmethod
    def among(
        cls,
        candidates: Sequence[Candidate],
        decision: Decision,
        rest: Sequence[tuple[float, int]] = (),
    ) -> "Identification":
        """`rest` stands for speakers who are not candidates: pairs of an LLR and how many."""
        ranked = sorted(candidates, key=lambda candidate: candidate.rank_key)
        enrolled = len(ranked) + sum(count for _, count in rest)
        llrs = [c.llr for c in ranked] + [llr + math.log(count) for llr, count in rest]
        shares = np.array(llrs) - math.log(enrolled)
        # The LLR for "any of them" against "none of them".
        pooled = float(np.logaddexp.reduce(shares))
        prior = math.log(decision.prior / (1 - decision.prior))
        total = float(np.logaddexp(0, pooled + prior))
        probabilities = np.exp(shares[: len(ranked)] + prior - total).tolist()
        ranked = [
            Candidate(c.name, c.llr, p, c.decision, c.reason, c.unbounded_llr, c.same_audio)
            for c, p in zip(ranked, probabilities, strict=True)
        ]
        outcome, reason = _outcome(ranked, enrolled, pooled, decision.threshold)
        speaker = ranked[0].name if outcome == "identified" else None
        same = [candidate.name for candidate in ranked if candidate.same_audio]
        notes = [f"This is the same audio as was enrolled for {examples(same)}."] if same else []
        return cls(speaker, reason, math.exp(-total), ranked, outcome, enrolled, notes)


def _outcome(
    ranked: Sequence[Candidate], enrolled: int, pooled: float, threshold: float
) -> tuple[Outcome, str]:
    best, needed = ranked[0], threshold + math.log(enrolled)
    if best.decision in ("unusable", "atypical"):
        return "undecided", best.reason
    if best.reason == FAINT_MATCH:
        return "undecided", f"{FAINT_MATCH} {best.name}"
    if best.llr >= needed and not best.reason:
        close = best.unbounded_llr - _MARGIN
        rivals = [c.name for c in ranked if c.llr >= needed and c.unbounded_llr > close]
        if len(rivals) > 1:
            return "undecided", f"it fits {examples(rivals)} about equally well"
        return "identified", ""
    wanted = f"{enrolled:,} enrolled call for {needed:.2f}"
    if best.llr < min(best.unbounded_llr, needed) and best.llr >= 0:
        return (
            "undecided",
            f"{best.name} reaches this model's highest LLR, {best.llr:.2f}, and {wanted}",
        )
    if refused := [candidate for candidate in ranked if candidate.refused]:
        names = examples(candidate.name for candidate in refused)
        return "undecided", f"it could not be compared with {names}: {refused[0].reason}"
    shortfall = f"the best LLR is {best.llr:.2f}, and {wanted}"
    unlikely = pooled < threshold - _MARGIN and best.llr < threshold + _LIKELY
    excluded = unlikely or all(candidate.decision == "nontarget" for candidate in ranked)
    if excluded and not any(candidate.same_audio for candidate in ranked):
        return "none", shortfall
    return "undecided", best.reason or f"{shortfall}, but they cannot all be ruled out"
