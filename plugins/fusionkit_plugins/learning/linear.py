"""Prior-weighted logistic regression, and the preparation of its inputs."""

import numpy as np
from scipy.special import expit

from fusionkit import Array, State, Table, Trials

_MOST_TRIALS = 40_000


def scaling(values: Array) -> State:
    """How to standardise each column. A constant or empty one becomes 0."""
    known = np.isfinite(values)
    counts = np.maximum(known.sum(0), 1)
    mean = np.where(known, values, 0).sum(0) / counts
    deviation = np.sqrt((np.where(known, values - mean, 0) ** 2).sum(0) / counts)
    varies = deviation > 1e-9 * np.abs(mean) + 1e-150
    return {"mean": mean, "gain": np.where(varies, 1 / np.where(varies, deviation, 1), 0)}


def standardised(scaling: State, values: Array, limit: float = np.inf) -> Array:
    """A missing value becomes the mean. `limit` keeps a fitted slope from being extrapolated."""
    standard = (values - scaling["mean"]) * scaling["gain"]
    return np.asarray(np.clip(np.where(np.isnan(standard), 0, standard), -limit, limit))


def thinned(trials: Trials, weights: Array) -> tuple[Trials, Array]:
    """Few enough trials to fit quickly: the hard ones, and a weighted sample of the easy ones."""
    if len(trials) <= 2 * _MOST_TRIALS:
        return trials, weights
    standard = standardised(scaling(trials.scores), trials.scores)
    likeness = standard @ standard[trials.targets].mean(0)
    rows, factors = [], []
    for members, sign in ((trials.targets, 1), (~trials.targets, -1)):
        ranked = np.flatnonzero(members)[np.argsort(sign * likeness[members], kind="stable")]
        hard, easy = ranked[: _MOST_TRIALS // 4], ranked[_MOST_TRIALS // 4 :]
        sample = easy[:: len(easy) // (_MOST_TRIALS // 2) + 1]
        rows += [hard, sample]
        factors += [np.ones(len(hard)), np.full(len(sample), len(easy) / max(len(sample), 1))]
    chosen = np.concatenate(rows)
    return trials.take(chosen), weights[chosen] * np.concatenate(factors)


def balanced(labels: Array, weights: Array, prior: float = 0.5) -> Array:
    """Weights that sum to `prior` over the targets, and to the rest of 1 over the others."""
    shares = prior / weights[labels].sum(), (1 - prior) / weights[~labels].sum()
    return np.asarray(weights * np.where(labels, *shares))


def fit_logistic(
    inputs: Array,
    labels: Array,
    weights: Array,
    *,
    prior: float = 0.5,
    ridge: Array | float = 0.0,
    offset: Array | float = 0.0,
) -> Array:
    """Coefficients such that `offset + inputs @ coefficients` is an LLR, by damped Newton steps.

    Labels are softened by half a trial per class, so that separable scores give finite LLRs.
    """
    mass, log_odds = balanced(labels, weights, prior), np.log(prior / (1 - prior))
    doubt = 0.5 / (min(weights[labels].sum(), weights[~labels].sum()) + 1)
    wanted = np.where(labels, 1 - doubt * (1 - prior), doubt * prior)
    penalty = np.broadcast_to(ridge, inputs.shape[1]) + 1e-9

    def cost(coefficients: Array) -> tuple[float, Array]:
        odds = inputs @ coefficients + offset + log_odds
        softplus = np.log1p(np.exp(-np.abs(odds))) + np.maximum(odds, 0)
        return float(mass @ (softplus - wanted * odds) + penalty @ coefficients**2 / 2), odds

    coefficients = np.zeros(inputs.shape[1])
    current, odds = cost(coefficients)
    for _ in range(100):
        chance = expit(odds)
        gradient = (mass * (chance - wanted)) @ inputs + penalty * coefficients
        rooted = inputs * np.sqrt(mass * chance * (1 - chance))[:, None]
        step = np.linalg.solve(rooted.T @ rooted + np.diag(penalty), gradient)
        if gradient @ step < 1e-11:
            break
        for _ in range(40):
            if (trial := cost(coefficients - step))[0] <= current:
                break
            step /= 2
        coefficients, (current, odds) = coefficients - step, trial
    return coefficients


def with_ones(values: Array) -> Array:
    return np.asarray(np.c_[values, np.ones(len(values))])


def weights_table(state: State) -> Table:
    weights = state["coefficients"][: len(state["columns"])]
    shares = weights / (np.abs(weights).sum() + 1e-300)
    rows = list(zip(state["columns"].tolist(), weights.tolist(), shares.tolist(), strict=True))
    return Table("Fusion weights", ("score", "LLR per deviation", "normalised"), rows)
