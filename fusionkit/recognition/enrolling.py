"""Which voice to enrol, where a speaker's recordings hold several."""

import math
from collections.abc import Sequence

import attrs
import numpy as np

from fusionkit.core.recording import Recording
from fusionkit.core.state import Array
from fusionkit.formats.audio.selection import spans_text
from fusionkit.recognition.fusion import Fusion
from fusionkit.recognition.pipeline import Enrolment, Pipeline
from fusionkit.recognition.trial_scoring import score_speakers
from fusionkit.recognition.voices import TURNS_SHOWN, Voice, turns_text
from fusionkit.runtime.engine import Engine

DOMINANT_SHARE = 0.8
# How much a voice's LLR must exceed the logarithm of the number of voices that it was picked from.
SHARED_LLR = math.log(10)


@attrs.frozen(eq=False)
class Choice:
    """The speaker's part of one recording. `note` says which it is, or `problem` why none is."""

    recording: Recording
    note: str = ""
    problem: str = ""


@attrs.frozen(eq=False)
class Enroller:
    """Enrols one voice of each recording: that which the others share, or the dominant one."""

    pipeline: Pipeline
    fusion: Fusion

    @property
    def key(self) -> str:
        return self.fusion.id

    def __call__(self, recordings: Sequence[Recording]) -> Enrolment:
        whole, choices = self.pipeline.enroll(recordings), self.choose(recordings)
        if problem := next((choice.problem for choice in choices if choice.problem), ""):
            nothing = dict.fromkeys(whole.models, self.pipeline.store.share({}))
            return attrs.evolve(whole, models=nothing, problem=problem)
        if not (notes := [choice.note for choice in choices if choice.note]):
            return whole
        chosen = self.pipeline.enroll([choice.recording for choice in choices])
        return attrs.evolve(chosen, checksums=whole.checksums, notes=[*whole.notes, *notes])

    def choose(
        self, recordings: Sequence[Recording], known: Enrolment | None = None
    ) -> list[Choice]:
        """For each recording, the part to enrol. `known` is the speaker as enrolled so far."""
        voices = {r.key: self.pipeline.several_voices(r) for r in recordings}
        ordered = sorted({r.key: r for r in recordings}.values(), key=lambda r: r.key)
        if not (mixed := [(r, voices[r.key]) for r in ordered if voices[r.key]]):
            return [Choice(recording) for recording in recordings]
        plain = [r for r in ordered if not voices[r.key] and not self.pipeline.measure(r).problem]
        found: Sequence[tuple[Voice | None, bool]]
        if known := known or (self.pipeline.enroll(plain) if plain else None):
            found = [self._likest(known, *item) for item in mixed]
        else:
            found = self._common_voice(mixed)
        choices = {
            r.key: _choice(r, own, *pick) for (r, own), pick in zip(mixed, found, strict=True)
        }
        return [choices.get(recording.key) or Choice(recording) for recording in recordings]

    def _likest(
        self, speaker: Enrolment, recording: Recording, voices: Sequence[Voice]
    ) -> tuple[Voice, bool]:
        """The voice that is most like the speaker's, and whether it clearly is theirs."""
        engine, plain = Engine(self.pipeline.store), attrs.evolve(self.pipeline, diariser=None)
        trials = (score_speakers(engine, plain, {"": speaker}, v.of(recording)) for v in voices)
        llr: Array = np.concatenate([self.fusion.apply(own.trials).unbounded for own in trials])
        return voices[int(llr.argmax())], bool(llr.max() >= SHARED_LLR + math.log(len(voices)))

    def _common_voice(
        self, mixed: Sequence[tuple[Recording, Sequence[Voice]]]
    ) -> list[tuple[Voice | None, bool]]:
        """With no recording of one voice to go by, each voice of the first is tried in turn."""
        (first, candidates), *rest = mixed
        tried = []
        for voice in candidates:
            speaker = self.pipeline.enroll([voice.of(first)])
            tried.append([(voice, bool(rest)), *(self._likest(speaker, *item) for item in rest)])
        shared = [picks for picks in tried if all(clear for _, clear in picks)]
        if len(shared) == 1:
            return list(shared[0])
        for picks in tried:
            if all(_dominates(v, own) for (v, _), (_, own) in zip(picks, mixed, strict=True)):
                return [(voice, False) for voice, _ in picks]
        return [(None, False)] * len(mixed)


def _dominates(voice: Voice, voices: Sequence[Voice]) -> bool:
    return voice.seconds >= DOMINANT_SHARE * sum(other.seconds for other in voices)


def _choice(
    recording: Recording, voices: Sequence[Voice], voice: Voice | None, shared: bool
) -> Choice:
    holds = f"{recording.id} holds {len(voices)} voices"
    if voice and (shared or _dominates(voice, voices)):
        why = "the other recordings share" if shared else "has most of the speech"
        used = f"voice {voice.number}, which {why}, is enrolled ({turns_text(voice.turns)})"
        return Choice(voice.of(recording), f"{holds}, and {used}")
    listed = "; ".join(
        f"voice {v.number}, {v.seconds:.0f} s in all, at {turns_text(v.turns)}" for v in voices
    )
    example = spans_text(voices[0].turns[:TURNS_SHOWN])
    return Choice(
        recording,
        problem=f"{holds}, and it is not clear which is the speaker's ({listed}). To pick one, "
        f'put its times after the path, as in "FILE spans={example}", or run `fusionkit diarize` '
        f'and give "FILE turns=turns.rttm label={voices[0].label}". If they are all one person, '
        "add `--set diarisation.use=none`",
    )
