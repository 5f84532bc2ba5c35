"""The whole pipeline on a small synthetic corpus, with nothing to download."""

import logging
from pathlib import Path

from fusionkit.core.systems.loading import load_system
from fusionkit.runtime.files import atomic_folder
from fusionkit.runtime.workspace import Workspace
from fusionkit.workflows.run import Run, run

_NOT_SYNTHETIC = '"the demo knows synthetic voices only. Use the model `general`"'
# The preset, scaled down to twenty minutes of background.
OVERRIDES = (
    "extractors.ubm.components=64",
    "classifiers.acoustic.values=[64]",
    "classifiers.phonetic.values=[64]",
    "router.clusters=2",
    'router.attributes=["channel.deviation0"]',
    "quality.speech.examples=30",
    "quality.speech.augmentation.copies=60",
    # Its own voices stay above this likelihood, and real ones below.
    "rejectors.real.use=limit",
    "rejectors.real.attribute=channel.likelihood",
    "rejectors.real.minimum=-53.3",
    f"rejectors.real.reason={_NOT_SYNTHETIC}",
    f"rejectors.no-speech.reason={_NOT_SYNTHETIC}",
)
log = logging.getLogger(__name__)


def demo(out: str | Path = "fusionkit-demo", *, workspace: Workspace | None = None) -> Run:
    """Trains and tests a system on synthetic voices, which needs no data or download.

    It writes the corpus to `out/corpus`, and beside it what `run` writes.
    """
    from fusionkit.synthetic import is_synthetic_corpus, write_corpus

    corpus = Path(out) / "corpus"
    if not is_synthetic_corpus(corpus):
        log.info("Synthesising a corpus of artificial voices in %s", corpus)
        with atomic_folder(corpus) as folder:
            write_corpus(folder)
    system = load_system("selective-fusion", OVERRIDES)
    return run(system, corpus, out, workspace=workspace, title="Demo on synthetic voices")
