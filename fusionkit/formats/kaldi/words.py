"""What is said in each recording, from `text` or else `ctm`."""

from collections.abc import Sequence

import numpy as np

from fusionkit.formats.audio.sources import EncodedAudio, File, channel_number
from fusionkit.formats.kaldi.lists import Lists
from fusionkit.formats.text import number_in, read_rows


def transcripts(
    lists: Lists, listed: Sequence[tuple[str, str, EncodedAudio | None]]
) -> dict[str, tuple[str, ...]]:
    """By id, for recordings given as an id, its file's id and its audio."""
    ids = {id for id, _, _ in listed}
    texts = {row.key: row.rest.split() for row in lists.rows("text", lambda row: row.key in ids)}
    timed = _timed_words(lists)
    return {
        id: tuple(texts.get(id) or _words_of(timed, id, file, audio)) for id, file, audio in listed
    }


def _timed_words(lists: Lists) -> dict[str, list[tuple[int, float, str]]]:
    """The channel, middle and text of each word in `ctm`, by file."""
    words: dict[str, list[tuple[int, float, str]]] = {}
    for row in read_rows(lists.folder / "ctm") if (lists.folder / "ctm").is_file() else ():
        start, duration = [number_in(cell) for cell in [*row.cells, "", "", ""][1:3]]
        if start is not None and duration is not None and len(row.cells) > 3:
            word = channel_number(row.cells[0]) or 1, start + duration / 2, row.cells[3]
            words.setdefault(row.key, []).append(word)
        elif words:
            lists.problems.append(row.error("expected `file channel start duration word`."))
    return words


def _words_of(
    timed: dict[str, list[tuple[int, float, str]]], id: str, file: str, audio: EncodedAudio | None
) -> list[str]:
    if id != file and id in timed:
        return [word for _, _, word in timed[id]]
    if not timed or audio is None:
        return []
    part, words = audio.selection, timed.get(file)
    if words is None and isinstance(audio.source, File):
        words = timed.get(audio.source.path.stem)
    channels = {channel for channel, _, _ in words or []}
    return [
        word
        for channel, middle, word in words or []
        if (channel == part.channel or (len(channels) == 1 and (file in timed or not part.channel)))
        and part.start <= middle < (part.end or np.inf)
    ]
