"""What a model keeps of its cross-validation. `recognition/validation.py` reads it."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from fusionkit.core.state import Array, State, as_state
from fusionkit.core.trials import Side, Trials, has_both
from fusionkit.evaluation.bootstrap import MIN_SPEAKERS, bootstrap
from fusionkit.evaluation.metrics import compute_metrics

_REPLICATES = 300
_MOST_LLRS = 3000
_MOST_QUANTILES, _QUANTILES_PER_SIDE = 101, 6000
_BINS, _LARGEST_LLR = 80, 25.0


def validation_of(trials: Trials, llr: Array) -> State:
    """From each trial's held-out LLR, which is NaN if it has none, and 0 if it was refused."""
    held_out = np.isfinite(llr)
    groups = {"regular": held_out & trials.regular, "shortened": held_out & (trials.simulated == 1)}
    return as_state(
        {
            name: _summary(trials.take(rows), llr[rows])
            for name, rows in groups.items()
            if has_both(trials.targets[rows])
        }
    )


def _summary(trials: Trials, llr: Array) -> State:
    labels, speakers = trials.targets, trials.speakers()
    metrics, answered = compute_metrics(llr, labels), llr != 0
    summary = {
        "targets": _thinned(llr[labels], _MOST_LLRS),
        "nontargets": _thinned(llr[~labels], _MOST_LLRS),
        "trials": len(llr),
        "target_trials": labels.sum(),
        "refused": (~answered).sum(),
        "speakers": len(np.unique(speakers)),
        "figures": [metrics.eer, metrics.cllr, metrics.min_cllr],
        "attributes": np.array([name.encode() for name in trials.tests.quality], bytes),
        "known": _quantiles(trials.models, trials),
        "questioned": _quantiles(trials.tests, trials),
    }
    if replicates := bootstrap({"": llr}, labels, speakers):
        summary["cllr_interval"] = replicates.interval("", "cllr")
    if has_both(labels[answered]) and len(np.unique(speakers[0][answered])) >= MIN_SPEAKERS:
        enrolled, tested = (side[answered] for side in speakers)
        summary["calibrations"] = _calibrations(llr[answered], labels[answered], enrolled, tested)
    return summary


def _thinned(values: Array, most: int) -> Array:
    """Evenly spaced in rank, with both extremes."""
    ranks = np.linspace(0, len(values) - 1, min(len(values), most)).round().astype(int)
    return np.take(np.sort(values), ranks)


def _quantiles(side: Side, trials: Trials) -> Array:
    """Attributes × evenly spaced quantiles, in which each usable recording counts once."""
    names, rows = list(trials.tests.quality), np.unique(side.index)
    if side.problems is not None:
        rows = rows[side.problems[rows] == ""]
    count = np.clip(_QUANTILES_PER_SIDE // max(len(names), 1), 3, _MOST_QUANTILES)
    quantiles = np.full((len(names), count), np.nan, np.float32)
    for number, name in enumerate(names):
        values = side.quality[name][rows] if name in side.quality else np.empty(0)
        if len(values := values[np.isfinite(values)]):
            quantiles[number] = np.quantile(values, np.linspace(0, 1, count))
    return quantiles


def _calibrations(llr: Array, labels: Array, enrolled: Array, tested: Array) -> Array:
    """Replicates × (slope, offset): the LLRs' calibration, refitted on reweighted speakers.

    This is a Bayesian bootstrap. Each class also gets one trial that looks like the other class,
    at a random weight. Without it, a validation with no errors would show no uncertainty.
    """
    llr = np.clip(llr, -_LARGEST_LLR, _LARGEST_LLR)
    bins = np.digitize(llr, np.linspace(llr.min(), llr.max(), _BINS)[1:])
    centres = np.bincount(bins, llr, _BINS) / np.maximum(np.bincount(bins, minlength=_BINS), 1)
    speakers = max(enrolled.max(), tested.max()) + 1
    pairs, pair_of = np.unique(enrolled.astype(np.int64) * speakers + tested, return_inverse=True)
    first, second = np.divmod(pairs, speakers)
    counts = sparse.csr_array(
        (np.ones(len(llr)), (bins + _BINS * ~labels, pair_of)), (2 * _BINS, len(pairs))
    )
    rng = np.random.default_rng(0)
    histograms = np.array(
        [
            counts @ (drawn[first] * np.where(first == second, 1, drawn[second]))
            for drawn in rng.exponential(size=(_REPLICATES, speakers))
        ]
    ).reshape(_REPLICATES, 2, _BINS)
    shapes = histograms / histograms.sum(2, keepdims=True)
    histograms += rng.exponential(size=(_REPLICATES, 2, 1)) * shapes[:, ::-1]
    return _logistic_lines(centres, histograms / histograms.sum(2, keepdims=True))


def _logistic_lines(values: Array, shares: Array) -> Array:
    """Newton's method on all replicates at once. `shares` is replicates × 2 classes × values."""
    terms, total = np.c_[values, np.ones(len(values))], shares.sum(1)
    lines = np.zeros((len(shares), 2))
    for _ in range(25):
        chance = expit(lines @ terms.T)
        gradient = (shares[:, 0] - total * chance) @ terms
        curvature = (terms.T * (total * chance * (1 - chance))[:, None]) @ terms + 1e-9 * np.eye(2)
        lines += np.linalg.solve(curvature, gradient[..., None])[..., 0]
    return lines
