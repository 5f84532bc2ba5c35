"""Fits everything after the levels on dev's scores, and cross-validates it."""

import logging
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np

from fusionkit.core.engine import Engine
from fusionkit.core.errors import FusionkitError
from fusionkit.core.model import Model
from fusionkit.core.state import Array, State, as_state
from fusionkit.core.system import System
from fusionkit.core.trials import Trials, has_both
from fusionkit.core.verdicts import fit_back_end, judge

FOLDS = 4
log = logging.getLogger(__name__)


def cross_validate(system: System, trials: Trials, folds: int = FOLDS) -> Array:
    """Each trial's LLR from a back end that saw neither of its speakers; NaN across folds."""
    llr = np.full(len(trials), np.nan)
    voiding = {name: rejector for name, rejector in system.rejectors.items() if rejector.voids_llr}
    system = attrs.evolve(system, rejectors=voiding)
    for training, held_out in trials.folds(folds, system.seed):
        try:
            state = fit_back_end(system, trials.take(training), masked=False)
        except FusionkitError as error:
            log.info("A fold was left out of cross-validation: %s", error)
            continue
        llr[held_out] = judge(system, state, trials.take(held_out)).llr
    return llr


def with_back_end(engine: Engine, model: Model, trials: Trials) -> Model:
    """Fits the back end, and validates it by cross-validation."""
    # Threads, since starting worker processes would take longer than most refits.
    with ThreadPoolExecutor(2 if engine.is_parallel else 1) as pool:
        states = pool.map(lambda fit: fit(model.system, trials), (fit_back_end, _validation))
        back_end, validation = map(as_state, states)
    return attrs.evolve(model, back_end=back_end, validation=validation)


def _validation(system: System, trials: Trials) -> State:
    llr = cross_validate(system, trials)
    held_out = np.isfinite(llr)
    groups = {"regular": held_out & trials.regular, "shortened": held_out & ~trials.regular}
    return {
        name: {
            "targets": _thinned(llr[rows & trials.targets]),
            "nontargets": _thinned(llr[rows & ~trials.targets]),
            "trials": rows.sum(),
            "speakers": len(np.unique(trials.speakers()[0][rows])),
        }
        for name, rows in groups.items()
        if has_both(trials.targets[rows])
    }


def _thinned(llr: Array, most: int = 20_000) -> Array:
    return np.take(np.sort(llr), np.linspace(0, len(llr) - 1, min(len(llr), most)).astype(int))
