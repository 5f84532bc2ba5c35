"""The voices in a recording, as the system's diarisation finds them."""

from collections.abc import Sequence

import attrs
import numpy as np

from fusionkit.core.errors import blame
from fusionkit.core.interfaces import Extractor
from fusionkit.core.recording import Recording
from fusionkit.core.state import Array, State
from fusionkit.core.waveform import FRAME_RATE, Span, file_spans
from fusionkit.formats.audio.selection import spans_text

TURNS_SHOWN = 8
_LEAST_FAINT_FRAMES, _MOST_FAINT_FRAMES = 200, 800


@attrs.frozen
class Voice:
    """One of a recording's voices. They are numbered from 1, in the order of their first turns.

    `turns` are pairs of seconds in the file's own time. `frames` holds the same turns on the
    waveform's 10 ms grid, as rows of the first frame and the one after the last.
    """

    number: int
    turns: tuple[Span, ...]
    frames: Array = attrs.field(eq=False, repr=False)

    @property
    def label(self) -> str:
        """Its name in an RTTM file."""
        return f"voice{self.number}"

    @property
    def seconds(self) -> float:
        """The length of all its turns."""
        return int(np.diff(self.frames).sum()) / FRAME_RATE

    @property
    def spans(self) -> str:
        """Its turns, as `spans=` takes them after a path."""
        return spans_text(self.turns)

    def of(self, recording: Recording) -> Recording:
        """This voice's turns as a recording of their own. A transcript is not divided."""
        frames = np.concatenate([np.arange(first, end) for first, end in self.frames])
        return recording.masked(frames).cropped(0, len(frames) / FRAME_RATE)


def turns_text(turns: Sequence[Span]) -> str:
    """The first of these turns, for a message."""
    more = len(turns) - TURNS_SHOWN
    return f"{spans_text(turns[:TURNS_SHOWN])} s" + (f" and {more} more" if more > 0 else "")


def find_voices(diariser: Extractor, recording: Recording, least: int = 1) -> list[Voice]:
    """The voices of a bound and usable recording; none if there are fewer than `least`."""
    if recording.audio is None:
        return []
    found = recording.features(diariser)
    with blame(diariser.name, f"finding the voices of {recording.id}"):
        time, labels = found.get("time", np.empty(0)), found.get("voice", np.empty(0))
        if time.shape != labels.shape:
            raise ValueError("`time` and `voice` need one value for each frame of speech")
        turns = [_runs(time[labels == label]) for label in np.unique(labels)]
    if len(turns) < max(least, 1):
        return []
    sound = recording.sound()
    return [
        Voice(number, file_spans(sound, frames / FRAME_RATE), frames)
        for number, frames in enumerate(sorted(turns, key=lambda frames: frames[0, 0]), 1)
    ]


def faint_turns(diariser: Extractor, recording: Recording) -> tuple[Span, ...]:
    """The times of speech that was left out as echo or background, if the diariser tells."""
    frames = recording.features(diariser).get("faint") if recording.audio else None
    if frames is None or not len(frames):
        return ()
    return file_spans(recording.sound(), _runs(frames) / FRAME_RATE)


def faint_voice(diariser: Extractor, recording: Recording) -> list[Voice]:
    """The longest of the faint turns as one voice, to a few seconds; none if they are too short."""
    frames = recording.features(diariser).get("faint") if recording.audio else None
    if frames is None or len(frames) < _LEAST_FAINT_FRAMES:
        return []
    runs = _runs(frames)
    longest = [np.arange(*run) for run in runs[np.argsort(runs[:, 0] - runs[:, 1], kind="stable")]]
    runs = _runs(np.concatenate(longest)[:_MOST_FAINT_FRAMES])
    return [Voice(1, file_spans(recording.sound(), runs / FRAME_RATE), runs)]


def voices_state(voices: Sequence[Voice]) -> State:
    return {str(v.number): {"turns": np.array(v.turns), "frames": v.frames} for v in voices}


def voices_from(state: State) -> list[Voice]:
    stored = ((number, state[str(number)]) for number in range(1, len(state) + 1))
    return [Voice(n, tuple(map(tuple, own["turns"].tolist())), own["frames"]) for n, own in stored]


def _runs(time: Array) -> Array:
    time = np.unique(time).astype(np.int64)
    ends = np.flatnonzero(np.diff(time) > 1)
    return np.asarray(np.c_[time[np.r_[0, ends + 1]], time[np.r_[ends, -1]] + 1])
