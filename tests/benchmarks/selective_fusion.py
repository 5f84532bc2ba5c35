"""Solewicz and Koppel's steps on `calls`. Every choice is made on dev."""

import attrs
import numpy as np
from common import Compared, arguments, conditions_of, scored, table, tables_of, verdicts_of

import fusionkit
from fusionkit.evaluation.analyses import analysis_tables
from fusionkit.evaluation.bootstrap import bootstrap, central
from fusionkit.recognition.fusion import Fusion
from fusionkit.recognition.routing import fit_routes, fuse_routes
from fusionkit.training.search import Choice, search_trials, searcher_for

TARGET_SHARE, SEEDS = 0.37, 10
FIGURES = ("eer", "cllr", "loss")


def errors(llr, labels, threshold):
    """For each trial, what it adds to the paper's error when each class is averaged."""
    return np.where(
        labels, TARGET_SHARE * (llr < threshold), (1 - TARGET_SHARE) * (llr >= threshold)
    )


def best_threshold(llr, labels):
    candidates = np.linspace(-3, 3, 121)
    costs = [(e := errors(llr, labels, t))[labels].mean() + e[~labels].mean() for t in candidates]
    return candidates[np.argmin(costs)]


def without(trials, word):
    quality = {name: values for name, values in trials.tests.quality.items() if word not in name}
    return attrs.evolve(trials, tests=attrs.evolve(trials.tests, quality=quality))


def with_truth(trials, conditions):
    """The true conditions as attributes, to show the most that routing by them could give."""
    quality = dict(trials.tests.quality)
    for word in ("high-echo", "noisy"):
        quality[f"truth.{word}"] = np.zeros(len(trials.tests.ids))
        quality[f"truth.{word}"][trials.tests.index] = np.char.find(conditions, word) >= 0
    return attrs.evolve(trials, tests=attrs.evolve(trials.tests, quality=quality))


def choices(searcher, dev):
    """Routing is searched with k of 2 or more here, so that there is something to compare."""
    single = tuple(name for name in dev.columns if "." not in name or name.endswith(".512"))
    with fusionkit.Workspace().open() as engine:
        search = search_trials(engine, searcher, dev)
        several = search.found.columns
        jobs = [(dev, single), (dev, several), (without(dev, "pitch"), single)]
        selective, both, pitchless = engine.map(
            lambda job: searcher.routing(*job, at_least=2), jobs, chunk=1
        )
    for found in search.tables():
        table(found.title, found.header, found.rows)
    both_sides = (*selective.attributes, *(f"enroll.{name}" for name in selective.attributes))
    preset = searcher.system.router
    return {name: Choice((name,)) for name in single} | {
        "ordinary": Choice(single),
        "selective": selective,
        "multi-resolution": Choice(several),
        "both": both,
        "all resolutions": Choice(dev.columns),
        "preset": Choice(dev.columns, preset.attributes, preset.clusters),
        "selective, no pitch attributes": pitchless,
        "selective, with the enrolment's": attrs.evolve(selective, attributes=both_sides),
        "routed by the true condition": Choice(single, ("truth.*",), 4),
    }


def steps(searcher, dev, trials, chosen):
    runs, losses = {}, {}
    for name, choice in chosen.items():
        parts = [part.with_columns(choice.columns) for part in (dev, trials)]
        for seed in range(SEEDS if choice.clusters > 1 else 1):
            system = attrs.evolve(searcher.routed(choice), seed=seed)
            state = fit_routes(system, parts[0], masked=False)
            on_dev, llr = (fuse_routes(system, state, part).llr for part in parts)
            runs.setdefault(name, []).append(llr)
            losses.setdefault(name, []).append(
                errors(llr, trials.targets, best_threshold(on_dev, dev.targets))
            )
    found = Compared.of(runs, trials, losses)
    rows = [
        [n, *(found.value(n, f) for f in FIGURES), c.clusters, ", ".join(c.attributes)]
        for n, c in chosen.items()
    ]
    table("Systems", ["system", "EER", "Cllr", "paper's error", "k", "attributes"], rows)
    best = min(chosen["ordinary"].columns, key=lambda name: found.figures[name]["loss"])
    pairs = [("ordinary", best), *((name, "ordinary") for name in list(chosen)[5:])]
    rows = [[f"{a} against {b}", *(found.cut(a, b, f) for f in FIGURES)] for a, b in pairs]
    table("Cuts in errors", ["step", "EER", "Cllr", "paper's error"], rows)
    return {name: losses[name][0] for name in [*chosen["ordinary"].columns, "ordinary"]}


def rejection(system, dev, trials):
    """Each way of rejecting is given the tree's coverage on eval."""
    rows, labels = [], trials.targets
    for coverage in (0.9, 0.7, 0.5):
        tree = attrs.evolve(system.rejectors["atypical"], coverage=coverage)
        own = attrs.evolve(system, rejectors={"atypical": tree})
        verdicts = verdicts_of(own, dev, trials)
        share, threshold = (
            np.mean(verdicts.decision_codes != 0),
            np.log((1 - TARGET_SHARE) / TARGET_SHARE),
        )
        nearness, loss = np.abs(verdicts.llr - threshold), errors(verdicts.llr, labels, threshold)
        # At random, the expected error is that of all trials.
        kept = {
            "tree": verdicts.decision_codes != 0,
            "random": np.ones(len(labels), bool),
            "llr": nearness >= np.quantile(nearness, 1 - share),
        }
        weights = {
            n: mask / np.where(labels, mask[labels].mean(), mask[~labels].mean())
            for n, mask in kept.items()
        }
        losses = {name: loss * weight for name, weight in weights.items()}
        drawn = bootstrap(
            dict.fromkeys(kept, verdicts.llr), labels, trials.speakers(), losses=losses
        ).values
        low, high = central(drawn["tree"]["loss"] - drawn["random"]["loss"])
        rule = tree.describe(Fusion.fit(own, dev, masked=False).states["rejectors.atypical"])[
            0
        ].rows
        rates = [f"{v[labels].mean() + v[~labels].mean():.2%}" for v in losses.values()]
        rows.append(
            [
                f"{share:.0%}",
                *rates,
                f"[{low:+.2%}, {high:+.2%}]",
                "; or ".join(row[0] for row in rule),
            ]
        )
    table(
        "The paper's error among the trials kept",
        ["coverage", "tree", "random", "LLR", "tree − random", "rule"],
        rows,
    )


def main():
    track = arguments(__doc__).bench / "calls"
    system = fusionkit.load_system(tables_of("selective-fusion"))
    dev, trials = scored(system, fusionkit.read_corpus(track))
    searcher, labels = searcher_for(system), trials.targets
    chosen = choices(searcher, dev)
    conditions = conditions_of(track / "eval", trials.tests)
    dev_conditions = conditions_of(track / "dev", dev.tests)
    losses = steps(
        searcher, with_truth(dev, dev_conditions), with_truth(trials, conditions), chosen
    )
    groups = {
        word: np.char.find(conditions, word) >= 0
        for word in ("low-echo", "high-echo", "quiet", "noisy")
    }
    rows = [
        [
            name,
            *(f"{loss[g & labels].mean() + loss[g & ~labels].mean():.1%}" for g in groups.values()),
        ]
        for name, loss in losses.items()
    ]
    table("The paper's error by condition", ["level", *groups], rows)
    for found in analysis_tables(verdicts_of(system, dev, trials, explain=True), 0.0):
        table(found.title, found.header, found.rows)
    rejection(system, dev, trials)


if __name__ == "__main__":
    main()
