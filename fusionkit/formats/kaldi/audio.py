"""Where each recording's samples are, from `wav.scp` and `segments`."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fusionkit.formats.audio.sources import Command, EncodedAudio, File, Selection, channel_number
from fusionkit.formats.kaldi.lists import Lists, find_file
from fusionkit.formats.text import Row, number_in

_SPH2PIPE = re.compile(
    r"(?:\S*/)?sph2pipe(?P<options>(?:\s+-f\s*\w+|\s+-p|\s+-c\s*\d+)*)\s+(?P<path>[^-|][^|]*?)\s*\|"
)
_CHANNEL_SUFFIX = re.compile(r"(.*?)[\s,;]+channel=(\w+)", re.IGNORECASE)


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
            part = Selection(audio.selection.channel, start, None if end == -1 else end)
            yield row.key, row.cells[0], EncodedAudio(audio.source, part)
        else:
            yield row.key, row.cells[0], None


def _sources(lists: Lists) -> dict[str, EncodedAudio | None]:
    found: dict[str, tuple[Path | str, int | None] | None] = {}

    def names_audio(row: Row) -> bool:
        path = find_file(row.rest, lists.folder)
        return bool(re.search(r"\w\.\w|[/\\|]", row.rest)) or path.is_file()

    for row in lists.rows("wav.scp", names_audio):
        found[row.key] = _source(lists, row)
    distinct = list({source[0] for source in found.values() if source})
    with ThreadPoolExecutor() as pool:
        opened = dict(zip(distinct, pool.map(_opened, distinct), strict=True))
    return {
        id: source and EncodedAudio(opened[source[0]], Selection(source[1]))
        for id, source in found.items()
    }


def _source(lists: Lists, row: Row) -> tuple[Path | str, int | None] | None:
    name, channel = row.rest, lists.reading.channel
    if pipe := _SPH2PIPE.fullmatch(name):
        option = re.search(r"-c\s*(\d+)", pipe["options"])
        name, channel = pipe["path"].strip("'\""), option[1] if option else channel
    elif name.endswith("|"):
        if lists.reading.allow_pipes:
            return name[:-1], channel_number(channel)
        lists.problems.append(row.error("this is a shell command. To run it, add --allow-pipes."))
        return None
    elif suffix := _CHANNEL_SUFFIX.fullmatch(name):
        name, channel = suffix[1], suffix[2]
    if not (path := find_file(name, lists.folder)).is_file():
        lists.problems.append(row.error(f"there is no file '{name}' for '{row.key}'."))
        return None
    return path, channel_number(channel)


def _opened(source: Path | str) -> File | Command:
    return File.at(source) if isinstance(source, Path) else Command.of(source)
