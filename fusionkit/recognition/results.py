"""The answers to a list of trials."""

from collections import Counter
from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from fusionkit.core.state import Array
from fusionkit.core.trials import Trials
from fusionkit.recognition.voices import Voice

DECISIONS = ("target", "nontarget", "inconclusive", "atypical", "unusable")


@attrs.frozen(eq=False)
class VoiceResults:
    """What diarisation adds to the answers.

    For each trial, `counts` says how many voices its test has, and `best` the number of the one
    that is most like the speaker. `found` holds the voices of each test with several, by its row in
    `trials.tests`. `answers` has a row for each such voice in each trial, and `rows` that trial's.
    `lift` is how much faint speech has raised each trial's LLR.
    """

    counts: Array
    best: Array
    found: Mapping[int, Sequence[Voice]]
    rows: Array
    answers: "TrialResults | None"
    lift: Array


@attrs.frozen(eq=False)
class TrialResults:
    """An LLR, a decision and any reason for withholding one, for each trial.

    `unbounded` is the LLR before its bounds, for ranking. `contributions` is trials × columns.
    `voices` is there if the model has diarisation. Where a test has several, the LR is the mean of
    theirs, and the scores, route and contributions are those of the best one.
    """

    trials: Trials
    llr: Array
    unbounded: Array
    decisions: Array
    reasons: Array
    routes: Array
    contributions: Array | None = None
    voices: VoiceResults | None = None

    def best_voice(self, trial: int) -> Voice | None:
        """The voice that is most like this trial's speaker, if its test has several."""
        if not self.voices or self.voices.counts[trial] < 2:
            return None
        voices = self.voices.found[int(self.trials.tests.index[trial])]
        return voices[int(self.voices.best[trial]) - 1]

    def matched_spans(self) -> Array:
        """For each trial that favours one of several voices, its turns as `spans=` takes them."""
        spans = np.full(len(self.llr), "", object)
        for trial in np.flatnonzero(self.llr > 0).tolist():
            if voice := self.best_voice(trial):
                spans[trial] = voice.spans
        return spans

    @property
    def decision_codes(self) -> Array:
        """1 for `target`, −1 for `nontarget`, and 0 where there is no decision."""
        codes = (self.decisions == "target") * 1 - (self.decisions == "nontarget")
        return np.asarray(codes, np.int8)

    def counts(self) -> dict[str, int]:
        """How many trials got each decision."""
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
