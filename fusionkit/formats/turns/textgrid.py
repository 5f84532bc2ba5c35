"""Praat's TextGrid, in its long and short text forms."""

from pathlib import Path

from fusionkit.core.errors import FusionkitError
from fusionkit.formats.text import composed
from fusionkit.formats.turns.turn import Turn


def read_textgrid(path: Path) -> dict[str, list[Turn]]:
    """The labelled intervals of each interval tier."""
    from praatio import textgrid
    from praatio.utilities.errors import PraatioException

    try:
        grid = textgrid.openTextgrid(str(path), False, "silence", "rename")
    except (PraatioException, ValueError, LookupError, OSError) as error:
        raise FusionkitError(
            f"Cannot read the TextGrid {path}. In Praat, save it as a text file in UTF-8 or UTF-16."
        ) from error
    return {
        composed(tier.name): [Turn(start, end, composed(text)) for start, end, text in tier.entries]
        for tier in grid.tiers
        if isinstance(tier, textgrid.IntervalTier)
    }
