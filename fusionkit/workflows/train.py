"""`train`: fits a system on a corpus."""

from pathlib import Path

from fusionkit.formats.data import Corpus
from fusionkit.formats.kaldi.lists import Reading
from fusionkit.recognition.model import Model
from fusionkit.recognition.model_folder import claim_model_folder, save_model
from fusionkit.runtime.workspace import Workspace
from fusionkit.training.fusion import with_fusion
from fusionkit.training.scorers import fit_scorers, origin_of
from fusionkit.workflows.inputs import SystemInput, as_corpus, as_system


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
        claim_model_folder(Path(out), system)
    corpus = as_corpus(corpus, system, reading)
    with (workspace or Workspace()).open() as engine:
        model = with_fusion(engine, *fit_scorers(engine, system, corpus), origin_of(engine, corpus))
    if out:
        save_model(model, out)
    return model
