"""Fuses and calibrates score files, with the same fusion as audio systems."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, examples, raise_all
from fusionkit.core.state import as_state
from fusionkit.core.systems.loading import load_system
from fusionkit.core.trials import ENROLMENT, Trials, has_both
from fusionkit.evaluation.summary import Evaluation, summarise
from fusionkit.formats.scores.joining import ScoreOptions, read_scores
from fusionkit.formats.scores.side_tables import with_quality, with_speakers
from fusionkit.formats.scores.writing import Form, claim_scores, write_scores
from fusionkit.recognition.fusion import Fusion
from fusionkit.recognition.model import Model
from fusionkit.recognition.model_folder import ModelInput, as_model, claim_model_folder, save_model
from fusionkit.recognition.results import TrialResults
from fusionkit.training.fusion import FOLDS, cross_validate
from fusionkit.workflows.evaluate import labelled_scores
from fusionkit.workflows.inputs import SystemInput, as_system

DEFAULT_SYSTEM = {"fuser": {"use": "auto"}}
log = logging.getLogger(__name__)


@attrs.frozen(eq=False)
class TrainedFusion:
    """`validation` is None where the trials are too few to hold any out."""

    model: Model
    validation: Evaluation | None
    folds: str


def train_fusion(
    scores: Sequence[str | Path],
    key: str | Path | None = None,
    out: str | Path | None = None,
    *,
    quality: str | Path | None = None,
    system: SystemInput | None = None,
    utt2spk: str | Path | None = None,
    options: ScoreOptions | None = None,
) -> TrainedFusion:
    """One score file means calibration. The default system picks its fuser by cross-validation."""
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
    if not has_both(found.trials.targets):
        raise FusionkitError("Training needs both target and nontarget trials.")
    trials = with_speakers(found.trials, found.listed, Path(utt2spk) if utt2spk else None)
    if quality:
        trials = with_quality(trials, found.listed, Path(quality))
    raise_all(
        f"{'.'.join(place)}: {text} Attributes come from the --quality table."
        for place, text in chosen.unknown_attributes(trials.tests.quality)
    )
    trials, folds = _foldable(trials.in_order() if found.listed.has_ids else trials, bool(utt2spk))
    inputs = {
        "columns": np.array(trials.columns),
        "attributes": np.array(trials.attribute_names, str),
        "failure_codes": np.array(found.failure_codes, float).reshape(-1, 2),
    }
    model = Model(None, Fusion.fit(chosen, trials), score_files=as_state(inputs))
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
    scores: Sequence[str | Path],
    out: str | Path | None = None,
    *,
    quality: str | Path | None = None,
    trials: str | Path | None = None,
    options: ScoreOptions | None = None,
    form: Form = "tsv",
) -> TrialResults:
    """`trials`, a list or a key, sets the trials and their order. By default, all are used."""
    model = as_model(fusion)
    if model.scorers:
        raise FusionkitError("This model scores audio. Use it with `score`, or `fuse train` one.")
    if out:
        claim_scores(Path(out), form, [Path(path) for path in (*scores, quality, trials) if path])
    inputs = model.score_files
    found = read_scores(scores, trials, options)
    table = _in_trained_order(found.trials, inputs["columns"].tolist())
    for column, code in inputs["failure_codes"]:
        if count := (failed := table.scores[:, int(column)] == code).sum():
            table.scores[failed, int(column)] = np.nan
            log.warning("%s: %d trials hold its failure code.", table.columns[int(column)], count)
    if wanted := inputs["attributes"].tolist():
        if not quality:
            raise FusionkitError(f"This fusion needs --quality, with {examples(wanted)}.")
        table = _with_attributes(with_quality(table, found.listed, Path(quality)), wanted, quality)
    results = model.fusion.apply(table)
    if out:
        write_scores(results, out, form, sided=len(found.listed.tests[0]) == 2)
    return results


def _in_trained_order(trials: Trials, trained: list[str]) -> Trials:
    given = list(trials.columns)
    if len(given) != len(trained):
        raise FusionkitError(
            f"This fusion needs {len(trained)} score files: {examples(trained, 20)}."
        )
    places = [_likest(name, given) for name in trained]
    if sorted(places) == list(range(len(given))):
        trials = trials.with_columns(given[place] for place in places)
    if list(trials.columns) != trained and len(trained) > 1:
        pairs = (f"{new} as {old}" for new, old in zip(trials.columns, trained, strict=True))
        log.warning("Taking %s.", examples(pairs, 20))
    return attrs.evolve(trials, columns=tuple(trained), classifiers=tuple(trained))


def _likest(name: str, others: Sequence[str]) -> int:
    """Which one name shares most words with this, as `eval.ecapa` and `dev.ecapa` do; or -1."""
    words = [set(re.findall(r"[^\W_]+", text.lower())) for text in (name, *others)]
    shared = [
        len(words[0] & own) + (name == text) for own, text in zip(words[1:], others, strict=True)
    ]
    return shared.index(max(shared)) if shared.count(max(shared)) == 1 else -1


def _with_attributes(trials: Trials, wanted: list[str], source: str | Path) -> Trials:
    """Exactly the trained attributes. A category that does not occur here is 0 throughout."""
    columns = {name.partition("=")[0] for name in trials.tests.quality}
    if lacking := {name.removeprefix(ENROLMENT).partition("=")[0] for name in wanted} - columns:
        raise FusionkitError(f"{source} lacks the columns {examples(sorted(lacking))}.")
    enrolled = [name.removeprefix(ENROLMENT) for name in wanted if name.startswith(ENROLMENT)]
    if enrolled and not trials.models.quality:
        raise FusionkitError(f"{source} must describe the models too, as it did in training.")
    tested = [name for name in wanted if not name.startswith(ENROLMENT)]
    models, tests = (
        attrs.evolve(side, quality={n: side.quality.get(n, np.zeros(len(side.ids))) for n in names})
        for side, names in ((trials.models, enrolled), (trials.tests, tested))
    )
    return attrs.evolve(trials, models=models, tests=tests)
