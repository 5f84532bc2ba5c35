"""`adapt`: a model for the user's own recordings, from a trained one and a little data."""

import logging
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, examples
from fusionkit.core.recording import Recording
from fusionkit.core.state import state_digest
from fusionkit.core.systems.loading import load_system
from fusionkit.core.trials import has_both
from fusionkit.evaluation.summary import Evaluation, summarise
from fusionkit.formats.data import Data
from fusionkit.formats.kaldi.lists import Reading
from fusionkit.formats.population import read_population
from fusionkit.formats.population import unlabelled as without_labels
from fusionkit.recognition.fusion import Fusion
from fusionkit.recognition.model import Model, Origin, Scorers
from fusionkit.recognition.model_folder import ModelInput, claim_model_folder, save_model
from fusionkit.recognition.pipeline import Pipeline
from fusionkit.recognition.recognizer import Recognizer
from fusionkit.recognition.trial_scoring import score_data
from fusionkit.runtime.engine import Engine
from fusionkit.runtime.workspace import Workspace
from fusionkit.training import adaptation
from fusionkit.training.scorers import scored
from fusionkit.training.validation import validation_of
from fusionkit.workflows.inputs import reading_for

BEFORE, FUSION, CLASSIFIERS, BOTH = (
    "before",
    "new fusion",
    "new classifiers",
    "new classifiers and fusion",
)
_LEAST_SPEAKERS, _LEAST_RECORDINGS = 4, 10
_NO_HELP = "Adapting did not help on held-out speakers, so the model scores as it did before."
log = logging.getLogger(__name__)


@attrs.frozen(eq=False)
class Adaptation:
    """An adapted model, and what was learned on the way.

    With labels, `validation` holds the held-out figures of each way to adapt, after those of the
    first model, and `kept` names the best. `speakers_valid` says whether speakers who were enrolled
    with the first model work with this one, or need `Speakers.rebuild`.
    """

    model: Model
    validation: Evaluation | None
    kept: str
    speakers_valid: bool


def adapt(
    model: ModelInput,
    data: str | Path,
    out: str | Path | None = None,
    *,
    unlabelled: bool = False,
    report: str | Path | None = None,
    workspace: Workspace | None = None,
    reading: Reading | None = None,
) -> Adaptation:
    """Adapts a model to a Kaldi folder or a folder of audio, and saves it in `out` if given.

    Where the data names no speakers, or with `unlabelled`, only the classifiers adapt. `report`
    names a page to write, with the validation. Raises FusionkitError for too little data.
    """
    recognizer = Recognizer(model)
    first, scorers = recognizer.model, recognizer.scorers
    population = read_population(data, reading_for(first.system, reading))
    own = without_labels(population.data) if unlabelled else population.data
    _claim(first, own, out, report)
    with (workspace or Workspace()).open() as opened:
        engine = attrs.evolve(opened, store=opened.store.with_states(scorers.extractors))
        pool, checksums = _usable(engine, first, scorers, own)
        moved = adaptation.adapted_scorers(engine, scorers, pool)
        if state_digest(moved.states) == state_digest(scorers.states):
            moved = scorers
        if own.labels is not None:
            result = _with_labels(engine, first, (scorers, moved), own, pool)
        elif moved is scorers:
            raise FusionkitError("None of this model's classifiers can adapt without labels.")
        else:
            result = Adaptation(
                Model(moved, first.fusion, first.validation), None, CLASSIFIERS, False
            )
    warnings = [*(() if unlabelled else population.warnings), *[_NO_HELP] * (result.kept == BEFORE)]
    seen = sorted({*first.origin.checksums, *checksums})
    origin = Origin(
        tuple(seen), first.id, Path(data).resolve().name, own.labels is not None, tuple(warnings)
    )
    result = attrs.evolve(result, model=attrs.evolve(result.model, origin=origin))
    for warning in warnings:
        log.warning("%s", warning)
    if out:
        save_model(result.model, out)
    if report and result.validation:
        _write_report(result.model, result.validation, Path(report))
    return result


def _claim(first: Model, data: Data, out: str | Path | None, report: str | Path | None) -> None:
    if out:
        claim_model_folder(Path(out), first.system)
        if first.manifest and first.manifest.parent.resolve() == Path(out).resolve():
            raise FusionkitError(f"{out} is the model to adapt. Choose another folder.")
    if report:
        from fusionkit.reports.pages import claim_report

        if data.labels is None:
            raise FusionkitError("--report shows a validation, which needs labelled speakers.")
        claim_report(Path(report))


def _usable(
    engine: Engine, model: Model, scorers: Scorers, data: Data
) -> tuple[list[Recording], list[str]]:
    """The recordings that hold speech, each once, and the short checksums of their audio."""
    pipeline = Pipeline.of(scorers, engine.store)
    measured = list(engine.map(pipeline.measure, data.recordings, f"Reading {data.name}"))
    itself = np.arange(len(measured)).repeat(2).reshape(-1, 2)
    each = {str(number): [recording] for number, recording in enumerate(data.recordings)}
    results = model.fusion.apply(
        score_data(engine, pipeline, Data("", [], each, data.recordings, itself))[0]
    )
    kept, left_out = dict[str, Recording](), []
    for recording, found, decision, reason in zip(
        data.recordings, measured, results.decisions, results.reasons, strict=True
    ):
        if decision == "unusable":
            left_out.append(f"{recording.id} ({reason})")
            continue
        twin = kept.setdefault(found.checksum, recording)
        if twin is not recording and data.labels is not None:
            raise FusionkitError(f"{twin.id} and {recording.id} are the same audio. Remove one.")
    if left_out:
        log.warning("%d recordings are left out: %s", len(left_out), examples(left_out, 3))
    if len(kept) < _LEAST_RECORDINGS:
        raise FusionkitError(
            f"Adapting needs {_LEAST_RECORDINGS} usable recordings, not {len(kept)}."
        )
    return list(kept.values()), [checksum[:16] for checksum in kept]


def _with_labels(
    engine: Engine,
    first: Model,
    choices: tuple[Scorers, Scorers],
    data: Data,
    pool: Sequence[Recording],
) -> Adaptation:
    assert data.labels is not None
    if len({r.speaker for r in pool}) < _LEAST_SPEAKERS or not has_both(data.labels):
        raise FusionkitError(
            f"Adapting with labels needs {_LEAST_SPEAKERS} speakers, with two recordings each. "
            "With fewer, use --unlabelled."
        )
    scorers, moved = choices
    trials, same_audio = scored(engine, scorers, data)
    trials, data = trials.take(~same_audio), data.take(~same_audio)
    correction = first.system.adaptation or load_system({"adaptation": "correction"}).adaptation
    system = attrs.evolve(first.system, adaptation=correction)
    refitting = attrs.evolve(first, fusion=Fusion(system, first.fusion.states))
    options = {BEFORE: (scorers, trials), FUSION: (scorers, trials)}
    if moved is not scorers:
        held_out = adaptation.held_out_trials(engine, scorers, data, pool)
        options |= dict.fromkeys((CLASSIFIERS, BOTH), (moved, held_out))
    llrs = {
        name: adaptation.held_out_llrs(refitting, own)
        if name in (FUSION, BOTH)
        else first.fusion.apply(own).llr
        for name, (_, own) in options.items()
    }
    figures = summarise(llrs, trials.targets, speakers=trials.speakers())
    kept = min(llrs, key=lambda name: figures.figures[name].metrics.cllr)
    chosen, trials = options[kept]
    fusion = (
        adaptation.adapted_fusion(refitting, trials) if kept in (FUSION, BOTH) else first.fusion
    )
    return Adaptation(
        Model(chosen, fusion, validation_of(trials, llrs[kept])), figures, kept, chosen is scorers
    )


def _write_report(model: Model, validation: Evaluation, path: Path) -> None:
    from fusionkit.reports.evaluation import evaluation_page, evaluation_plots
    from fusionkit.reports.pages import write_report

    origin = model.origin
    sources = {
        "model": model.id,
        "adapted from": origin.adapted_from,
        "adapted on": origin.adapted_on,
    }
    validation = attrs.evolve(validation, notes=[*validation.notes, *origin.warnings])
    page = evaluation_page(
        validation,
        evaluation_plots(validation),
        title="Adaptation, on held-out speakers",
        sources=sources,
    )
    write_report(path, page)
