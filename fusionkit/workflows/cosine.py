"""`cosine`: scores a trial list from embeddings alone, with nothing to train."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, examples
from fusionkit.core.state import Array
from fusionkit.core.trials import has_both
from fusionkit.evaluation.metrics import compute_metrics
from fusionkit.formats.kaldi.lists import find_file, members
from fusionkit.formats.kaldi.vectors import read_vectors
from fusionkit.formats.outputs import claim_output
from fusionkit.formats.scores.trial_lists import Id, places_of, read_trial_list, shown
from fusionkit.formats.spreadsheets import as_text, separator_for
from fusionkit.formats.text import read_rows
from fusionkit.runtime.files import atomic_file

_BLOCK_VALUES = 1 << 20
log = logging.getLogger(__name__)


@attrs.frozen(eq=False)
class CosineScores:
    """A cosine for each trial, or NaN. They are not likelihood ratios.

    Each row of `pairs` holds a trial's place in `models` and in `tests`.
    """

    models: Sequence[str]
    tests: Sequence[str]
    pairs: Array
    cosines: Array
    labels: Array | None

    def figures(self) -> dict[str, Any]:
        """The counts and, given labels, the figures that need no calibration. A trial without a
        cosine counts as the lowest score."""
        found: dict[str, Any] = {"trials": len(self.cosines)}
        found["unscored"] = int(np.isnan(self.cosines).sum())
        if self.labels is not None and has_both(self.labels):
            metrics = compute_metrics(np.nan_to_num(self.cosines, nan=-1.0), self.labels)
            names = ("targets", "eer", "min_cllr", "min_dcf")
            found |= {name: getattr(metrics, name) for name in names}
        return found


def score_by_cosine(
    vectors: Sequence[str | Path] | str | Path,
    trials: str | Path,
    out: str | Path | None = None,
    *,
    enroll: str | Path | None = None,
    columns: str | None = None,
) -> CosineScores:
    """The cosine of each trial's vectors, also written to the table `out`, if given.

    `vectors` are files of embeddings by id. In the list `enroll`, each line has a model and its
    recordings, whose unit vectors are averaged. `columns` is the trial list's layout.
    """
    paths = [Path(vectors)] if isinstance(vectors, str | Path) else [*map(Path, vectors)]
    if out:
        _claim(Path(out), [*paths, Path(trials)])
    listed, known = read_trial_list(Path(trials), columns, scored=False), _merged(paths)
    ids, matrix = [(id,) for id in known], _unit(np.array(list(known.values())))
    tests = matrix[_places(listed.tests, ids, trials)]
    if enroll:
        groups = dict[str, list[Id]]()
        for row in read_rows(Path(enroll)):
            groups.setdefault(row.key, []).extend((id,) for id in members(row, known))
        rows = matrix[_places([id for own in groups.values() for id in own], ids, enroll)]
        starts = np.cumsum([0, *map(len, groups.values())])[:-1]
        means = _unit(np.add.reduceat(np.nan_to_num(rows), starts))
        # A model's name wins over a recording's.
        ids, matrix = [*ids, *((name,) for name in groups)], np.r_[matrix, means]
    models = matrix[_places(listed.models, ids, trials)]
    blocks = np.array_split(listed.pairs, len(listed) * matrix.shape[1] // _BLOCK_VALUES + 1)
    cosines = np.concatenate([np.vecdot(models[b[:, 0]], tests[b[:, 1]]) for b in blocks])
    if missing := np.isnan(cosines).sum():
        log.warning("%d trials have no cosine, because a vector is zero or not finite.", missing)
    names = [[*map(shown, side)] for side in (listed.models, listed.tests)]
    scores = CosineScores(names[0], names[1], listed.pairs, cosines.astype(float), listed.labels)
    if out:
        _write(scores, Path(out))
    return scores


def _merged(paths: Sequence[Path]) -> Mapping[str, Array]:
    merged: dict[str, Array] = {}
    for path in paths:
        found = read_vectors(path, partial(find_file, folder=path.parent))
        shared = sorted(found.keys() & merged.keys())
        if differ := [id for id in shared if not np.array_equal(found[id], merged[id], True)]:
            raise FusionkitError(f"{path} gives other vectors for {examples(differ)}.")
        merged |= found
    if len(sizes := {len(vector) for vector in merged.values()}) != 1:
        raise FusionkitError(f"Expected vectors of one length, and found {sorted(sizes)}.")
    return merged


def _unit(rows: Array) -> Array:
    """A row without a direction becomes NaN."""
    with np.errstate(all="ignore"):
        scaled = rows / np.abs(rows).max(1, keepdims=True)
        return np.asarray(scaled / np.linalg.norm(scaled, axis=1, keepdims=True))


def _places(wanted: Sequence[Id], ids: Sequence[Id], source: str | Path) -> Array:
    places = places_of(wanted, ids)
    if unknown := [shown(wanted[row]) for row in np.flatnonzero(places < 0).tolist()]:
        raise FusionkitError(
            f"{source}: no vector has the id {examples(unknown)}. The vectors' ids are like "
            f"{shown(ids[0])}. Models of several recordings need --enroll."
        )
    return places


def _claim(path: Path, inputs: Sequence[Path]) -> None:
    claim_output(path, separator_for(path).join(("model", "test", "cosine")).encode(), inputs)


def _write(scores: CosineScores, path: Path) -> None:
    import polars as pl

    def ids(names: Sequence[str], index: Array) -> pl.Series:
        texts = [as_text(name) for name in names] if separator_for(path) == "," else names
        return pl.Series(texts, dtype=pl.String).gather(index)

    columns = {
        "model": ids(scores.models, scores.pairs[:, 0]),
        "test": ids(scores.tests, scores.pairs[:, 1]),
        "cosine": pl.Series(scores.cosines, nan_to_null=True),
    }
    if scores.labels is not None:
        columns["label"] = ids(["nontarget", "target"], scores.labels.astype(np.uint8))
    with atomic_file(path) as file:
        pl.DataFrame(columns).write_csv(file, separator=separator_for(path), float_precision=6)
