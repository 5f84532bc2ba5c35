"""The table that `identify` writes: each recording's best candidates."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from fusionkit.formats.outputs import claim_output
from fusionkit.formats.spreadsheets import as_text, separator_for
from fusionkit.recognition.identification import Identification
from fusionkit.runtime.files import atomic_file

COLUMNS = (
    *("recording", "outcome", "rank", "speaker"),
    *("llr", "unbounded_llr", "probability", "reason", "notes"),
)


def match_rows(answers: Sequence[tuple[str, Identification]]) -> list[list[object]]:
    """A row for each candidate of each recording, with the best-matched recordings first.

    A recording that could not be scored has one row, without a speaker, at the end.
    """
    scored, unscored = list[tuple[float, list[list[object]]]](), list[list[object]]()
    for id, found in answers:
        why = found.reason, " ".join(found.notes)
        candidates = [candidate for candidate in found.candidates if not candidate.refused]
        rows: list[list[object]] = [
            [id, found.outcome, rank, c.name, c.llr, c.unbounded_llr, c.probability, *why]
            for rank, c in enumerate(candidates, 1)
        ]
        if rows:
            scored.append((candidates[0].unbounded_llr, rows))
        else:
            unscored.append([id, found.outcome, *[None] * 5, *why])
    scored.sort(key=lambda item: -item[0])
    return [row for _, rows in scored for row in rows] + unscored


def claim_matches(path: Path) -> None:
    claim_output(path, separator_for(path).join(COLUMNS).encode())


def write_matches(answers: Sequence[tuple[str, Identification]], path: str | Path) -> None:
    """Writes a table of identifications, from pairs of a recording's id and its answer.

    A `.csv` name gives commas.
    """
    claim_matches(path := Path(path))
    writer = csv.writer(text := io.StringIO(), delimiter=separator_for(path), lineterminator="\r\n")
    writer.writerow(COLUMNS)
    writer.writerows([_cell(value) for value in row] for row in match_rows(answers))
    with atomic_file(path) as file:
        file.write(text.getvalue().encode(errors="backslashreplace"))


def _cell(value: object) -> object:
    if isinstance(value, str):
        return as_text(value)
    return f"{value:.6f}" if isinstance(value, float) else value
