"""A label track as Audacity exports it: a start, an end and a label on each line."""

import math
from pathlib import Path

from fusionkit.core.errors import FusionkitError
from fusionkit.formats.text import composed, decoded, has_content, number_in, read_lines
from fusionkit.formats.turns.turn import Turn


def read_label_track(path: Path) -> list[Turn]:
    turns = []
    for number, line in enumerate(composed(decoded(read_lines(path), path)).split("\n"), 1):
        # A line that starts with a backslash holds the frequencies of the label above it.
        if not has_content(line) or line.startswith("\\"):
            continue
        first, second, label = [*line.split(maxsplit=2), "", ""][:3]
        start, end = number_in(first), number_in(second)
        if start is None or end is None or not 0 <= start <= end < math.inf:
            raise FusionkitError(
                f"{path}, line {number}: expected `start end label`, in seconds. "
                "Turns come from an RTTM file, a Praat TextGrid or an Audacity label track."
            )
        turns.append(Turn(start, end, label.strip()))
    return turns
