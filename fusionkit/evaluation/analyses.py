"""How a fusion behaves: the weight of each score by route, and error against rejection."""

from collections.abc import Mapping

import numpy as np

from fusionkit.core.component import Table
from fusionkit.core.state import Array
from fusionkit.evaluation.summary import balanced_error
from fusionkit.recognition.results import TrialResults

REJECTED_SHARES = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5)


def route_weights(results: TrialResults) -> dict[int, Array]:
    """By route, each score's share of the LLR per standard deviation, as the fuser explains it."""
    if results.contributions is None:
        return {}
    complete = np.isfinite(results.trials.scores).all(1)
    scores, shares = results.trials.scores[complete], results.contributions[complete]
    found = {}
    for route in np.unique(results.routes[complete]).tolist():
        rows = results.routes[complete] == route
        centred = scores[rows] - scores[rows].mean(0)
        slopes = (centred * shares[rows]).sum(0) / ((centred**2).sum(0) + 1e-300)
        weights = slopes * scores.std(0)
        found[route] = weights / (np.abs(weights).sum() + 1e-300)
    return found


def rejection_curve(llr: Array, labels: Array, shares: Array, threshold: float) -> Array:
    """The balanced error after rejecting each share of the trials nearest the threshold."""
    nearness = np.abs(llr - threshold)
    cuts = np.where(shares > 0, np.quantile(nearness, shares), 0) if len(llr) else shares
    wrong = (llr >= threshold) != labels
    rates = []
    for members in (labels, ~labels):
        kept, errors = (np.sort(nearness[mask]) for mask in (members, members & wrong))
        counts = [len(values) - np.searchsorted(values, cuts) for values in (errors, kept)]
        rates.append(counts[0] / np.where(counts[1], counts[1], np.nan))
    return np.asarray(np.mean(rates, axis=0))


def rejection_groups(results: TrialResults) -> dict[str, Array]:
    """All trials, and where a rejector tells them apart, those of good and of atypical tests."""
    bad, groups = results.decisions == "atypical", {"all": np.ones(len(results.llr), bool)}
    return groups | ({"good": ~bad, "atypical": bad} if bad.any() else {})


def analysis_tables(results: TrialResults, threshold: float) -> list[Table]:
    trials, weights, tables = results.trials, route_weights(results), []
    labels, levels = trials.targets, np.array(trials.classifiers)
    names = list(dict.fromkeys(trials.classifiers))

    def error(route: int) -> str:
        rows = results.routes == route
        return _percent(balanced_error(results.llr[rows], labels[rows], threshold))

    if weights and (len(names) > 1 or len(weights) > 1):
        rows = [
            [route, int((results.routes == route).sum())]
            + [float(own[levels == name].sum() / (own.sum() or 1)) for name in names]
            + [error(route)]
            for route, own in weights.items()
        ]
        tables.append(
            Table(
                "Normalised weights and error by route", ["route", "trials", *names, "error"], rows
            )
        )
    if weights and (several := [name for name in names if (levels == name).sum() > 1]):
        ends = [np.flatnonzero(levels == name)[[0, -1]] for name in several]
        header = [
            "route",
            *(f"{trials.columns[a]} / {trials.columns[b]}" for a, b in ends),
            "error",
        ]
        rows = [
            [route, *(float(own[a] / (own[b] or np.nan)) for a, b in ends), error(route)]
            for route, own in weights.items()
        ]
        tables.append(Table("Weight of a level's first score over its last", header, rows))
    curves: Mapping[str, Array] = {
        name: rejection_curve(results.llr[rows], labels[rows], np.array(REJECTED_SHARES), threshold)
        for name, rows in rejection_groups(results).items()
    }
    header = ["tests", *(f"{share:.0%}" for share in REJECTED_SHARES)]
    errors = [[name, *map(_percent, curve)] for name, curve in curves.items()]
    return [
        *tables,
        Table("Error after rejecting the trials nearest the threshold", header, errors),
    ]


def _percent(value: float | None) -> str:
    return "" if value is None or np.isnan(value) else f"{value:.2%}"
