"""Score files and a key as one set of trials, on one scale."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import attrs
import numpy as np
import polars as pl

from fusionkit.core.errors import FusionkitError, suggest
from fusionkit.core.state import Array
from fusionkit.core.trials import Side, Trials
from fusionkit.formats.scores.matching import counted, rows_in, union, without_repeats
from fusionkit.formats.scores.scales import SCALE_HEADERS, on_natural_scale, scale_named_by
from fusionkit.formats.scores.system_names import ScoreFiles, score_files
from fusionkit.formats.scores.tables import plain_name
from fusionkit.formats.scores.trial_lists import TrialList, read_trial_list, shown
from fusionkit.formats.text import number_in

log = logging.getLogger(__name__)


@attrs.frozen(kw_only=True)
class ScoreOptions:
    """How to read score files.

    `columns` is one layout for all files, or one each. A failure code or a scale (`ln`, `log10`,
    `log2`, `lr`, `distance` or `similarity`) is for all systems, or for one as `NAME=VALUE`.
    With `nontargets`, a file of the non-targets' scores, the score file holds the targets'.
    """

    columns: Sequence[str] = ()
    key_columns: str | None = None
    failure_codes: Sequence[str | float] = ()
    scales: Sequence[str] = ()
    nontargets: str | Path | None = None


@attrs.frozen(eq=False)
class SystemScores:
    """One system's score for each trial, as it is written, and how to read it.

    `answers` holds the `decision` and `reason` of a file that fusionkit wrote.
    """

    name: str
    named: bool
    written: Array
    scale: str | None
    failure_codes: tuple[float, ...] = ()
    answers: pl.DataFrame | None = None

    def values(self) -> Array:
        """On the natural-log scale, with NaN for a failure."""
        values = self.written
        if self.failure_codes:
            values = np.where(np.isin(values, self.failure_codes), np.nan, values)
        if self.scale == "lr" and (values < 0).any():
            raise FusionkitError(
                f"{self.name}: {np.nanmin(values):g} is not a likelihood ratio. "
                "For logarithms, say --scale ln or --scale log10."
            )
        return on_natural_scale(values, self.scale)

    def decided(self, *decisions: str) -> Array:
        if self.answers is None:
            return np.zeros(len(self.written), bool)
        return self.answers["decision"].is_in(decisions).fill_null(False).to_numpy()

    @property
    def refused(self) -> Array:
        """The trials to which fusionkit gave an LLR of 0, for want of one."""
        void = self.decided("atypical") & (self.written == 0)
        return np.asarray(self.decided("unusable") | void)


@attrs.frozen(eq=False)
class ScoreSet:
    """Several systems' scores for the `listed` trials. `notes` gathers the warnings.

    `spoofs` counts the trials that were left out as spoofed.
    """

    listed: TrialList
    systems: Sequence[SystemScores]
    notes: list[str]
    spoofs: int = 0

    def note(self, text: str) -> None:
        log.warning("%s", text)
        self.notes.append(text)

    def without_spoofs(self) -> "ScoreSet":
        if (spoofed := self.listed.spoofed) is None or not spoofed.any():
            return self
        self.note(f"{spoofed.sum():,} spoof trials of {len(spoofed):,} are left out.")
        rows = np.flatnonzero(~spoofed)
        systems = [
            attrs.evolve(s, written=s.written[rows], answers=_at(s.answers, rows))
            for s in self.systems
        ]
        return ScoreSet(self.listed.take(rows), systems, self.notes, int(spoofed.sum()))

    @cached_property
    def trials(self) -> Trials:
        """With NaN for a missing score."""
        return self._trials(fusing=False)

    def for_fusion(self) -> Trials:
        """With NaN also for an infinite score, and for a trial that fusionkit refused."""
        return self._trials(fusing=True)

    def _trials(self, *, fusing: bool) -> Trials:
        scores = np.column_stack([system.values() for system in self.systems])
        for system, values in zip(self.systems, scores.T, strict=True):
            if len(rows := np.flatnonzero(~np.isfinite(values) if fusing else np.isnan(values))):
                values[rows] = np.nan
                self.note(
                    f"{system.name}: {counted(self.listed, rows)} have no score: no evidence."
                )
            if fusing and len(rows := np.flatnonzero(system.refused)):
                values[rows] = np.nan
                self.note(f"{system.name}: {counted(self.listed, rows)} were refused, and stay so.")
        models, tests = (
            Side(self.listed.pairs[:, at], np.array([*map(shown, ids)], object))
            for at, ids in enumerate((self.listed.models, self.listed.tests))
        )
        names = tuple(system.name for system in self.systems)
        return Trials(models, tests, scores, names, names, self.listed.labels)


def read_scores(
    scores: ScoreFiles, key: str | Path | None = None, options: ScoreOptions | None = None
) -> ScoreSet:
    """The key's trials; without a key, those of the first file with labels, or of all files."""
    options, sources = options or ScoreOptions(), score_files(scores)
    if len(options.columns) not in (0, 1, len(sources)):
        raise FusionkitError("Give --columns once, or once for each score file.")
    layouts = [*(options.columns or [""])] * len(sources)
    files = [
        read_trial_list(source.path, layout, scored=True, spoofs=True)
        for source, layout in zip(sources, layouts, strict=False)
    ]
    if options.nontargets:
        if key or len(files) > 1:
            raise FusionkitError("--nontargets goes with one file of targets' scores, and no key.")
        files = [
            _two_lists(files[0], read_trial_list(Path(options.nontargets), layouts[0], scored=True))
        ]
    if key:
        whole = read_trial_list(Path(key), options.key_columns, scored=False, spoofs=True)
    else:
        whole = next((f for f in files if f.labels is not None), None) or _all_trials(files)
    found = ScoreSet(whole, [], [])
    listed, systems = without_repeats(whole, found.note, by_condition=True), []
    for source, file, layout in zip(sources, files, layouts, strict=False):
        if file is whole:
            file, rows = listed, None
        else:
            if not (file.has_ids and whole.has_ids):
                file = _by_position(file, whole, bool(layout), found.note)
            file = without_repeats(file, found.note)
            rows = rows_in(file, listed, found.note) if file.has_ids else None
        ours = file.texts is not None and {"decision", "reason"} <= {*file.texts.columns}
        answers = file.texts["decision", "reason"] if ours and file.texts is not None else None
        for column, values in file.scores.items():
            systems.append(
                SystemScores(
                    source.name if len(file.scores) == 1 else f"{source.name}.{column}",
                    source.named,
                    values if rows is None else np.append(values, np.nan)[rows],
                    scale_named_by(plain_name(column)),
                    answers=answers if rows is None else _at(answers, rows),
                )
            )
    return ScoreSet(listed, list(_with_options(systems, options)), found.notes)


def _at(answers: pl.DataFrame | None, rows: Array) -> pl.DataFrame | None:
    return None if answers is None else pl.concat([answers, answers.clear(1)])[rows]


def _two_lists(targets: TrialList, others: TrialList) -> TrialList:
    if len(targets.scores) != len(others.scores):
        raise FusionkitError(f"{targets.path} and {others.path} must have the same columns.")
    both = zip(targets.scores.items(), others.scores.values(), strict=True)
    labels = np.arange(len(targets) + len(others)) < len(targets)
    scores = {name: np.r_[first, second] for (name, first), second in both}
    pairs = np.zeros((len(labels), 2), np.int32)
    return TrialList(targets.path, [("",)], [("",)], pairs, scores, labels, has_ids=False)


def _all_trials(files: Sequence[TrialList]) -> TrialList:
    if len(files) > 1 and (bare := [file.path for file in files if not file.has_ids]):
        raise FusionkitError(
            f"{bare[0]} has no ids. Give the list of trials that its rows follow, or, for a file "
            "of targets and a file of non-targets, give the second with --nontargets."
        )
    return union(files)


def _by_position(
    file: TrialList, listed: TrialList, requested: bool, note: Callable[[str], None]
) -> TrialList:
    """The file with the list's ids, row for row."""
    problem = f"{(listed if file.has_ids else file).path} has no ids"
    if len(file) != len(listed):
        raise FusionkitError(
            f"{problem}, and rows cannot be paired in order: {file.path} has {len(file):,} "
            f"and {listed.path} has {len(listed):,}."
        )
    if file.labels is not None and not (
        listed.labels is None or (file.labels == listed.labels).all()
    ):
        raise FusionkitError(f"{problem}, and the labels in {file.path} and {listed.path} differ.")
    # Without labels, no figure would show that the order is wrong.
    if listed.labels is None and not requested:
        raise FusionkitError(
            f"{problem}. If its rows are in the list's order, say --columns score."
        )
    note(f"{problem}, so the rows of {file.path.name} and {listed.path.name} are paired in order.")
    return attrs.evolve(listed, path=file.path, scores=file.scores, texts=file.texts)


def _with_options(systems: list[SystemScores], options: ScoreOptions) -> Iterator[SystemScores]:
    names = [system.name for system in systems]

    def chosen(option: str, values: Sequence[str | float], name: str) -> list[str]:
        """The option's values for this system, with its own ones last."""
        pairs = sorted((str(value).rpartition("=")[::2] for value in values), key=lambda p: p[0])
        for owner in {owner for owner, _ in pairs} - {"", *names}:
            raise FusionkitError(f"{option}: no system is '{owner}'. {suggest(owner, names)}")
        return [value for owner, value in pairs if owner in ("", name)]

    for system in systems:
        texts = chosen("--failure-code", options.failure_codes, system.name)
        if len(codes := [c for c in map(number_in, texts) if c is not None]) < len(texts):
            raise FusionkitError("--failure-code: give a number, or NAME=number.")
        scale = [system.scale, *map(str.lower, chosen("--scale", options.scales, system.name))][-1]
        if scale is not None and scale not in SCALE_HEADERS:
            raise FusionkitError(f"--scale: there is no '{scale}'. {suggest(scale, SCALE_HEADERS)}")
        if scale == system.scale and scale not in (None, "ln"):
            log.info("%s: its header gives the scale '%s'.", system.name, scale)
        yield attrs.evolve(system, scale=scale, failure_codes=tuple(codes))
