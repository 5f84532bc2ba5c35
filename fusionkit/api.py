"""What a program imports from `fusionkit`."""

from fusionkit.core.cache import Cache
from fusionkit.core.data import Corpus, Data
from fusionkit.core.loading import load_system
from fusionkit.core.model import Model
from fusionkit.core.registry import Registry
from fusionkit.core.storage import load_model, save_model
from fusionkit.core.system import Decision, System
from fusionkit.core.verdicts import Verdicts
from fusionkit.core.workspace import Workspace
from fusionkit.evaluation.comparison import Comparison
from fusionkit.evaluation.metrics import Metrics, compute_metrics
from fusionkit.evaluation.summary import Evaluation, summarise
from fusionkit.formats.audio import recording_of
from fusionkit.formats.corpora import read_corpus
from fusionkit.formats.joining import ScoreOptions
from fusionkit.formats.kaldi import read_data
from fusionkit.formats.kaldi_lists import Reading
from fusionkit.formats.results import write_scores
from fusionkit.workflows.catalogue import describe_plugin, list_plugins
from fusionkit.workflows.checking import check
from fusionkit.workflows.comparing import compare, measure_quality
from fusionkit.workflows.degrading import degrade
from fusionkit.workflows.demonstration import demo
from fusionkit.workflows.evaluating import evaluate
from fusionkit.workflows.experiment import score, train
from fusionkit.workflows.fusing import apply_fusion, train_fusion
from fusionkit.workflows.preparing import prepare
from fusionkit.workflows.running import run
from fusionkit.workflows.scaffolding import new_plugin
from fusionkit.workflows.searching import search
from fusionkit.workflows.speakers import Speakers, list_speakers, remove_speaker

__all__ = [
    "Cache",
    "Comparison",
    "Corpus",
    "Data",
    "Decision",
    "Evaluation",
    "Metrics",
    "Model",
    "Reading",
    "Registry",
    "ScoreOptions",
    "Speakers",
    "System",
    "Verdicts",
    "Workspace",
    "apply_fusion",
    "check",
    "compare",
    "compute_metrics",
    "degrade",
    "demo",
    "describe_plugin",
    "evaluate",
    "list_plugins",
    "list_speakers",
    "load_model",
    "load_system",
    "measure_quality",
    "new_plugin",
    "prepare",
    "read_corpus",
    "read_data",
    "recording_of",
    "remove_speaker",
    "run",
    "save_model",
    "score",
    "search",
    "summarise",
    "train",
    "train_fusion",
    "write_scores",
]
