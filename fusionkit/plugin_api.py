"""What a plugin imports from `fusionkit`."""

from fusionkit.core.calls import enroll_with, score_with
from fusionkit.core.components import (
    Classifier,
    Component,
    Degradation,
    Extractor,
    Fuser,
    QualityEstimator,
    Rejector,
    Router,
    Table,
    setting,
    uses,
)
from fusionkit.core.context import Context
from fusionkit.core.errors import FusionkitError, suggest
from fusionkit.core.files import file_digest
from fusionkit.core.recording import Recording, degrade_with
from fusionkit.core.registry import hookimpl, provides
from fusionkit.core.settings import varied
from fusionkit.core.state import Array, State
from fusionkit.core.store import Shared
from fusionkit.core.trials import ENROLMENT, Trials, speaker_folds
from fusionkit.core.waveform import FRAME_RATE, active_level, frame_powers, resample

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
    "QualityEstimator",
    "Recording",
    "Rejector",
    "Router",
    "Shared",
    "State",
    "Table",
    "Trials",
    "active_level",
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
