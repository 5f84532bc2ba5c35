"""Figures and reports for any score files."""

import logging
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, examples, suggest
from fusionkit.core.state import Array
from fusionkit.core.systems.system import Decision
from fusionkit.evaluation.bootstrap import REPLICATES
from fusionkit.evaluation.metrics import OPERATING_POINTS
from fusionkit.evaluation.score_checks import reversal
from fusionkit.evaluation.summary import Evaluation, summarise
from fusionkit.formats.scores.joining import ScoreOptions, ScoreSet, read_scores
from fusionkit.formats.scores.side_tables import read_conditions, with_speakers
from fusionkit.formats.scores.system_names import ScoreFiles, score_files
from fusionkit.runtime.files import file_digest

MOST_RESAMPLED_TRIALS = 1_000_000
# Stands in for an infinite LLR: about the log of the largest number that a double holds.
_CERTAIN = 700.0
log = logging.getLogger(__name__)


def labelled_scores(
    scores: ScoreFiles, key: str | Path | None, options: ScoreOptions | None
) -> ScoreSet:
    """The targets and non-targets. Scores that are clearly reversed are refused."""
    found = read_scores(scores, key, options).without_spoofs()
    if (labels := found.listed.labels) is None:
        raise FusionkitError(
            f"{found.listed.path} does not say which trials are targets. Give a key with --key."
        )
    for system in (system for system in found.systems if system.scale != "similarity"):
        share, clear = reversal(system.values(), labels)
        option = f"--scale {system.name}=" if len(found.systems) > 1 else "--scale "
        problem = (
            f"{system.name}: the scores look reversed: a target scores below a non-target "
            f"{share:.0%} of the time. For distances, say {option}distance. Otherwise check the "
            f"labels, or take the scores as they are with {option}similarity."
        )
        if clear:
            raise FusionkitError(problem)
        if share > 0.75:
            found.note(problem)
    return found


def evaluate(
    scores: ScoreFiles,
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
    """Each system's figures. Without `replicates`, intervals are given up to a million trials.

    `scores` are paths, texts such as `ecapa=FILE`, or a mapping of names to paths. `plots` is a
    folder for each plot, as `svg`, `png` or `pdf`.
    """
    others = key, conditions, utt2spk, options and options.nontargets
    inputs = [*(file.path for file in score_files(scores)), *(Path(p) for p in others if p)]
    if report:
        from fusionkit.reports.pages import claim_report

        claim_report(Path(report), inputs)
    found = labelled_scores(scores, key, options)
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
        {
            name: _finite(name, s, found)
            for name, s in zip(trials.columns, trials.scores.T, strict=True)
        },
        trials.targets,
        speakers=speakers,
        conditions=_conditions(found, conditions, by),
        signs={
            s.name: s.decided("target") * 1 - s.decided("nontarget")
            for s in found.systems
            if s.answers is not None
        },
        points=points,
        replicates=replicates,
    )
    if unscaled := [
        s.name
        for s in found.systems
        if not s.scale and not evaluation.figures[s.name].metrics.calibrated
    ]:
        notes.append(
            f"Cllr and actDCF take {examples(unscaled)} as natural-log likelihood ratios, and find "
            "them uncalibrated. For log10 or plain ratios, say --scale log10 or --scale lr."
        )
    for note in (notes := [*notes, *evaluation.notes]):
        log.info("%s", note)
    counted = f"without {found.spoofs:,} spoof trials" if found.spoofs else ""
    evaluation = attrs.evolve(evaluation, notes=[*found.notes, *notes], counted=counted)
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


def _finite(name: str, llr: Array, found: ScoreSet) -> Array:
    """An infinite LLR ranks beyond every other."""
    if not (infinite := np.isinf(llr)).any():
        return llr
    extreme = min(float(np.abs(llr[np.isfinite(llr)]).max(initial=0)) * 2 + _CERTAIN, 1e308)
    if wrong := (infinite & ((llr > 0) != found.trials.targets)).sum():
        found.note(
            f"{name}: {wrong:,} infinite LLRs point the wrong way, so the true Cllr is infinite. "
            f"Here they count as ±{extreme:.0f}. If they mark failures, say --failure-code."
        )
    return np.clip(llr, -extreme, extreme)


def _conditions(
    found: ScoreSet, table: str | Path | None, by: str | None
) -> tuple[list[str], Array] | None:
    if table:
        return read_conditions(Path(table), found.listed, by)
    if not by:
        return None
    if by not in (groups := found.listed.conditions()):
        raise FusionkitError(
            f"{found.listed.path} has no column '{by}' to break results down by. "
            f"{suggest(by, groups)} A separate table goes in --conditions."
        )
    values = groups[by].str.strip_chars()
    return values.unique().sort().to_list(), values.rank("dense").to_numpy() - 1
