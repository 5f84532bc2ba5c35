"""A whole experiment: train, score eval, evaluate and report."""

import json
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from fusionkit.core.component import Table
from fusionkit.core.errors import FusionkitError, raise_all
from fusionkit.core.state import digest
from fusionkit.core.systems.loading import load_system
from fusionkit.core.trials import Trials, has_both
from fusionkit.evaluation.analyses import analysis_tables
from fusionkit.evaluation.summary import Evaluation, summarise
from fusionkit.formats.data import Corpus, Data
from fusionkit.formats.kaldi.lists import Reading
from fusionkit.formats.outputs import claim_output
from fusionkit.formats.scores.side_tables import read_conditions
from fusionkit.formats.scores.trial_lists import TrialList
from fusionkit.formats.scores.writing import claim_scores, write_scores
from fusionkit.recognition.fusion import Fusion
from fusionkit.recognition.model import Model
from fusionkit.recognition.model_folder import claim_model_folder, save_model
from fusionkit.recognition.recognizer import Recognizer
from fusionkit.recognition.results import TrialResults
from fusionkit.runtime.files import write_text
from fusionkit.runtime.workspace import Workspace
from fusionkit.training.fusion import with_fusion
from fusionkit.training.scorers import fit_scorers, origin_of
from fusionkit.workflows.inputs import SystemInput, as_corpus, as_system

_METRICS_MARK = b'{\n "fused": {\n  "trials":'


@attrs.frozen(eq=False)
class Run:
    """What `run` made: the model, its answers on eval, and their figures.

    `evaluation` has `fused` and then each classifier. `tables` describe the system at work.
    """

    model: Model
    results: TrialResults
    evaluation: Evaluation
    tables: Sequence[Table]


def run(
    system: SystemInput,
    corpus: Corpus | str | Path,
    out: str | Path | None = None,
    *,
    workspace: Workspace | None = None,
    reading: Reading | None = None,
    title: str = "Speaker verification",
    plots: str | None = None,
) -> Run:
    """Trains a system, scores the corpus's eval part and evaluates it.

    `out` gets the model, the scores, the figures and a report. `plots`, a format such as `svg`,
    also saves each plot there.
    """
    from fusionkit.reports import pages
    from fusionkit.reports.evaluation import evaluation_page, evaluation_plots

    system = as_system(system)
    if folder := Path(out) if out else None:
        claim_model_folder(folder / "model", system)
        claim_scores(folder / "scores.tsv")
        claim_output(folder / "metrics.json", _METRICS_MARK)
        pages.claim_report(folder / "report.html")
    corpus = as_corpus(corpus, system, reading)
    raise_all(corpus.problems())
    if not corpus.eval or corpus.eval.labels is None or not has_both(corpus.eval.labels):
        raise FusionkitError(
            "`run` needs eval/ with target and nontarget trials. Without, use `train` and `score`."
        )
    conditions = _conditions(corpus.eval)
    workspace = workspace or Workspace()
    with workspace.open() as engine:
        scorers, dev = fit_scorers(engine, system, corpus)
        model = with_fusion(engine, scorers, dev, origin_of(engine, corpus))
    results = Recognizer(model, workspace).score(corpus.eval, explain=True)
    trials, threshold = results.trials, system.decision.threshold
    evaluation = summarise(
        {"fused": results.llr} | calibrated_classifiers(dev, trials),
        trials.targets,
        speakers=trials.speakers(),
        conditions=conditions,
        signs={"fused": results.decision_codes},
    )
    result = Run(
        model, results, evaluation, [*analysis_tables(results, threshold), *model.describe()]
    )
    if folder:
        drawn = evaluation_plots(evaluation, results, threshold)
        sources = {"model": model.id} | {
            name: _described(getattr(corpus, name)) for name in ("background", "dev", "eval")
        }
        page = evaluation_page(
            evaluation,
            drawn,
            title=title,
            sources=sources,
            tables=result.tables,
            system=system.toml(),
        )
        save_model(model, folder / "model")
        write_scores(results, folder / "scores.tsv")
        write_text(folder / "metrics.json", json.dumps(evaluation.as_json(), indent=1) + "\n")
        pages.write_report(folder / "report.html", page)
        if plots:
            pages.save_plots(drawn, folder / "plots", plots)
    return result


def calibrated_classifiers(dev: Trials, trials: Trials) -> dict[str, np.ndarray]:
    """Each classifier alone, through a logistic calibration on dev. No evidence is an LLR of 0."""
    plain = load_system({"calibration": "none"})
    dev = dev.take(dev.regular)
    llrs = {}
    for name in dict.fromkeys(trials.classifiers):
        own = dev.with_classifiers([name])
        llrs[name] = np.zeros(len(trials))
        if has_both(own.targets[np.isfinite(own.scores).all(1)]):
            llrs[name] = Fusion.fit(plain, own).apply(trials.with_classifiers([name])).llr
    return llrs


def _conditions(data: Data) -> tuple[list[str], np.ndarray] | None:
    if not (path := Path(data.name) / "conditions.tsv").is_file():
        return None
    listed = TrialList(
        path.with_name("trials"),
        [(name,) for name in data.models],
        [(test.id,) for test in data.tests],
        data.pairs,
    )
    return read_conditions(path, listed, None)


def _described(data: Data) -> str:
    speakers = {recording.speaker for recording in data.recordings}
    content = digest(sorted(recording.key for recording in data.recordings))
    return (
        f"{data.name}: {len(data.recordings):,} recordings, {len(speakers - {None}):,} speakers, "
        f"{len(data.pairs):,} trials; content {content}"
    )
