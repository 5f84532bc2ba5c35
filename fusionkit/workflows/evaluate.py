"""Figures and reports for any score files."""

import logging
from collections.abc import Sequence
from pathlib import Path

import attrs

from fusionkit.core.errors import FusionkitError, suggest
from fusionkit.core.state import Array
from fusionkit.core.systems.system import Decision
from fusionkit.evaluation.bootstrap import REPLICATES
from fusionkit.evaluation.metrics import OPERATING_POINTS
from fusionkit.evaluation.summary import Evaluation, summarise
from fusionkit.formats.scores.joining import ScoreOptions, ScoreSet, read_scores
from fusionkit.formats.scores.side_tables import read_conditions, with_speakers
from fusionkit.formats.scores.trial_lists import shown
from fusionkit.runtime.files import file_digest

MOST_RESAMPLED_TRIALS = 1_000_000
log = logging.getLogger(__name__)


def labelled_scores(
    scores: Sequence[str | Path], key: str | Path | None, options: ScoreOptions | None
) -> ScoreSet:
    found = read_scores(scores, key, options)
    if found.trials.labels is None:
        raise FusionkitError(
            f"{key or scores[0]} does not say which trials are targets. Give a key with --key."
        )
    return found


def evaluate(
    scores: Sequence[str | Path] | str | Path,
    key: str | Path | None = None,
    *,
    options: ScoreOptions | None = None,
    conditions: str | Path | None = None,
    by: str | None = None,
    utt2spk: str | Path | None = None,
    points: Sequence[Decision] = OPERATING_POINTS,
    replicates: int | None = None,
    report: str | Path | None = None,
    plots: str | Path | None = None,
    plot_format: str = "svg",
) -> Evaluation:
    """Without `replicates`, intervals are given for up to a million trials."""
    paths = [Path(scores)] if isinstance(scores, str | Path) else [Path(path) for path in scores]
    inputs = [*paths, *(Path(path) for path in (key, conditions, utt2spk) if path)]
    if report:
        from fusionkit.reports.pages import claim_report

        claim_report(Path(report), inputs)
    found = labelled_scores(paths, key, options)
    trials, notes, speakers = found.trials, [], None
    if replicates is None:
        replicates = REPLICATES if len(trials) <= MOST_RESAMPLED_TRIALS else 0
        notes += [] if replicates else ["With this many trials, intervals need --bootstrap N."]
    if replicates and found.listed.has_ids:
        speakers = with_speakers(
            trials, found.listed, Path(utt2spk) if utt2spk else None
        ).speakers()
        notes += [] if utt2spk else ["Intervals take ids joined by target trials as one speaker."]
    evaluation = summarise(
        dict(zip(trials.columns, trials.scores.T, strict=True)),
        trials.targets,
        speakers=speakers,
        conditions=_conditions(found, conditions, by),
        signs=found.signs,
        points=points,
        replicates=replicates,
    )
    for note in (notes := [*notes, *evaluation.notes]):
        log.info("%s", note)
    evaluation = attrs.evolve(evaluation, notes=[*found.notes, *notes])
    if report or plots:
        from fusionkit.reports import pages
        from fusionkit.reports.evaluation import evaluation_page, evaluation_plots

        drawn = evaluation_plots(evaluation)
        if plots:
            pages.save_plots(drawn, Path(plots), plot_format)
        if report:
            sources = {str(path): f"SHA-256 {file_digest(path)}" for path in inputs}
            title = f"Evaluation of {', '.join(trials.columns)}"
            page = evaluation_page(evaluation, drawn, title=title, sources=sources)
            pages.write_report(Path(report), page)
    return evaluation


def _conditions(
    found: ScoreSet, table: str | Path | None, by: str | None
) -> tuple[list[str], Array] | None:
    if table:
        return read_conditions(Path(table), found.listed, by)
    if not by:
        return None
    if by not in (groups := found.listed.groups):
        raise FusionkitError(
            f"{found.listed.path} has no column '{by}' to break results down by. "
            f"{suggest(by, groups)} A separate table goes in --conditions."
        )
    return [shown(value) for value in groups[by][0]], groups[by][1]
