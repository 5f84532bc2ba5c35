"""Score files and a key, joined by id into one set of trials."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, examples, suggest
from fusionkit.core.state import Array
from fusionkit.core.trials import Side, Trials
from fusionkit.formats.scores.trial_lists import Id, TrialList, places_of, read_trial_list, shown
from fusionkit.formats.text import number_in

log = logging.getLogger(__name__)


@attrs.frozen(kw_only=True)
class ScoreOptions:
    """`columns` is one layout for all files, or one each. A failure code may be `NAME=VALUE`."""

    columns: Sequence[str] = ()
    key_columns: str | None = None
    failure_codes: Sequence[str | float] = ()


@attrs.frozen(eq=False)
class ScoreSet:
    """`listed` names the trials, in order. `signs` are the decisions in fusionkit's own files."""

    listed: TrialList
    trials: Trials
    signs: Mapping[str, Array]
    notes: list[str]
    failure_codes: list[tuple[int, float]]


def read_scores(
    paths: Sequence[str | Path], key: str | Path | None = None, options: ScoreOptions | None = None
) -> ScoreSet:
    """The key's trials; without a key, those of the first file with labels, or of all files."""
    options, notes = options or ScoreOptions(), list[str]()
    if not paths or len(options.columns) not in (0, 1, len(paths)):
        raise FusionkitError("Give one or more score files, and --columns once or once for each.")

    def note(text: str) -> None:
        log.warning("%s", text)
        notes.append(text)

    layouts = [*options.columns] * (len(paths) // len(options.columns)) if options.columns else []
    files = [
        read_trial_list(Path(path), layouts[number] if layouts else None, scored=True)
        for number, path in enumerate(paths)
    ]
    if key:
        listed = read_trial_list(Path(key), options.key_columns, scored=False)
    else:
        listed = next((file for file in files if file.labels is not None), None) or _union(files)
    if (key or len(files) > 1) and (bare := [f.path for f in files if not f.has_ids]):
        raise FusionkitError(f"{bare[0]} has no ids, so it cannot be joined with another file.")
    own, listed = listed, _without_repeats(listed, note)
    columns, signs = {}, {}
    for name, file in zip(_names([file.path for file in files]), files, strict=True):
        rows = None if file is own else rows_in(file, listed, note)
        source = listed if rows is None else file
        for column, values in source.scores.items():
            label = name if len(source.scores) == 1 else f"{name}.{column}"
            columns[label] = values if rows is None else np.where(rows < 0, np.nan, values[rows])
            if source.signs is not None:
                signs[label] = source.signs if rows is None else source.signs[rows] * (rows >= 0)
    codes = list(_failure_codes(list(columns), options.failure_codes))
    for number, code in codes:
        values = list(columns.values())[number]
        values[values == code] = np.nan
    for name, values in columns.items():
        if len(missing := np.flatnonzero(~np.isfinite(values))):
            values[missing] = np.nan
            note(f"{name}: {_counted(listed, missing)} have no score, which is no evidence.")
    sides = [
        Side(listed.pairs[:, at], np.array([shown(id) for id in ids], object))
        for at, ids in enumerate((listed.models, listed.tests))
    ]
    scores, names = np.column_stack(list(columns.values())), tuple(columns)
    return ScoreSet(
        listed,
        Trials(sides[0], sides[1], scores, names, names, listed.labels),
        signs,
        notes,
        codes,
    )


def _counted(trials: TrialList, rows: Array) -> str:
    such = f" (such as {examples(trials.named(rows[:3]))})" if trials.has_ids else ""
    return f"{len(rows):,} of {len(trials):,} trials{such}"


def _names(paths: Sequence[Path]) -> list[str]:
    """Short and distinct: the stem, else with its folder, else the place in the list."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    nested = [
        f"{path.resolve().parent.name}/{stem}" for path, stem in zip(paths, stems, strict=True)
    ]
    numbered = [f"{stem} ({number})" for number, stem in enumerate(stems, 1)]
    options = (stems, [path.name for path in paths], nested, numbered)
    return next(names for names in options if max(Counter(names).values()) == 1)


def _codes(trials: TrialList) -> Array:
    return np.asarray(trials.pairs[:, 0].astype(np.int64) * len(trials.tests) + trials.pairs[:, 1])


def _codes_among(file: TrialList, listed: TrialList) -> Array:
    """The file's trials in the other list's numbering, or -1."""
    models = places_of(file.models, listed.models)[file.pairs[:, 0]]
    tests = places_of(file.tests, listed.tests)[file.pairs[:, 1]]
    return np.where((models < 0) | (tests < 0), -1, models * len(listed.tests) + tests)


def _repeats(codes: Array) -> tuple[Array, Array]:
    """The rows that repeat an earlier one, and for each an earlier row."""
    ordered = np.sort(codes)
    repeated = ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] >= 0)]
    rows = np.flatnonzero(np.isin(codes, repeated)) if len(repeated) else np.empty(0, int)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    same = codes[rows[1:]] == codes[rows[:-1]]
    return rows[1:][same], rows[:-1][same]


def _refuse_conflicts(file: TrialList, later: Array, earlier: Array) -> None:
    for values in (*file.scores.values(), *([] if file.labels is None else [file.labels])):
        differ = (values[later] != values[earlier]) & ~(
            np.isnan(values[later] * 1.0) & np.isnan(values[earlier] * 1.0)
        )
        if differ.any():
            raise FusionkitError(
                f"{file.path}: {_counted(file, later[differ])} are duplicates with other values. "
                "If more columns tell trials apart, name them, as in --columns test=NAME+NAME."
            )


def _without_repeats(listed: TrialList, note: Callable[[str], None]) -> TrialList:
    if not listed.has_ids:
        return listed
    later, earlier = _repeats(codes := _codes(listed))
    if len(later) and listed.groups:
        # In one table with its conditions, rows that differ in those are different trials.
        described = np.column_stack([codes, *(places for _, places in listed.groups.values())])
        later, earlier = _repeats(np.unique(described, axis=0, return_inverse=True)[1])
    if not len(later):
        return listed
    _refuse_conflicts(listed, later, earlier)
    note(f"{listed.path}: {_counted(listed, later)} are duplicates, and count once.")
    return listed.take(np.setdiff1d(np.arange(len(listed)), later))


def rows_in(file: TrialList, listed: TrialList, note: Callable[[str], None]) -> Array:
    """For each listed trial, its row in the file, or -1."""
    wanted, codes = _codes(listed), _codes_among(file, listed)
    size = len(listed.models) * len(listed.tests)
    if size > 8 * len(wanted):
        # A sparse list is renumbered, so that a table with a place for each trial stays small.
        distinct, ranks = np.unique(np.r_[-1, wanted, codes], return_inverse=True)
        (wanted, codes), size = np.split(ranks[1:] - 1, [len(wanted)]), len(distinct)
    row_of, numbers = np.full(size + 1, -1, np.int32), np.arange(len(codes), dtype=np.int32)
    row_of[codes] = numbers
    rows = row_of[wanted]
    if len(repeated := np.flatnonzero((row_of[codes] != numbers) & (codes >= 0))):
        _refuse_conflicts(file, repeated, row_of[codes[repeated]])
        note(f"{file.path}: {_counted(file, repeated)} are duplicates, and count once.")
    if (rows < 0).all():
        raise FusionkitError(
            f"{file.path} and {listed.path} have no trial in common. They start with "
            f"'{file.named(np.array([0]))[0]}' and '{listed.named(np.array([0]))[0]}'. "
            "If the model and the test are swapped, say so with --columns."
        )
    listed_here = np.zeros(size + 1, bool)
    listed_here[wanted] = True
    if len(unlisted := np.flatnonzero(~listed_here[codes])):
        note(f"{file.path}: {_counted(file, unlisted)} are not in {listed.path.name}.")
    return rows


def _union(files: Sequence[TrialList]) -> TrialList:
    merged = files[0]
    for file in files[1:]:
        lists: list[list[Id]] = []
        for known, theirs in ((merged.models, file.models), (merged.tests, file.tests)):
            lists.append(known + [theirs[n] for n in np.flatnonzero(places_of(theirs, known) < 0)])
        merged = TrialList(merged.path, lists[0], lists[1], merged.pairs)
        new = np.setdiff1d(_codes_among(file, merged), known_codes := _codes(merged))
        if len(new) == len(file):
            raise FusionkitError(f"{file.path} and {merged.path} have no trial in common.")
        pairs = np.column_stack(np.divmod(np.r_[known_codes, new], len(merged.tests)))
        merged = attrs.evolve(merged, pairs=pairs.astype(np.int32))
    return merged


def _failure_codes(names: list[str], codes: Sequence[str | float]) -> Iterator[tuple[int, float]]:
    """The number of a score column, and a value that means failure in it."""
    for code in codes:
        name, _, text = str(code).rpartition("=")
        if (value := number_in(text)) is None:
            raise FusionkitError(f"--failure-code {code}: give a number, or NAME=number.")
        if name and name not in names:
            raise FusionkitError(f"--failure-code: no system is '{name}'. {suggest(name, names)}")
        yield from ((number, value) for number, own in enumerate(names) if name in ("", own))
