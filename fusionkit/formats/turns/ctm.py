"""NIST's CTM: words with their times, so that a transcript can follow a selection."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from fusionkit.core.errors import FusionkitError, examples, raise_all
from fusionkit.core.waveform import Span
from fusionkit.formats.audio.selection import channel_number
from fusionkit.formats.text import composed, number_in, read_rows


class Word(NamedTuple):
    channel: int
    middle: float
    text: str


def read_ctm(path: Path, report: Callable[[list[str]], None] = raise_all) -> dict[str, list[Word]]:
    """The words of each file. Faulty lines go to `report`."""
    words: dict[str, list[Word]] = {}
    for row in read_rows(path):
        start, duration = [number_in(cell) for cell in [*row.cells, "", "", ""][1:3]]
        if start is not None and duration is not None and len(row.cells) > 3:
            word = Word(channel_number(row.cells[0]) or 1, start + duration / 2, row.cells[3])
            words.setdefault(row.key, []).append(word)
        elif words or start is not None or duration is not None:
            report([row.error("expected `file channel start duration word`.")])
    return words


def words_within(words: Sequence[Word], channel: int | None, spans: Sequence[Span]) -> list[str]:
    """The words whose middle is in a span, on this channel or, for None, on any."""
    edges = [time for span in spans for time in span]
    return [
        word.text
        for word in words
        if channel in (None, word.channel) and bisect_right(edges, word.middle) % 2
    ]


def words_of_file(
    path: Path, names: Sequence[str], channel: int | None, spans: Sequence[Span]
) -> tuple[str, ...]:
    """The selected words of the file with one of these names, or of the only file."""
    files = read_ctm(path)
    known = [name for name in map(composed, names) if name in files] or list(files)
    if len(known) != 1:
        raise FusionkitError(
            f"{path} has no words for this audio, only for {examples(files) or 'none'}."
        )
    words = files[known[0]]
    sides = {word.channel for word in words}
    if len(sides) > 1 and not channel:
        raise FusionkitError(f"{path} has words on several channels. Pick one with --channel.")
    return tuple(words_within(words, channel if len(sides) > 1 else None, spans))
