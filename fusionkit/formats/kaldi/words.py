"""What is said in each recording, from `text` or else `ctm`."""

from collections.abc import Sequence

from fusionkit.formats.audio.sources import EncodedAudio, File
from fusionkit.formats.kaldi.lists import Lists
from fusionkit.formats.turns.ctm import Word, read_ctm, words_within


def transcripts(
    lists: Lists, listed: Sequence[tuple[str, str, EncodedAudio | None]]
) -> dict[str, tuple[str, ...]]:
    """By id, for recordings given as an id, its file's id and its audio."""
    ids = {id for id, _, _ in listed}
    texts = {row.key: row.rest.split() for row in lists.rows("text", lambda row: row.key in ids)}
    ctm = lists.folder / "ctm"
    timed = read_ctm(ctm, lists.problems.extend) if ctm.is_file() else {}
    return {
        id: tuple(texts.get(id) or _words_of(timed, id, file, audio)) for id, file, audio in listed
    }


def _words_of(
    timed: dict[str, list[Word]], id: str, file: str, audio: EncodedAudio | None
) -> list[str]:
    if id != file and id in timed:
        return [word.text for word in timed[id]]
    if not timed or audio is None:
        return []
    part, words = audio.selection, timed.get(file, [])
    if not words and isinstance(audio.source, File):
        words = timed.get(audio.source.path.stem, [])
    if len({word.channel for word in words}) == 1 and (file in timed or not part.channel):
        return words_within(words, None, part.spans)
    return words_within(words, part.channel, part.spans) if part.channel else []
