"""What a plugin imports from `fusionkit`."""

from fusionkit.core.calls import degrade_with, enroll_with, score_with
from fusionkit.core.component import Component, Table, setting, uses
from fusionkit.core.context import Context, Shared
from fusionkit.core.errors import FusionkitError, suggest
from fusionkit.core.interfaces import (
    Classifier,
    Degradation,
    Extractor,
    Fuser,
    Meaning,
    QualityEstimator,
    Rejector,
    Router,
    Simulation,
)
from fusionkit.core.recording import Recording
from fusionkit.core.registry import hookimpl, provides
from fusionkit.core.state import Array, State
from fusionkit.core.systems.settings import varied
from fusionkit.core.trials import ENROLMENT, Trials, speaker_folds
from fusionkit.core.waveform import FRAME_RATE, active_level, frame_powers, resample
from fusionkit.recognition.vector_classifier import VectorClassifier
from fusionkit.runtime.cache import default_folder as cache_folder
from fusionkit.runtime.files import atomic_file, file_digest

__all__ = [
    "ENROLMENT",
    "FRAME_RATE",
    "Array",
    "Classifier",
    "Component",
    "Context",
    "Degradation",
    "Extractor",
    "Fuser",
    "FusionkitError",
    "Meaning",
    "QualityEstimator",
    "Recording",
    "Rejector",
    "Router",
    "Shared",
    "Simulation",
    "State",
    "Table",
    "Trials",
    "VectorClassifier",
    "active_level",
    "atomic_file",
    "cache_folder",
    "degrade_with",
    "enroll_with",
    "file_digest",
    "frame_powers",
    "hookimpl",
    "provides",
    "resample",
    "score_with",
    "setting",
    "speaker_folds",
    "suggest",
    "uses",
    "varied",
]
