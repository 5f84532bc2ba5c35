"""Where each recording's samples are, from `wav.scp` and `segments`."""

import math
import os
import re
import shlex
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import attrs

from fusionkit.core.errors import FusionkitError
from fusionkit.formats.audio.headers import is_mulaw_shorten
from fusionkit.formats.audio.selection import Selection, channel_number, selection_of, split_name
from fusionkit.formats.audio.sources import Command, EncodedAudio, File
from fusionkit.formats.kaldi.lists import Lists, find_file
from fusionkit.formats.text import Row, number_in
from fusionkit.formats.turns.choosing import TurnFile

_SPH2PIPE = re.compile(
    r"(?P<call>(?:\S*/)?sph2pipe(?P<options>(?:\s+-f\s*\w+|\s+-p|\s+-c\s*\d+)*))"
    r"\s+(?P<path>[^-|][^|]*?)\s*\|"
)


@attrs.frozen
class Listed:
    """A recording in a data folder: its id, that of its line in `wav.scp`, and its audio.

    `side` is the channel that the lists pick, even where a command has already split it off.
    It `shares_file` if its line in `wav.scp` stands for the other channels too.
    """

    id: str
    file: str
    audio: EncodedAudio | None = None
    side: int | None = None
    shares_file: bool = False

    def on_channel(self, channel: int) -> "Listed":
        assert self.audio
        part = attrs.evolve(self.audio.selection, channel=channel)
        audio = attrs.evolve(self.audio, selection=part)
        return attrs.evolve(self, audio=audio, side=channel, shares_file=True)


class _Line(NamedTuple):
    source: Path | str
    selection: Selection
    side: int | None


def listed_audio(lists: Lists) -> list[Listed]:
    files = _files(lists)
    if not (lists.folder / "segments").is_file():
        return list(files.values())

    def is_segment(row: Row) -> bool:
        has_times = len(row.cells) > 2 and None not in map(number_in, row.cells[1:3])
        return has_times or (bool(row.cells) and row.cells[0] in files)

    segments = []
    for row in lists.rows("segments", is_segment):
        try:
            segments.append(_segment(row, files))
        except FusionkitError as error:
            lists.problems.append(row.error(str(error)))
    return segments


def _segment(row: Row, files: dict[str, Listed]) -> Listed:
    start, end = [number_in(cell) for cell in [*row.cells, "", "", ""][1:3]]
    if start is None or end is None or not (0 <= start < (1e9 if end == -1 else end) < 2e9):
        raise FusionkitError("expected `segment file start end`, in seconds.")
    if not re.fullmatch(r"\d{0,2}|[abAB]", field := " ".join(row.cells[3:])):
        raise FusionkitError(f"'{field}' after the end is not a channel, counted from 0.")
    if row.cells[0] not in files:
        raise FusionkitError(f"'{row.cells[0]}' is not in wav.scp.")
    if not (item := attrs.evolve(files[row.cells[0]], id=row.key)).audio:
        return item
    if not (part := item.audio.selection.within(start, math.inf if end == -1 else end)).spans:
        raise FusionkitError("it lies outside what wav.scp selects.")
    item = attrs.evolve(item, audio=attrs.evolve(item.audio, selection=part))
    channel = int(field) + 1 if field.isdecimal() else channel_number(field or None)
    if channel and not item.side:
        return item.on_channel(channel)
    # For Kaldi, a side that wav.scp has picked is a file of its own, whose only channel is 0.
    if channel not in (None, item.side) and field != "0":
        raise FusionkitError(f"it names channel {field}, but wav.scp picks another.")
    return item


def _files(lists: Lists) -> dict[str, Listed]:
    lines: dict[str, _Line] = {}
    turn_file = cache(lambda name: TurnFile.at(find_file(name, lists.folder)))

    def names_audio(row: Row) -> bool:
        marked = re.search(r"\w\.\w|[/\\|=]", row.rest)
        return bool(marked) or os.path.isfile(find_file(row.rest, lists.folder))

    files = {}
    for row in lists.rows("wav.scp", names_audio):
        files[row.key] = Listed(row.key, row.key)
        try:
            lines[row.key] = _line(lists, row, turn_file)
        except FusionkitError as error:
            lists.problems.append(row.error(str(error)))
    distinct = list({line.source for line in lines.values()})
    with ThreadPoolExecutor() as pool:
        opened = dict(zip(distinct, pool.map(_opened, distinct), strict=True))
    return files | {
        id: Listed(id, id, EncodedAudio(opened[source], part, listed=True), side)
        for id, (source, part, side) in lines.items()
    }


def _line(lists: Lists, row: Row, turn_file: Callable[[str], TurnFile]) -> _Line:
    name, channel = row.rest, lists.reading.channel
    words = {} if channel is None else {"channel": str(channel)}
    if pipe := _SPH2PIPE.fullmatch(name):
        name = pipe["path"].strip("'\"")
    elif name.endswith("|"):
        if not lists.reading.allow_pipes:
            raise FusionkitError("this is a shell command. To run it, add --allow-pipes.")
        return _Line(name[:-1], selection_of(words), None)
    path, own = split_name(name, partial(find_file, folder=lists.folder))
    if not os.path.isfile(path):
        raise FusionkitError(f"there is no file '{path}' for '{row.key}'.")
    if pipe and (option := re.search(r"-c\s*(\d+)", pipe["options"])):
        own["channel"] = option[1]
    side = channel_number(own.get("channel"))
    if pipe and lists.reading.allow_pipes and _needs_sph2pipe(path):
        command = f"{pipe['call']} {shlex.quote(str(path))}"
        return _Line(command, Selection() if side else selection_of(words), side)
    return _Line(path, selection_of(words | own, [row.key, path.stem, path.name], turn_file), side)


def _needs_sph2pipe(path: Path) -> bool:
    with File.at(path, checksum="").open() as file:
        return is_mulaw_shorten(file)


def _opened(source: Path | str) -> File | Command:
    return File.at(source) if isinstance(source, Path) else Command.of(source)
