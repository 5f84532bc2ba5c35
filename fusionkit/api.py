"""What a program imports from `fusionkit`."""

from fusionkit.core.registry import Registry
from fusionkit.core.systems.loading import load_system
from fusionkit.core.systems.system import Decision, System
from fusionkit.evaluation.metrics import Metrics, compute_metrics
from fusionkit.evaluation.summary import Evaluation, summarise
from fusionkit.formats.audio.sources import recording_of
from fusionkit.formats.case_file import Case
from fusionkit.formats.data import Corpus, Data
from fusionkit.formats.kaldi.corpus import read_corpus
from fusionkit.formats.kaldi.data_folder import read_data
from fusionkit.formats.kaldi.lists import Reading
from fusionkit.formats.matches import write_matches
from fusionkit.formats.scores.joining import ScoreOptions
from fusionkit.formats.scores.writing import write_scores
from fusionkit.recognition.comparison import Comparison
from fusionkit.recognition.identification import Identification
from fusionkit.recognition.model import Model
from fusionkit.recognition.model_folder import load_model, save_model
from fusionkit.recognition.pipeline import Enrolment
from fusionkit.recognition.recognizer import Recognizer
from fusionkit.recognition.results import TrialResults
from fusionkit.recognition.voices import Voice
from fusionkit.runtime.cache import Cache
from fusionkit.runtime.workspace import Workspace
from fusionkit.workflows.adapt import adapt
from fusionkit.workflows.check import check
from fusionkit.workflows.compare import compare, verify
from fusionkit.workflows.cosine import score_by_cosine
from fusionkit.workflows.degrade import degrade
from fusionkit.workflows.demo import demo
from fusionkit.workflows.diarize import diarize
from fusionkit.workflows.embed import embed
from fusionkit.workflows.evaluate import evaluate
from fusionkit.workflows.fuse import apply_fusion, train_fusion
from fusionkit.workflows.new_plugin import new_plugin
from fusionkit.workflows.plugins import describe_plugin, list_plugins
from fusionkit.workflows.prepare import prepare
from fusionkit.workflows.quality import measure_quality
from fusionkit.workflows.run import run
from fusionkit.workflows.score import score
from fusionkit.workflows.search import search
from fusionkit.workflows.speakers import Speakers, list_recordings, list_speakers, remove_speaker
from fusionkit.workflows.train import train

__all__ = [
    "Cache",
    "Case",
    "Comparison",
    "Corpus",
    "Data",
    "Decision",
    "Enrolment",
    "Evaluation",
    "Identification",
    "Metrics",
    "Model",
    "Reading",
    "Recognizer",
    "Registry",
    "ScoreOptions",
    "Speakers",
    "System",
    "TrialResults",
    "Voice",
    "Workspace",
    "adapt",
    "apply_fusion",
    "check",
    "compare",
    "compute_metrics",
    "degrade",
    "demo",
    "describe_plugin",
    "diarize",
    "embed",
    "evaluate",
    "list_plugins",
    "list_recordings",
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
    "score_by_cosine",
    "search",
    "summarise",
    "train",
    "train_fusion",
    "verify",
    "write_matches",
    "write_scores",
]
