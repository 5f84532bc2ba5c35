"""Fuses and calibrates score files, with the same fusion as audio systems."""

from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, examples, raise_all
from fusionkit.core.systems.loading import load_system
from fusionkit.core.trials import Trials, has_both
from fusionkit.evaluation.summary import Evaluation, summarise
from fusionkit.formats.scores.joining import ScoreOptions, SystemScores, read_scores
from fusionkit.formats.scores.side_tables import (
    SideTable,
    with_attributes,
    with_speakers,
    with_trained_quality,
)
from fusionkit.formats.scores.system_names import ScoreFiles, score_files
from fusionkit.formats.scores.writing import Form, claim_scores, write_scores
from fusionkit.recognition.fusion import Fusion
from fusionkit.recognition.model import Model
from fusionkit.recognition.model_folder import ModelInput, as_model, claim_model_folder, save_model
from fusionkit.recognition.results import TrialResults
from fusionkit.training.fusion import FOLDS, cross_validate
from fusionkit.workflows.evaluate import labelled_scores
from fusionkit.workflows.fusion_inputs import as_trained, described
from fusionkit.workflows.inputs import SystemInput, as_system

DEFAULT_SYSTEM = {"fuser": {"use": "auto"}}


@attrs.frozen(eq=False)
class TrainedFusion:
    """What `train_fusion` made, with its cross-validated figures.

    `validation` is None where the trials are too few to hold any out.
    """

    model: Model
    validation: Evaluation | None
    folds: str


def train_fusion(
    scores: ScoreFiles,
    key: str | Path | None = None,
    out: str | Path | None = None,
    *,
    quality: str | Path | None = None,
    system: SystemInput | None = None,
    utt2spk: str | Path | None = None,
    options: ScoreOptions | None = None,
) -> TrainedFusion:
    """Learns to turn score files into one calibrated LLR, and saves the result in `out`.

    One score file means calibration. The default system picks its fuser by cross-validation.

    `scores` are paths, texts such as `ecapa=FILE`, or a mapping of names to paths.
    """
    chosen = attrs.evolve(
        as_system(system or DEFAULT_SYSTEM),
        classifiers={},
        quality={},
        extractors={},
        degradations={},
    )
    if out:
        claim_model_folder(Path(out), chosen)
    found = labelled_scores(scores, key, options)
    if not has_both((trials := found.for_fusion()).targets):
        raise FusionkitError("Training needs both target and nontarget trials.")
    trials, units = with_speakers(trials, found.listed, Path(utt2spk) if utt2spk else None), {}
    if quality:
        attributes = (side := SideTable.read(Path(quality))).attributes()
        trials = with_attributes(trials, found.listed, side, attributes.values)
        units = attributes.units
    raise_all(
        f"{'.'.join(place)}: {text} Attributes come from the --quality table."
        for place, text in chosen.unknown_attributes(trials.tests.quality)
    )
    trials, folds = _foldable(trials.in_order() if found.listed.has_ids else trials, bool(utt2spk))
    model = Model(None, Fusion.fit(chosen, trials), score_files=described(found, trials, units))
    linear = load_system({})
    singles = {
        name: cross_validate(linear, trials.with_classifiers([name])) for name in trials.columns
    }
    llrs = {"linear fusion": cross_validate(linear, trials)} if len(singles) > 1 else {}
    if quality or system:
        llrs = {
            "quality-aware fusion" if quality else "this system": cross_validate(chosen, trials)
        } | llrs
    held_out = np.flatnonzero(np.isfinite([*singles.values(), *llrs.values()]).any(0))
    validation = None
    if has_both(labels := trials.targets[held_out]):
        alone = summarise({name: llr[held_out] for name, llr in singles.items()}, labels).figures
        best = min(alone, key=lambda name: alone[name].metrics.cllr)
        llrs[f"best single system: {best}"] = singles[best]
        kept = {name: llr[held_out] for name, llr in llrs.items()}
        validation = summarise(kept, labels, speakers=trials.take(held_out).speakers())
        validation = validation.held_out_of(len(trials))
    if out:
        save_model(model, out)
    return TrainedFusion(model, validation, folds)


def _foldable(trials: Trials, speakers_given: bool) -> tuple[Trials, str]:
    """Trials that can be split into folds, and a sentence on how they are."""
    if trials.folds(FOLDS):
        if speakers_given:
            return trials, "Folds are speaker-disjoint."
        return trials, (
            "Speakers are not known: folds keep together the ids that target trials join, and "
            "may still share a speaker. Give --utt2spk to be sure."
        )
    order = np.lexsort([*trials.scores.T, trials.targets])
    rows = np.argsort(order)
    sides = {
        name: attrs.evolve(
            side,
            index=np.arange(len(trials)),
            ids=side.ids[side.index],
            quality={key: values[side.index] for key, values in side.quality.items()},
            speakers=rows,
        )
        for name, side in (("models", trials.models), ("tests", trials.tests))
    }
    return attrs.evolve(trials, **sides).take(order), (  # type: ignore[arg-type]
        "Speakers are not known, or too few: folds are not speaker-disjoint, so these figures "
        "may be too good."
    )


def apply_fusion(
    fusion: ModelInput,
    scores: ScoreFiles,
    out: str | Path | None = None,
    *,
    quality: str | Path | None = None,
    trials: str | Path | None = None,
    options: ScoreOptions | None = None,
    form: Form = "tsv",
    allow_mismatch: bool = False,
) -> TrialResults:
    """Fuses or calibrates score files with what `train_fusion` made, and writes them to `out`.

    `trials`, a list or a key, sets the trials and their order. By default, all are used.

    Scores that do not fit the system that was trained are refused, unless `allow_mismatch`.
    """
    model = as_model(fusion)
    if model.scorers:
        raise FusionkitError("This model scores audio. Use it with `score`, or `fuse train` one.")
    if out:
        others = (Path(path) for path in (quality, trials) if path)
        claim_scores(Path(out), form, [*(file.path for file in score_files(scores)), *others])
    if (wanted := model.score_files["attributes"].tolist()) and not quality:
        raise FusionkitError(f"This fusion needs --quality, with {examples(wanted)}.")
    found = read_scores(scores, trials, options := options or ScoreOptions())
    if out and not found.listed.has_ids and form != "tsv":
        raise FusionkitError(f"The {form} form needs ids. Give the list of trials with --trials.")
    table = as_trained(found, model, options, allow_mismatch=allow_mismatch)
    if wanted and quality:
        units = dict(model.score_files.get("units", ()))
        table = with_trained_quality(table, found.listed, Path(quality), wanted, units)
    results = _still_withheld(model.fusion.apply(table), found.systems)
    if out:
        write_scores(results, out, form, sided=len(found.listed.tests[0]) == 2)
    return results


def _still_withheld(results: TrialResults, systems: Sequence[SystemScores]) -> TrialResults:
    """A recording that fusionkit found unusable or atypical is so, whatever others scored."""
    void = np.zeros(len(results.llr), bool)
    for system in systems:
        if system.answers is None:
            continue
        refused = system.refused
        rows = (refused & ~void) | (system.decided("atypical") & (results.decision_codes != 0))
        void |= refused
        decisions, reasons = (column.fill_null("").to_numpy() for column in system.answers)
        results = attrs.evolve(
            results,
            llr=np.where(refused, 0.0, results.llr),
            unbounded=np.where(refused, 0.0, results.unbounded),
            decisions=np.where(rows, decisions, results.decisions),
            reasons=np.where(rows, reasons, results.reasons),
        )
    return results
