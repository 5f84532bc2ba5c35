"""Fits a model's fusion on dev's scores, and cross-validates it."""

import logging
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import Array
from fusionkit.core.systems.system import System
from fusionkit.core.trials import Trials
from fusionkit.recognition.fusion import Fusion
from fusionkit.recognition.model import Model, Origin, Scorers
from fusionkit.runtime.engine import Engine
from fusionkit.runtime.threads import one_thread
from fusionkit.training.validation import validation_of

FOLDS = 4
log = logging.getLogger(__name__)


def cross_validate(system: System, trials: Trials, folds: int = FOLDS) -> Array:
    """Each trial's LLR from a fusion that saw neither of its speakers; NaN across folds."""
    llr = np.full(len(trials), np.nan)
    voiding = {name: rejector for name, rejector in system.rejectors.items() if rejector.voids_llr}
    system = attrs.evolve(system, rejectors=voiding)
    for training, held_out in trials.folds(folds, system.seed):
        try:
            fusion = Fusion.fit(system, trials.take(training), masked=False)
        except FusionkitError as error:
            log.info("A fold was left out of cross-validation: %s", error)
            continue
        llr[held_out] = fusion.apply(trials.take(held_out)).llr
    return llr


def with_fusion(engine: Engine, scorers: Scorers, trials: Trials, origin: Origin) -> Model:
    """The model made of these scorers and a fusion fitted on their trials."""
    # A thread, since starting worker processes would take longer than most refits.
    with ThreadPoolExecutor(2 if engine.is_parallel else 1) as pool:
        fusion = pool.submit(one_thread(Fusion.fit), scorers.system, trials)
        llr = pool.submit(one_thread(cross_validate), scorers.system, trials)
    return Model(scorers, fusion.result(), validation_of(trials, llr.result()), origin=origin)
