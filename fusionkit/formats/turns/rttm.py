"""NIST's RTTM, of which only the SPEAKER lines matter here."""

import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from fusionkit.core.errors import FusionkitError
from fusionkit.formats.text import composed, decoded, number_in, read_lines
from fusionkit.formats.turns.turn import Turn
from fusionkit.runtime.files import write_text

_SPEAKER_LINE = re.compile(
    r"\s*SPEAKER\s+(?P<file>.+?)\s+(?P<channel>\w+|<NA>)\s+(?P<start>\S+)\s+(?P<duration>\S+)"
    r"\s+<\w+>\s+\S+\s+(?P<label>.+?)(?:\s+(?:<NA>|[\d.]+)(?:\s+<NA>)?)?\s*"
)
_FIELDS = ("file", "channel", "start", "duration", "label")
_MOST_CHARACTERS = 1000


def read_rttm(path: str | Path) -> dict[str, list[Turn]]:
    """The turns of each file that an RTTM file names, in order of time."""
    return {
        file: sorted(turn for turns in channels.values() for turn in turns)
        for file, channels in turns_by_channel(Path(path)).items()
    }


def turns_by_channel(path: Path) -> dict[str, dict[str, list[Turn]]]:
    """The turns by file, and then by the channel field."""
    files: dict[str, dict[str, list[Turn]]] = {}
    for number, line in enumerate(composed(decoded(read_lines(path), path)).split("\n"), 1):
        if (cells := line.split())[:1] != ["SPEAKER"]:
            continue
        # Some programs leave the spaces in a file's or a speaker's name.
        spaced = len(cells) > 10 and len(line) < _MOST_CHARACTERS and _SPEAKER_LINE.fullmatch(line)
        fields = spaced.group(*_FIELDS) if spaced else [*cells[1:5], *cells[7:8]]
        start, duration = [number_in(cell) for cell in [*fields, "", "", "", ""][2:4]]
        if len(fields) < 5 or start is None or duration is None:
            raise FusionkitError(
                f"{path}, line {number}: expected "
                "`SPEAKER file channel start duration <NA> <NA> speaker <NA> <NA>`."
            )
        if not (0 <= start < math.inf and 0 <= duration < math.inf):
            raise FusionkitError(f"{path}, line {number}: a time is negative or not finite.")
        turn = Turn(start, round(start + duration, 9), fields[4])
        files.setdefault(fields[0], {}).setdefault(fields[1], []).append(turn)
    return files


def rttm_name(text: str) -> str:
    """The text as one field: with underscores for its white space."""
    return "_".join(text.split()) or "<NA>"


def rttm_text(files: Mapping[str, Iterable[Turn]]) -> str:
    """The lines of an RTTM file, from each file's turns."""
    return "".join(
        f"SPEAKER {rttm_name(file)} 1 {start:.3f} {round(end, 3) - round(start, 3):.3f} "
        f"<NA> <NA> {rttm_name(label)} <NA> <NA>\n"
        for file, turns in files.items()
        for start, end, label in sorted(turns)
    )


def write_rttm(path: str | Path, files: Mapping[str, Iterable[Turn]]) -> None:
    """Writes each file's turns, whole or not at all."""
    write_text(Path(path), rttm_text(files))
