"""Searches a corpus for the best variant of a system, and writes it."""

from pathlib import Path

import attrs

from fusionkit.formats.data import Corpus
from fusionkit.formats.kaldi.lists import Reading
from fusionkit.formats.outputs import claim_output
from fusionkit.runtime.files import write_text
from fusionkit.runtime.workspace import Workspace
from fusionkit.training.scorers import fit_scorers
from fusionkit.training.search import Search, search_trials, searcher_for
from fusionkit.workflows.inputs import SystemInput, as_corpus, as_system

MARK = "# Written by `fusionkit search`."


def search(
    system: SystemInput,
    corpus: Corpus | str | Path,
    out: str | Path | None = None,
    *,
    most_clusters: int = 4,
    workspace: Workspace | None = None,
    reading: Reading | None = None,
) -> Search:
    """Searches dev for a system's best resolutions and routing, and never looks at eval.

    It writes the best system to `out`, as plain TOML.
    """
    if out:
        claim_output(
            Path(out), MARK.encode(), [Path(system)] if isinstance(system, str | Path) else []
        )
    searcher = searcher_for(as_system(system), most_clusters)
    corpus = as_corpus(corpus, searcher.system, reading)
    with (workspace or Workspace()).open() as engine:
        _, trials = fit_scorers(engine, attrs.evolve(searcher.system, calibration=None), corpus)
        result = search_trials(engine, searcher, trials)
    if out:
        write_text(Path(out), f"{MARK}\n{result.system.toml()}")
    return result
