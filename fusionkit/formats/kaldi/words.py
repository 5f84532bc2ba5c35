"""What is said in each recording, from `text` or else `ctm`."""

from collections.abc import Sequence

from fusionkit.core.errors import FusionkitError
from fusionkit.formats.audio.selection import channel_number
from fusionkit.formats.audio.sources import File
from fusionkit.formats.kaldi.audio import Listed
from fusionkit.formats.kaldi.lists import Lists
from fusionkit.formats.turns.ctm import Word, read_ctm, words_within


def transcripts(lists: Lists, listed: Sequence[Listed]) -> dict[str, tuple[str, ...]]:
    """The words of each recording, by its id."""
    ids = {item.id for item in listed}
    texts = {row.key: row.rest.split() for row in lists.rows("text", lambda row: row.key in ids)}
    ctm = lists.folder / "ctm"
    timed = read_ctm(ctm, lists.problems.extend) if ctm.is_file() else {}
    places = _places_in_ctm(lists, {item.file for item in listed}) if timed else {}
    return {item.id: tuple(texts.get(item.id) or _words(timed, places, item)) for item in listed}


def _places_in_ctm(lists: Lists, files: set[str]) -> dict[str, tuple[str, int | None]]:
    """The file and channel under which `ctm` has each line of `wav.scp`."""
    places = {}
    for row in lists.rows("reco2file_and_channel", lambda row: row.key in files):
        try:
            file, channel = row.cells
            places[row.key] = file, channel_number(channel)
        except (ValueError, FusionkitError):
            lists.problems.append(row.error("expected `recording file channel`."))
    return places


def _words(
    timed: dict[str, list[Word]], places: dict[str, tuple[str, int | None]], item: Listed
) -> list[str]:
    name, channel = places.get(item.file, (None, None))
    if item.id not in (item.file, name) and item.id in timed:
        return [word.text for word in timed[item.id]]
    if not timed or item.audio is None:
        return []
    part, words = item.audio.selection, timed.get(item.file, [])
    if name in timed:
        return words_within(timed[name], channel, part.spans)
    channel = item.side or part.channel
    if not words and isinstance(item.audio.source, File):
        words = timed.get(item.audio.source.path.stem, [])
    # Some recognisers write channel 1 whatever they were given, under an id for that side alone.
    is_own = item.file in timed and not item.shares_file
    if len({word.channel for word in words}) == 1 and (is_own or not channel):
        return words_within(words, None, part.spans)
    return words_within(words, channel, part.spans) if channel else []
