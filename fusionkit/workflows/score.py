"""`score`: answers the trials of a data folder."""

from pathlib import Path

from fusionkit.formats.data import Data
from fusionkit.formats.kaldi.data_folder import read_data
from fusionkit.formats.kaldi.lists import Reading
from fusionkit.formats.scores.writing import claim_scores, write_scores
from fusionkit.recognition.model_folder import ModelInput
from fusionkit.recognition.recognizer import Recognizer
from fusionkit.recognition.results import TrialResults
from fusionkit.runtime.workspace import Workspace
from fusionkit.workflows.inputs import reading_for


def score(
    model: ModelInput,
    data: Data | str | Path,
    out: str | Path | None = None,
    *,
    workspace: Workspace | None = None,
    reading: Reading | None = None,
) -> TrialResults:
    """The answer to every trial of a data folder. The table is written to `out`, if given."""
    recognizer = Recognizer(model, workspace or Workspace())
    if out:
        claim_scores(Path(out))
    if not isinstance(data, Data):
        data = read_data(data, reading_for(recognizer.model.system, reading))
    results = recognizer.score(data)
    if out:
        write_scores(results, out)
    return results
