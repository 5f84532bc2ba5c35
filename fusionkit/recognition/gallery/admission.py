"""Which recordings may join a speaker's enrolment, and the form in which they are kept."""

import logging
import math
from collections.abc import Container, Mapping, Sequence

import attrs
import numpy as np

from fusionkit.core.errors import raise_all
from fusionkit.core.recording import Recording
from fusionkit.core.state import State
from fusionkit.formats.audio.sources import recording_of
from fusionkit.recognition.enrolling import Choice, Enroller
from fusionkit.recognition.gallery.database import EnrolledRecording, recording_id
from fusionkit.recognition.identification import candidates_of
from fusionkit.recognition.pipeline import Enrolment, Measurement, Pipeline
from fusionkit.recognition.recognizer import Recognizer

# Evidence of 20 to 1 for different speakers.
OTHER_VOICE_LLR = -math.log(20)
log = logging.getLogger(__name__)


def admitted(
    recognizer: Recognizer,
    name: str,
    recordings: Sequence[Recording],
    earlier: Sequence[Enrolment],
    known: Container[str],
    any_voice: bool,
) -> list[tuple[EnrolledRecording, State]]:
    """Each recording's entry and content. Raises FusionkitError, with every reason, if any of them
    may not join. `earlier` holds the speaker's enrolment, if any, and `known` its recordings' ids.
    """
    measured = [decoded(recognizer, recording) for recording in recordings]
    raise_all(
        _unusable(r, m.problem) for r, m in zip(recordings, measured, strict=True) if m.problem
    )
    added, others, problems = [], list(earlier), []
    for recording, found, (content, choice) in zip(
        recordings, measured, _speakers_parts(recognizer, recordings, earlier), strict=True
    ):
        notes = [*found.notes, choice.note] if choice.note else [*found.notes]
        entry = EnrolledRecording(recording_id(content), recording.id, found.checksum, notes)
        added.append((entry, content))
        if choice.problem:
            problems.append(f"{choice.problem}. Nothing was enrolled.")
        elif entry.id in known:
            continue
        elif (screened := screen(recognizer, restored(content, recording.id), others)).problem:
            problems.append(_unusable(recording, screened.problem))
        elif screened.llr < OTHER_VOICE_LLR and not any_voice:
            problems.append(
                f"{recording.id} is clearly another voice than the other recordings of {name} "
                f"(LLR {screened.llr:.1f}). Nothing was enrolled. If it is the same person, add "
                "--force."
            )
        else:
            others.append(screened.enrolment)
    raise_all(problems)
    for entry, _ in added:
        for note in entry.notes:
            log.warning("%s.", note if note.startswith(entry.source) else f"{entry.source}: {note}")
    return added


def _speakers_parts(
    recognizer: Recognizer, recordings: Sequence[Recording], earlier: Sequence[Enrolment]
) -> list[tuple[State, Choice]]:
    """What to store of each recording: where it holds several voices, the speaker's alone."""
    contents, pipeline = [stored(recording) for recording in recordings], recognizer.pipeline
    # The stored audio is asked first, since its features are needed anyway. The choice is made on
    # the files, so that messages give their times.
    if not any(pipeline.several_voices(restored(content, "")) for content in contents):
        return list(zip(contents, map(Choice, recordings), strict=True))
    choices = Enroller(pipeline, recognizer.model.fusion).choose(recordings, *earlier)
    return [(stored(choice.recording), choice) for choice in choices]


def _unusable(recording: Recording, problem: str) -> str:
    return f"{recording.id} is unusable: {problem}. Nothing was enrolled."


def decoded(recognizer: Recognizer, recording: Recording) -> Measurement:
    """What decoding alone shows of the recording."""
    return Pipeline(recognizer.pipeline.store).measure(recording)


@attrs.frozen(eq=False)
class Screening:
    """A recording enrolled by itself. `problem` says why the model's guards refuse it, and `llr` is
    its best unbounded LLR with the speaker's other recordings, or infinite without any."""

    enrolment: Enrolment
    problem: str
    llr: float = math.inf


def screen(recognizer: Recognizer, recording: Recording, others: list[Enrolment]) -> Screening:
    """The guards judge trials, so the recording is tried against its own enrolment."""
    own = recognizer.enroll(recording)
    if own.problem or not any(model.get() for model in own.models.values()):
        return Screening(own, own.problem or "it holds no speech")
    speakers = {str(number): speaker for number, speaker in enumerate([own, *others])}
    # The speaker's echo must not get another person's side of a call enrolled.
    itself, *rest = candidates_of(recognizer.against(speakers, recording, faint=False))
    llr = max((other.unbounded_llr for other in rest if not other.refused), default=math.inf)
    return Screening(own, _without_role(itself.reason) if itself.refused else "", llr)


def _without_role(reason: str) -> str:
    for role in ("the test", "the enrolment"):
        reason = reason.removeprefix(f"{role} is unusable: ").replace(role, "it")
    return reason


def stored(recording: Recording) -> State:
    """All that a later model could need: samples at the file's own rate, words and vectors."""
    content: dict[str, object] = {"words": np.array(recording.words or (), str)}
    if recording.audio:
        content["samples"], content["rate"] = recording.waveform(None)
    if recording.vectors:
        content["vector_names"] = list(recording.vectors)
        content["vectors"] = {str(n): vector for n, vector in enumerate(recording.vectors.values())}
    return content


def restored(content: State, id: str) -> Recording:
    recording = Recording(id)
    if "samples" in content:
        recording = recording_of((content["samples"], int(content["rate"])))
    names = map(str, content.get("vector_names", ()))
    vectors: Mapping[str, State] = content.get("vectors", {})
    return attrs.evolve(
        recording,
        id=id,
        words=tuple(content["words"].tolist()) or None,
        vectors=dict(zip(names, map(np.asarray, vectors.values()), strict=True)),
    )
