"""Training on a corpus, and scoring a data folder."""

import logging
from pathlib import Path

import attrs

from fusionkit.core.data import Corpus, Data
from fusionkit.core.engine import Engine
from fusionkit.core.errors import FusionkitError, examples, raise_all
from fusionkit.core.model import Model
from fusionkit.core.scoring import score_data
from fusionkit.core.storage import claim_model_folder, save_model
from fusionkit.core.system import System
from fusionkit.core.verdicts import Verdicts, judge
from fusionkit.core.workspace import Workspace
from fusionkit.formats.corpora import read_corpus
from fusionkit.formats.kaldi import read_data
from fusionkit.formats.kaldi_lists import Reading
from fusionkit.formats.results import claim_scores, write_scores
from fusionkit.training.back_end import with_back_end
from fusionkit.training.levels import fit_levels
from fusionkit.workflows.inputs import ModelInput, SystemInput, as_model, as_system

log = logging.getLogger(__name__)


def reading_for(system: System, reading: Reading | None) -> Reading:
    vectors = {name for _, name in system.values_naming("vectors")}
    return attrs.evolve(reading or Reading(), vectors=sorted(vectors))


def as_corpus(corpus: Corpus | str | Path, system: System, reading: Reading | None) -> Corpus:
    raise_all(system.unmet_needs())
    return (
        corpus if isinstance(corpus, Corpus) else read_corpus(corpus, reading_for(system, reading))
    )


def train(
    system: SystemInput,
    corpus: Corpus | str | Path,
    out: str | Path | None = None,
    *,
    workspace: Workspace | None = None,
    reading: Reading | None = None,
) -> Model:
    """Fits the system on the corpus's background and dev, and saves it in `out` if given."""
    system = as_system(system)
    if out:
        claim_model_folder(Path(out))
    corpus = as_corpus(corpus, system, reading)
    with (workspace or Workspace()).open() as engine:
        model = with_back_end(engine, *fit_levels(engine, system, corpus))
    if out:
        save_model(model, out)
    return model


def score(
    model: ModelInput,
    data: Data | str | Path,
    out: str | Path | None = None,
    *,
    workspace: Workspace | None = None,
    reading: Reading | None = None,
) -> Verdicts:
    """Answers every trial of a data folder, and writes the table to `out` if given."""
    model = as_model(model)
    if out:
        claim_scores(Path(out))
    if not isinstance(data, Data):
        data = read_data(data, reading_for(model.system, reading))
    if not len(data.pairs):
        raise FusionkitError(f"{data.name} has no `trials` list, so there is nothing to score.")
    with (workspace or Workspace()).open() as engine:
        verdicts = verdicts_on(engine, model, data)
    if out:
        write_scores(verdicts, out)
    return verdicts


def verdicts_on(engine: Engine, model: Model, data: Data, *, explain: bool = False) -> Verdicts:
    trials = score_data(engine, model.scorer(engine), data)
    for side, role in ((trials.tests, "tests"), (trials.models, "enrolments")):
        assert side.problems is not None
        if bad := [f"{id} ({why})" for id, why in zip(side.ids, side.problems, strict=True) if why]:
            log.warning("%d of the %s are unusable: %s", len(bad), role, examples(bad, 3))
    return judge(model.system, model.back_end, trials, explain=explain)
