"""A part of a recording, and the words after a path that name one."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import attrs

from fusionkit.core.errors import FusionkitError, suggest
from fusionkit.core.waveform import Span
from fusionkit.formats.turns.choosing import TurnFile

WORDS = ("channel", "track", "spans", "turns", "label", "tier", "file")
WHOLE = ((0.0, math.inf),)
_WORD_START = re.compile(r"(?<![\s,;])[\s,;]+(?=[A-Za-z]+=)")
_WORD = re.compile(r"""([A-Za-z]+)=("[^"]*"|'[^']*'|.*?)(?:[\s,;]+(?=[A-Za-z]+=)|\s*$)""")
_TIME = r"(?:\d+:){0,2}(?:\d+\.?\d*|\.\d+)"
_SPAN = re.compile(rf"\s*({_TIME})\s*[-–]\s*({_TIME})?\s*")


@attrs.frozen
class Selection:
    """A track and a channel, counted from 1, and spans of the file's own time, in order."""

    channel: int | None = None
    spans: tuple[Span, ...] = WHOLE
    track: int | None = None

    @property
    def key(self) -> tuple[object, ...]:
        """What a digest holds of it. Random draws in training follow the digest."""
        times = [None if time == math.inf else time for span in self.spans for time in span]
        return (self.channel, *times, *([f"track {self.track}"] if self.track else []))

    @property
    def seconds(self) -> float:
        return sum(end - start for start, end in self.spans)

    def within(self, start: float, end: float) -> "Selection":
        """The part of it between these times."""
        spans = [(max(start, first), min(end, last)) for first, last in self.spans]
        return attrs.evolve(self, spans=tuple(span for span in spans if span[0] < span[1]))

    def __str__(self) -> str:
        """The words that name it; none for a whole file."""
        spans = spans_text(self.spans) if self.spans != WHOLE else None
        words = {"track": self.track, "channel": self.channel, "spans": spans}
        return " ".join(f"{word}={value}" for word, value in words.items() if value)


def spans_text(spans: Iterable[Span]) -> str:
    """Spans as `spans=` takes them, to the millisecond."""
    return ",".join(
        "-".join("" if time == math.inf else f"{round(time, 3):.10g}" for time in span)
        for span in spans
    )


def channel_number(channel: int | str | None) -> int | None:
    """From a number that counts from 1, or from `a`, `b`, `left` or `right`."""
    if channel is None:
        return None
    text = str(channel).strip().lower()
    number = {"a": 1, "b": 2, "left": 1, "right": 2}.get(text) or (text.isdecimal() and int(text))
    if not number:
        raise FusionkitError(f"'{channel}' is not a channel. Use 1, 2, ... or a, b, left, right.")
    return number


def split_name(name: str, locate: Callable[[str], Path] = Path) -> tuple[Path, dict[str, str]]:
    """The path and the words in `call.wav channel=2`. The longest name of an existing file wins."""
    gaps = [(gap.start(), gap.end()) for gap in _WORD_START.finditer(name)]
    for end, rest in reversed([*gaps, (len(name), len(name))]):
        for text in dict.fromkeys([name[:end], name[:end].strip("\"'")]):
            if os.path.isfile(path := locate(text)):
                return path, _words(name[rest:])
    return Path(name[: gaps[0][0]] if gaps else name), {}


def _words(text: str) -> dict[str, str]:
    words: dict[str, str] = {}
    for word, value in _WORD.findall(text):
        if (word := word.lower()) not in WORDS:
            raise FusionkitError(f"'{word}=' cannot follow a path. {suggest(word, WORDS)}")
        if word in words:
            raise FusionkitError(f"'{word}=' is given twice in '{text}'.")
        words[word] = value[1:-1] if re.fullmatch(r"""(["']).*\1""", value) else value
    return words


def selection_of(
    words: Mapping[str, str],
    names: Sequence[str] = (),
    turn_file: Callable[[str], TurnFile] = lambda name: TurnFile.at(Path(name).expanduser()),
) -> Selection:
    """What the words select. `names` are those that an RTTM file may have for the recording."""
    channel, track = channel_number(words.get("channel")), words.get("track")
    if track is not None and not (track.isdecimal() and int(track)):
        raise FusionkitError(f"'{track}' is not a track. Use 1, 2, ...")
    spans = _merged(map(_span, words["spans"].split(","))) if "spans" in words else WHOLE
    if "turns" in words:
        turns = turn_file(words["turns"]).chosen(
            words.get("label"),
            tier=words.get("tier"),
            files=[words["file"]] if "file" in words else names,
            channel=channel,
        )
        spoken = Selection(spans=_merged((turn.start, turn.end) for turn in turns))
        if not (spans := tuple(part for span in spans for part in spoken.within(*span).spans)):
            raise FusionkitError(f"No turn of {words['turns']} is in what was selected.")
    elif stray := words.keys() & {"label", "tier", "file"}:
        raise FusionkitError(f"'{min(stray)}=' needs the file of turns: add turns=FILE.")
    return Selection(channel, spans, int(track) if track else None)


def _span(text: str) -> Span:
    if found := _SPAN.fullmatch(text):
        start, end = _seconds(found[1]), _seconds(found[2]) if found[2] else math.inf
        if start < end:
            return start, end
    raise FusionkitError(
        f"'{text}' is not a span of time. Give a start and a later end, in seconds or as "
        "minutes:seconds, as in spans=1.5-9,1:20-1:31. `20-` runs to the end."
    )


def _seconds(time: str) -> float:
    return float(sum(float(part) * 60**n for n, part in enumerate(reversed(time.split(":")))))


def _merged(spans: Iterable[Span]) -> tuple[Span, ...]:
    """In order and without overlap, so that no speech counts twice."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((float(start), float(end)))
    return tuple(merged)
