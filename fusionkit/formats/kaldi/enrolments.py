"""Which recordings enrol each model: Kaldi's `model rec1 rec2`, or NIST's table."""

from collections.abc import Collection

from fusionkit.formats.kaldi.lists import Lists, members
from fusionkit.formats.scores.trial_lists import Id
from fusionkit.formats.text import Row, below_title, read_rows

_SEGMENT_COLUMNS, _SIDE_COLUMNS = ("segmentid", "segment"), ("side", "channel")


def enrolled(lists: Lists, known: Collection[str]) -> list[tuple[Row, list[Id]]]:
    """Each row of `enroll`, or else `spk2utt`, and the recordings or sides that it names."""
    name = "enroll" if (lists.folder / "enroll").is_file() else "spk2utt"
    rows = list(read_rows(lists.folder / name)) if (lists.folder / name).is_file() else []
    for number, header in enumerate(rows[:5]):
        names = [cell.lower() for cell in header.cells]
        segment, side = (
            [names.index(name) for name in own if name in names and name not in known]
            for own in (_SEGMENT_COLUMNS, _SIDE_COLUMNS)
        )
        if segment or (side and side != [0]):
            columns = (segment or [0])[:1] + side[:1]
            return [(row, [_cells(row, columns)]) for row in rows[number + 1 :]]
    if rows and not {"a", "b", "A", "B"} & set(known) and all(map(_ends_in_side, rows)):
        return [(row, [tuple(row.cells)]) for row in rows]
    data = below_title(rows, lambda row: any(id in known for id in members(row, known)))
    return [(row, [(id,) for id in members(row, known)]) for row in data]


def _cells(row: Row, columns: list[int]) -> Id:
    """A row that is too short names no known recording."""
    return tuple(row.cells[n] for n in columns) if max(columns) < len(row.cells) else ("",)


def _ends_in_side(row: Row) -> bool:
    return len(row.cells) == 2 and row.cells[1].lower() in ("a", "b")
