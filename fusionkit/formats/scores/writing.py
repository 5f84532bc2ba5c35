"""Score files as fusionkit writes them."""

import gzip
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import polars as pl

from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import Array
from fusionkit.formats.outputs import claim_output
from fusionkit.recognition.results import TrialResults
from fusionkit.runtime.files import atomic_file

Form: TypeAlias = Literal["tsv", "kaldi", "nist"]
_FIRST_COLUMNS = ("model", "test", "llr", "decision", "reason", "route")
_LAST_COLUMN = "unbounded_llr"
_VOICE_COLUMNS = ("voices", "best_voice", "matched_spans")
_BLOCK_ROWS = 1 << 17
_FORMULA = r"^([=+\-@\t\r])"


def _separator(path: Path) -> str:
    return "," if ".csv" in (suffix.lower() for suffix in path.suffixes[-2:]) else "\t"


def claim_scores(path: Path, form: Form = "tsv", inputs: Iterable[Path] = ()) -> None:
    """Kaldi and NIST files bear no mark of who wrote them, so none is ever replaced."""
    header = _separator(path).join(_FIRST_COLUMNS).encode()
    claim_output(path, header if form == "tsv" else None, inputs)


def write_scores(
    results: TrialResults, path: str | Path, form: Form = "tsv", *, sided: bool = False
) -> None:
    """Writes a table with a row for each trial.

    A `.csv` name gives a file for spreadsheets. With `sided`, test ids are `segment:side`.
    """
    path, trials = Path(path), results.trials
    claim_scores(path, form)
    separator = " " if form == "kaldi" else _separator(path) if form == "tsv" else "\t"

    def text(values: Array | list[str], index: Array | None = None) -> pl.Series:
        series = pl.Series(np.asarray(values, object), dtype=pl.String).replace("", None)
        if separator == ",":
            series = series.str.replace(_FORMULA, "'$1")
        if form == "kaldi" and series.str.contains(r"\s").any():
            raise FusionkitError("Some ids hold spaces, which Kaldi's form cannot. Use tsv.")
        return series if index is None else series.gather(index)

    models, tests = (text(side.ids, side.index) for side in (trials.models, trials.tests))
    if form == "kaldi":
        table = pl.DataFrame({"model": models, "test": tests, "llr": results.llr})
    elif form == "nist":
        columns = {"modelid": models, "segmentid": tests}
        if sided:
            parts = tests.str.extract_groups(r"^(?<segmentid>.*):(?<side>[^:]*)$").struct.unnest()
            columns |= parts.to_dict()
        table = pl.DataFrame({**columns, "LLR": results.llr})
    else:
        values = (
            models,
            tests,
            results.llr,
            text(results.decisions),
            text(results.reasons),
            results.routes,
        )
        taken = (*_FIRST_COLUMNS, _LAST_COLUMN, *(_VOICE_COLUMNS if results.voices else ()))
        names = [f"{name}.score" if name in taken else name for name in trials.columns]
        raw = dict(zip(text(names), map(np.ascontiguousarray, trials.scores.T), strict=True))
        first = dict(zip(_FIRST_COLUMNS, values, strict=True))
        table = pl.DataFrame(first | raw | {_LAST_COLUMN: results.unbounded}, nan_to_null=True)
        if voices := results.voices:
            found = voices.counts, voices.best, text(results.matched_spans())
            table = table.hstack(pl.DataFrame(dict(zip(_VOICE_COLUMNS, found, strict=True))))
    with atomic_file(path) as file:
        for start in range(0, max(len(table), 1), _BLOCK_ROWS):
            header = form != "kaldi" and not start
            block = table.slice(start, _BLOCK_ROWS)
            rows = block.write_csv(separator=separator, include_header=header, float_precision=6)
            content = rows.encode()
            file.write(gzip.compress(content, 3) if path.suffix.lower() == ".gz" else content)
