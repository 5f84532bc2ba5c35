"""What a case report says of each recording."""

from collections.abc import Sequence

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array
from fusionkit.core.waveform import FRAME_RATE, Sound, Span, file_times, frame_powers
from fusionkit.formats.audio.selection import WHOLE
from fusionkit.formats.audio.sources import ArrayAudio, EncodedAudio
from fusionkit.recognition.enrolling import Enroller
from fusionkit.recognition.gallery.database import EnrolledRecording
from fusionkit.recognition.pipeline import Pipeline
from fusionkit.recognition.recognizer import Recognizer

_STEPS, _DRAWING_RATE = 600, 2000
_LONGEST_CHECKED_SECONDS = 1800


@attrs.frozen(eq=False)
class Exhibit:
    """A recording of a case. `spans` were used, and `levels` draws its `seconds` of file time.

    `in_model` is whether the model learned from it.
    """

    name: str
    source: str
    problem: str
    in_model: bool
    spans: Sequence[Span] = ()
    seconds: float = 0.0
    levels: Array | None = None


def exhibit_of(recognizer: Recognizer, recording: Recording, problem: str = "") -> Exhibit:
    """`problem` says why it was left out, where reading it does not show that."""
    store, origin = recognizer.pipeline.store, recognizer.model.origin
    measured = Pipeline(store).measure(recording)
    in_model = bool(measured.checksum) and origin.holds(measured.checksum)
    exhibit = Exhibit(recording.id, _source(recording), measured.problem or problem, in_model)
    if measured.problem or recording.audio is None:
        return exhibit
    used, whole = store.bind(recording).sound(), _whole(recording)
    try:
        drawn = whole.audio.read(_DRAWING_RATE) if whole and whole.audio else used
    except FusionkitError:
        # What lies outside the selection may be damaged, or past a limit.
        drawn, whole = used, None
    levels, seconds = _levels(drawn)
    if whole and origin.checksums and not in_model and seconds <= _LONGEST_CHECKED_SECONDS:
        in_model = origin.holds(Pipeline(store).measure(whole).checksum)
    spans = file_times(used, 0, len(used.samples) / used.rate) if not problem else ()
    return attrs.evolve(exhibit, in_model=in_model, spans=spans, seconds=seconds, levels=levels)


def known_exhibits(
    recognizer: Recognizer, recordings: Sequence[Recording], problems: Sequence[str]
) -> list[Exhibit]:
    """Of a recording with several voices, only the enrolled one's turns count as used."""
    used = [r for r, problem in zip(recordings, problems, strict=True) if not problem]
    choices = Enroller(recognizer.pipeline, recognizer.model.fusion).choose(used)
    chosen = {choice.recording.key for choice in choices}
    exhibits = []
    for recording, problem in zip(recordings, problems, strict=True):
        exhibit = exhibit_of(recognizer, recording, problem)
        if exhibit.spans and (voices := recognizer.pipeline.several_voices(recording)):
            turns = next((v.turns for v in voices if v.of(recording).key in chosen), ())
            unclear = "" if turns else "it is not clear which of its voices is the speaker's"
            exhibit = attrs.evolve(exhibit, spans=turns, problem=unclear)
        exhibits.append(exhibit)
    return exhibits


def enrolled_exhibits(
    recognizer: Recognizer, name: str, enrolled: Sequence[tuple[EnrolledRecording, Recording]]
) -> list[Exhibit]:
    """A speakers folder keeps only what was selected, so that is drawn in its own time."""
    entries, recordings = zip(*enrolled, strict=True)
    exhibits = known_exhibits(recognizer, recordings, [entry.problem for entry in entries])
    return [
        attrs.evolve(
            exhibit,
            source=f"Enrolled as {name}, with the id {entry.id}. Times are the stored copy's.",
            in_model=exhibit.in_model or recognizer.model.origin.holds(entry.checksum),
        )
        for exhibit, entry in zip(exhibits, entries, strict=True)
    ]


def _whole(recording: Recording) -> Recording | None:
    """The file that it is a part of."""
    audio = recording.audio
    if not isinstance(audio, EncodedAudio | ArrayAudio) or audio.selection.spans == WHOLE:
        return None
    selection = attrs.evolve(audio.selection, spans=WHOLE)
    return Recording(recording.id, attrs.evolve(audio, selection=selection))


def _levels(sound: Sound) -> tuple[Array, float]:
    """The highest level in each step of the file's time, and where the last step ends."""
    powers = np.nan_to_num(frame_powers(sound.samples, sound.rate), posinf=0)
    spans = np.array(file_times(sound, 0, len(sound.samples) / sound.rate))
    joins = np.r_[0, np.cumsum(spans[:, 1] - spans[:, 0])]
    times = np.linspace(0, joins[-1], len(powers), endpoint=False) + 0.5 / FRAME_RATE
    times += (spans[:, 0] - joins[:-1])[np.searchsorted(joins[1:-1], times)]
    levels, seconds = np.zeros(min(_STEPS, len(powers))), float(spans[-1, 1])
    steps = np.minimum(times / seconds * len(levels), len(levels) - 1).astype(int)
    np.maximum.at(levels, steps, np.sqrt(powers))
    return levels, seconds


def _source(recording: Recording) -> str:
    if not isinstance(audio := recording.audio, EncodedAudio):
        return f"content {recording.key}"
    selection = str(attrs.evolve(audio.selection, spans=WHOLE))
    transcript = f"with a transcript of {len(recording.words)} words" if recording.words else ""
    return ", ".join(filter(None, (selection, transcript, f"SHA-256 {audio.source.checksum}")))
