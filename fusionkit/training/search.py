"""Greedy searches over resolutions, and over a router's attributes and clusters, on dev."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

import attrs
import numpy as np

from fusionkit.core.component import Table
from fusionkit.core.errors import FusionkitError
from fusionkit.core.interfaces import Router
from fusionkit.core.state import Array
from fusionkit.core.systems.loading import load_system
from fusionkit.core.systems.settings import varied
from fusionkit.core.systems.system import System
from fusionkit.core.trials import Trials
from fusionkit.evaluation.bootstrap import bootstrap
from fusionkit.evaluation.metrics import bits
from fusionkit.evaluation.summary import Evaluation, summarise
from fusionkit.recognition.routing import fit_routes, fuse_routes
from fusionkit.runtime.engine import Engine
from fusionkit.training.fusion import FOLDS

Option = TypeVar("Option")
_TOO_FEW = "Dev has too few speakers for a nested search. It needs about 12."
_INNER_FOLDS = 3
_NONTARGETS_PER_TARGET = 8
_LEAST_GAIN = 0.001
_MOST_ATTRIBUTES = 3


@attrs.frozen
class Choice:
    """The score columns to fuse, and how to route. One cluster is ordinary fusion."""

    columns: tuple[str, ...]
    attributes: tuple[str, ...] = ()
    clusters: int = 1


@attrs.frozen(eq=False)
class Search:
    """What `search` found.

    `found` is the best on all of dev. `system` routes only if `nested`, the honest figures of
    searching at all, show a gain from routing that the choice of speakers cannot explain.
    """

    system: System
    found: Choice
    nested: Evaluation

    def tables(self) -> list[Table]:
        """The findings, as the terminal shows them."""
        rows: list[list[object]] = [
            ["scores", ", ".join(self.found.columns)],
            ["attributes", ", ".join(self.found.attributes) or "none"],
            ["clusters", self.found.clusters],
            [
                "routing kept",
                "yes" if self.system.router else "no: it does not hold up out of fold",
            ],
        ]
        nested = [
            attrs.evolve(t, title=f"Nested cross-validation. {t.title}")
            for t in self.nested.tables()
        ]
        return [Table("Best on dev", ("choice", "value"), rows), *nested]


@attrs.frozen(eq=False)
class Searcher:
    system: System
    router: Router
    most_clusters: int = 4

    def routed(self, choice: Choice) -> System:
        router = varied(
            varied(self.router, "attributes", choice.attributes), "clusters", choice.clusters
        )
        return attrs.evolve(self.system, router=router if choice.clusters > 1 else None)

    def llrs(self, choice: Choice, training: Trials, held_out: Trials) -> Array:
        system = self.routed(choice)
        state = fit_routes(system, training.with_columns(choice.columns), masked=False)
        return fuse_routes(system, state, held_out.with_columns(choice.columns)).llr

    def cost_on(self, trials: Trials) -> Callable[[Choice], float]:
        """Cross-validated Cllr, on every target and a sample of the non-targets."""
        share = _NONTARGETS_PER_TARGET * trials.targets.sum() / len(trials)
        trials = trials.take(
            trials.targets | (np.random.default_rng(0).random(len(trials)) < share)
        )
        folds = [
            (trials.take(a), trials.take(b))
            for a, b in trials.folds(_INNER_FOLDS, self.system.seed)
        ]
        if not folds:
            raise FusionkitError(_TOO_FEW)
        labels = np.concatenate([held_out.targets for _, held_out in folds])

        def cost(choice: Choice) -> float:
            llr = np.concatenate([self.llrs(choice, *fold) for fold in folds])
            return float(bits(-llr[labels]).mean() + bits(llr[~labels]).mean()) / 2

        return cost

    def resolutions(self, trials: Trials) -> Choice:
        """From each classifier's first value, adding whichever other helps most."""
        cost, groups = self.cost_on(trials), _value_columns(self.system, trials)
        later = [columns for own in groups.values() for columns in list(own.values())[1:]]

        def choice(added: Sequence[tuple[str, ...]]) -> Choice:
            left_out = {name for columns in later if columns not in added for name in columns}
            return Choice(tuple(name for name in trials.columns if name not in left_out))

        return choice(
            _greedy(later, lambda added: cost(choice(added)), len(later), cost(choice([])))[1]
        )

    def routing(self, trials: Trials, columns: tuple[str, ...], *, at_least: int = 1) -> Choice:
        """Within each class of attribute first, and then among the classes' winners."""
        cost, classes = self.cost_on(trials), dict[str, list[str]]()
        for name in trials.named(["*"]):
            classes.setdefault(name.partition(".")[0], []).append(name)
        classes.pop("audio")
        results = [(cost(Choice(columns)), Choice(columns))] if at_least == 1 or not classes else []
        for clusters in range(2, self.most_clusters + 1) if classes else ():

            def cost_of(names: Sequence[str], clusters: int = clusters) -> float:
                return cost(Choice(columns, tuple(names), clusters))

            firsts = [_greedy(names, cost_of, _MOST_ATTRIBUTES) for names in classes.values()]
            winners = [name for _, names in firsts for name in names]
            least, names = min([*firsts, _greedy(winners, cost_of, len(winners))])
            results.append((least + _LEAST_GAIN, Choice(columns, tuple(names), clusters)))
        return min(results, key=lambda result: result[0])[1]

    def best(self, trials: Trials) -> Choice:
        return self.routing(trials, self.resolutions(trials).columns)


def _greedy(
    options: Sequence[Option],
    cost: Callable[[Sequence[Option]], float],
    most: int,
    least: float = np.inf,
) -> tuple[float, list[Option]]:
    chosen: list[Option] = []
    while len(chosen) < most and (rest := [option for option in options if option not in chosen]):
        costs = [cost([*chosen, option]) for option in rest]
        if min(costs) > least - _LEAST_GAIN:
            break
        least = min(costs)
        chosen.append(rest[costs.index(least)])
    return least, chosen


def _value_columns(system: System, trials: Trials) -> dict[str, dict[object, tuple[str, ...]]]:
    """For each classifier with several resolutions, the score columns of each."""
    groups = {}
    for name, classifier in system.classifiers.items():
        named = dict(zip(classifier.columns, trials.with_classifiers([name]).columns, strict=True))
        if resolutions := classifier.resolutions.items():
            groups[name] = {value: tuple(map(named.__getitem__, own)) for value, own in resolutions}
    return groups


def searcher_for(system: System, most_clusters: int = 4) -> Searcher:
    router = system.router or load_system({"router": "kmeans"}).router
    if router is None or not {"attributes", "clusters"} <= attrs.fields_dict(type(router)).keys():
        raise FusionkitError("The search needs a router with `attributes` and `clusters`.")
    return Searcher(system, router, most_clusters)


def _outer_fold(
    searcher: Searcher, trials: Trials, masks: tuple[Array, Array] | None
) -> tuple[Choice, list[Array]]:
    if masks is None:
        return searcher.best(trials), []
    training, held_out = (trials.take(mask) for mask in masks)
    best = searcher.best(training)
    choices = Choice(trials.columns), Choice(best.columns), best
    return best, [searcher.llrs(choice, training, held_out) for choice in choices]


def search_trials(engine: Engine, searcher: Searcher, trials: Trials) -> Search:
    system, folds = searcher.system, trials.folds(FOLDS, searcher.system.seed)
    if not folds:
        raise FusionkitError(_TOO_FEW)
    work = partial(_outer_fold, searcher, trials)
    (found, _), *outer = engine.map(work, [None, *folds], "Searching", chunk=1)
    held_out = Trials.joined([trials.take(mask) for _, mask in folds])
    names = ("all scores, no routing", "searched resolutions", "searched resolutions and routing")
    llrs = dict(zip(names, np.hstack([llrs for _, llrs in outer]), strict=True))
    nested = summarise(llrs, held_out.targets, speakers=held_out.speakers())
    nested = nested.held_out_of(len(trials))
    drawn = bootstrap(llrs, held_out.targets, held_out.speakers())
    routing_helps = drawn and drawn.difference(names[2], names[1], "cllr")[1] < 0
    classifiers = dict(system.classifiers)
    for name, columns in _value_columns(system, trials).items():
        kept = [value for value, own in columns.items() if own[0] in found.columns]
        classifiers[name] = varied(classifiers[name], "values", kept)
    best = searcher.routed(found if routing_helps else Choice(found.columns))
    return Search(attrs.evolve(best, classifiers=classifiers), found, nested)
