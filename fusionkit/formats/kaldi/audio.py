"""Where each recording's samples are, from `wav.scp` and `segments`."""

import math
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from fusionkit.core.errors import FusionkitError
from fusionkit.formats.audio.selection import Selection, selection_of, split_name
from fusionkit.formats.audio.sources import Command, EncodedAudio, File
from fusionkit.formats.kaldi.lists import Lists, find_file
from fusionkit.formats.text import Row, number_in
from fusionkit.formats.turns.choosing import TurnFile

_SPH2PIPE = re.compile(
    r"(?:\S*/)?sph2pipe(?P<options>(?:\s+-f\s*\w+|\s+-p|\s+-c\s*\d+)*)\s+(?P<path>[^-|][^|]*?)\s*\|"
)


def listed_audio(lists: Lists) -> Iterator[tuple[str, str, EncodedAudio | None]]:
    """Each recording's id, the id of its file, and its audio."""
    sources = _sources(lists)
    rows = lists.rows("segments", lambda row: row.cells and row.cells[0] in sources)
    if not (lists.folder / "segments").is_file():
        yield from ((id, id, audio) for id, audio in sources.items())
    for row in rows:
        start, end = [number_in(cell) for cell in [*row.cells, "", "", ""][1:3]]
        if start is None or end is None or not (0 <= start < (1e9 if end == -1 else end) < 2e9):
            lists.problems.append(row.error("expected `segment file start end`, in seconds."))
        elif row.cells[0] not in sources:
            lists.problems.append(row.error(f"'{row.cells[0]}' is not in wav.scp."))
        elif audio := sources[row.cells[0]]:
            part = audio.selection.within(start, math.inf if end == -1 else end)
            if not part.spans:
                lists.problems.append(row.error("it lies outside what wav.scp selects."))
            yield row.key, row.cells[0], EncodedAudio(audio.source, part)
        else:
            yield row.key, row.cells[0], None


def _sources(lists: Lists) -> dict[str, EncodedAudio | None]:
    found: dict[str, tuple[Path | str, Selection] | None] = {}
    turn_file = cache(lambda name: TurnFile.at(find_file(name, lists.folder)))

    def names_audio(row: Row) -> bool:
        marked = re.search(r"\w\.\w|[/\\|=]", row.rest)
        return bool(marked) or os.path.isfile(find_file(row.rest, lists.folder))

    for row in lists.rows("wav.scp", names_audio):
        try:
            found[row.key] = _source(lists, row, turn_file)
        except FusionkitError as error:
            found[row.key] = None
            lists.problems.append(row.error(str(error)))
    distinct = list({source[0] for source in found.values() if source})
    with ThreadPoolExecutor() as pool:
        opened = dict(zip(distinct, pool.map(_opened, distinct), strict=True))
    return {
        id: source and EncodedAudio(opened[source[0]], source[1]) for id, source in found.items()
    }


def _source(
    lists: Lists, row: Row, turn_file: Callable[[str], TurnFile]
) -> tuple[Path | str, Selection]:
    name, channel = row.rest, lists.reading.channel
    words = {} if channel is None else {"channel": str(channel)}
    if pipe := _SPH2PIPE.fullmatch(name):
        name = pipe["path"].strip("'\"")
        if option := re.search(r"-c\s*(\d+)", pipe["options"]):
            words["channel"] = option[1]
    elif name.endswith("|"):
        if not lists.reading.allow_pipes:
            raise FusionkitError("this is a shell command. To run it, add --allow-pipes.")
        return name[:-1], selection_of(words)
    path, own = split_name(name, partial(find_file, folder=lists.folder))
    if not os.path.isfile(path):
        raise FusionkitError(f"there is no file '{path}' for '{row.key}'.")
    return path, selection_of(words | own, [row.key, path.stem, path.name], turn_file)


def _opened(source: Path | str) -> File | Command:
    return File.at(source) if isinstance(source, Path) else Command.of(source)
