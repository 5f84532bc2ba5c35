"""The answer to one trial, with what it rests on."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from fusionkit.core.component import Table
from fusionkit.core.trials import Side
from fusionkit.core.waveform import Span
from fusionkit.recognition.results import TrialResults
from fusionkit.recognition.voices import turns_text

# The log₁₀ ratio at which each word starts.
_STRENGTHS = {"weak": 0, "moderate": 1, "moderately strong": 2, "strong": 3, "very strong": 4}


@attrs.frozen
class VoiceEvidence:
    """One voice of the questioned audio, with its own LLR and any `reason` against deciding on it.

    `turns` are pairs of seconds in the file's own time.
    """

    number: int
    llr: float
    reason: str
    seconds: float
    turns: Sequence[Span]


@attrs.frozen(kw_only=True)
class Comparison:
    """The answer to one trial: a natural-log likelihood ratio, a decision, and what they rest on.

    `reason` says why there is no decision, and `notes` what else the user should know.
    `contributions` sum to `llr`: one for each classifier, the rest as `offset and calibration`.
    `interval` is roughly where 95% of LLRs would lie had other speakers calibrated the model. It is
    None for a refused trial, and for a model that holds no such estimate.

    `voice_count` is None for a model without diarisation. If the questioned audio holds several
    `voices`, the ratio is the mean of theirs. `best_voice` is then the number of the one that is
    most like the known speaker, and the scores and the questioned quality are that voice's.
    """

    llr: float
    decision: str
    reason: str
    route: int
    scores: Mapping[str, float | None]
    contributions: Mapping[str, float]
    quality: Mapping[str, Mapping[str, float | None]]
    notes: Sequence[str] = ()
    interval: tuple[float, float] | None = None
    voice_count: int | None = None
    best_voice: int | None = None
    voices: Sequence[VoiceEvidence] = ()

    @classmethod
    def of(cls, results: TrialResults, notes: Sequence[str] = ()) -> "Comparison":
        """The answer to the first trial of these results."""
        trials, llr = results.trials, float(results.llr[0])
        best, found = results.best_voice(0), results.voices
        lift = float(found.lift[0]) if found else 0.0
        tests, own_llr, voices = trials.tests, llr - lift, list[VoiceEvidence]()
        if best and found and (each := found.answers):
            voices = [
                VoiceEvidence(v.number, float(each.llr[row]), each.reasons[row], v.seconds, v.turns)
                for row, v in enumerate(found.found[int(tests.index[0])])
            ]
            tests = each.trials.tests.take(slice(best.number - 1, None))
            own_llr = voices[best.number - 1].llr
            notes = [*notes, _voices_note(voices, voices[best.number - 1])]
        shares: dict[str, float] = {}
        if results.contributions is not None and llr:
            for classifier, share in zip(
                trials.classifiers, results.contributions[0].tolist(), strict=True
            ):
                shares[classifier] = shares.get(classifier, 0.0) + share
            shares["offset and calibration"] = own_llr - sum(shares.values())
            if voices:
                shares[f"mean of {len(voices)} voices"] = llr - lift - own_llr
            if lift:
                shares["fainter speech"] = lift

        def attributes(side: Side) -> dict[str, float | None]:
            return {name: finite(values[side.index[0]]) for name, values in side.quality.items()}

        return cls(
            llr=llr,
            decision=results.decisions[0],
            reason=results.reasons[0],
            route=int(results.routes[0]),
            scores=dict(zip(trials.columns, map(finite, trials.scores[0]), strict=True)),
            contributions=shares,
            quality={"known": attributes(trials.models), "questioned": attributes(tests)},
            notes=notes,
            voice_count=int(found.counts[0]) if found else None,
            best_voice=best.number if best else None,
            voices=voices,
        )

    @property
    def log10_lr(self) -> float:
        """The same ratio as `llr`, as a base-10 logarithm."""
        return self.llr / math.log(10)

    @property
    def statement(self) -> str:
        """The strength of the evidence, in words."""
        if not self.llr and self.reason:
            return "The system has no basis for a figure."
        ratio = math.exp(min(abs(self.llr), 700))
        if ratio < 2:
            return "The evidence supports neither proposition over the other."
        strength = [word for word, start in _STRENGTHS.items() if abs(self.log10_lr) >= start][-1]
        sides = ["the same speaker", "different speakers"][:: 1 if self.llr > 0 else -1]
        return (
            f"The evidence is about {float(f'{ratio:.2g}'):,g} times as likely with {sides[0]} as "
            f"with {sides[1]}: {strength} support for {sides[0]}."
        )

    def as_json(self) -> dict[str, Any]:
        """The fields as plain values, as `--json` prints them."""
        return {"llr": self.llr, "log10_lr": self.log10_lr} | attrs.asdict(self)

    def tables(self) -> list[Table]:
        """The voices, contributions, scores and quality, as the terminal shows them."""
        known, questioned = self.quality.values()
        rows = [[name, value, questioned[name]] for name, value in known.items()]
        scores = [[name, "no evidence" if s is None else s] for name, s in self.scores.items()]
        voices = [[v.number, v.llr, v.seconds, turns_text(v.turns)] for v in self.voices]
        tables = [
            Table("Voices in the questioned audio", ("voice", "LLR", "seconds", "turns"), voices),
            Table(
                "Contributions to the LLR", ("part", "natural log"), [*self.contributions.items()]
            ),
            Table("Raw scores", ("classifier", "score"), scores),
            Table("Quality", ("attribute", "known", "questioned"), rows),
        ]
        return [table for table in tables if table.rows]


def _voices_note(voices: Sequence[VoiceEvidence], best: VoiceEvidence) -> str:
    which = f"voice {best.number}, at {turns_text(best.turns)}"
    verdict = f"The most alike is {which}"
    if not best.llr and best.reason:
        verdict = f"There is no figure for {which}"
    return (
        f"The questioned audio holds {len(voices)} voices, so the ratio is for the known speaker "
        f"being any one of them. {verdict}."
    )


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
