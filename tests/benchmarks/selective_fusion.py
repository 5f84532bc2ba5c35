"""Solewicz and Koppel's steps. Every choice is made on dev."""

from pathlib import Path

import attrs
import numpy as np
from common import Compared, arguments, conditions_of, table, tables_of
from thinning import THINNING, scoring

import fusionkit
from fusionkit.evaluation.bootstrap import bootstrap, central
from fusionkit.recognition.fusion import Fusion
from fusionkit.recognition.routing import fit_routes, fuse_routes
from fusionkit.training.search import Choice, searcher_for

TARGET_SHARE, SEEDS = 0.37, 10
FIGURES = ("eer", "cllr", "loss")
# The classifiers as the paper has them: on every voiced frame, and without NAP.
LITERAL = (
    "extractors.mfcc.keep=pitch",
    "classifiers.prosodic.keep=none",
    "classifiers.phonetic.inner.nuisance=0",
)
CONDITIONS = {
    "calls": ("low-echo", "high-echo", "quiet", "noisy"),
    "uneven": ("plain", "noise", "bursts", "reverb"),
    "emotion": ("calm", "happy", "sad", "angry", "fearful"),
}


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


def with_truth(trials, folder, words):
    """The true conditions as attributes, to show the most that routing by them could give."""
    quality, conditions = dict(trials.tests.quality), conditions_of(folder, trials.tests)
    for word in words:
        quality[f"truth.{word}"] = np.zeros(len(trials.tests.ids))
        quality[f"truth.{word}"][trials.tests.index] = np.char.find(conditions, word) >= 0
    return attrs.evolve(trials, tests=attrs.evolve(trials.tests, quality=quality))


def choices(searcher, dev, ablations):
    """Routing is searched with k of 2 or more here, so that there is something to compare."""
    single = tuple(name for name in dev.columns if "." not in name or name.endswith(".512"))
    selective, preset = searcher.routing(dev, single, at_least=2), searcher.system.router
    found = {name: Choice((name,)) for name in single}
    found |= {"ordinary": Choice(single), "selective": selective}
    found["routed by the true condition"] = Choice(single, ("truth.*",), 4)
    if single != dev.columns:
        found["multi-resolution"] = Choice(several := searcher.resolutions(dev).columns)
        found["all resolutions"] = Choice(dev.columns)
        found["preset"] = Choice(dev.columns, preset.attributes, preset.clusters)
        if ablations:
            found["both"] = searcher.routing(dev, several, at_least=2)
    if ablations:
        both_sides = (*selective.attributes, *(f"enroll.{name}" for name in selective.attributes))
        found["selective, no pitch"] = searcher.routing(without(dev, "pitch"), single, at_least=2)
        found["selective, with the enrolment's"] = attrs.evolve(selective, attributes=both_sides)
    return found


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
    later = list(chosen)[list(chosen).index("ordinary") + 1 :]
    pairs = [("ordinary", best), *((name, "ordinary") for name in later)]
    rows = [[f"{a} against {b}", *(found.cut(a, b, f) for f in FIGURES)] for a, b in pairs]
    table("Cuts in errors", ["step", "EER", "Cllr", "paper's error"], rows)
    return {name: losses[name][0] for name in [*chosen["ordinary"].columns, "ordinary"]}


def rejection(system, dev, trials):
    """Each way of rejecting is given the tree's coverage on eval."""
    rows, labels = [], trials.targets
    for coverage in (0.9, 0.7, 0.5):
        tree = attrs.evolve(system.rejectors["atypical"], coverage=coverage, confirm=False)
        own = attrs.evolve(system, rejectors={"atypical": tree})
        fusion = Fusion.fit(own, dev, masked=False)
        verdicts = fusion.apply(trials)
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
        rule = tree.describe(fusion.states["rejectors.atypical"])[0].rows
        confirmed = attrs.evolve(tree, confirm=True).fit(
            attrs.evolve(dev, llr=fusion.apply(dev).llr)
        )
        rates = [f"{v[labels].mean() + v[~labels].mean():.2%}" for v in losses.values()]
        rows.append(
            [
                f"{share:.0%}",
                *rates,
                f"[{low:+.2%}, {high:+.2%}]",
                "yes" if len(confirmed["boxes"]) else "no",
                "; or ".join(row[0] for row in rule),
            ]
        )
    table(
        "The paper's error among the trials kept",
        ["coverage", "tree", "random", "LLR", "tree − random", "confirmed on dev", "rule"],
        rows,
    )


def amounts(trials):
    """More speech on one side: the mean score over a speaker's tests, or sessions' models."""
    single = [name for name in trials.columns if "." not in name or name.endswith(".512")]
    scores, (enrolled, tested) = (
        np.nan_to_num(trials.with_columns(single).scores),
        trials.speakers(),
    )
    sides = {
        "tests": (trials.models.index, tested, (1, 2, 4)),
        "enrolment sessions": (trials.tests.index, enrolled, (1, 2)),
    }
    rows = []
    for side, (other, speaker, counts) in sides.items():
        pair, most = other * (speaker.max() + 1) + speaker, max(counts)
        groups = (np.flatnonzero(pair == code) for code in np.unique(pair))
        groups = np.array([own[:most] for own in groups if len(own) >= most])
        for count in counts if len(groups) else ():
            pooled = groups.reshape(-1, count)
            means, labels = scores[pooled].mean(1), trials.targets[pooled[:, 0]]
            found = (fusionkit.compute_metrics(own, labels) for own in means.T)
            rows.append([side, count, *(f"{metrics.eer:.1%}" for metrics in found)])
    table("EER with scores pooled", ["over", "how many", *single], rows)


def different(tables, network):
    """Classifiers that share little: the network, supervectors and prosody."""
    tables["extractors"]["ubm"]["components"] = 128
    turns = {"use": "foreground", "pitch": "pitch"}
    embedding = {"use": "network", "model": str(network), "keep": turns, "longest": 6}
    tables["classifiers"] = {
        "network": {"use": "cosine", "vectors": embedding | {"precision": "int8"}},
        "supervector": {"use": "cosine", "vectors": {"use": "supervector", "ubm": "ubm"}},
        "prosodic": tables["classifiers"]["prosodic"],
    }


def main():
    options = arguments(
        __doc__,
        track={"choices": CONDITIONS, "default": "calls"},
        emotion={"type": Path, "help": "the emotion domain, whose `adapt` half stands for dev"},
        network={"type": Path, "help": "fuse this network, supervectors and prosody instead"},
        literal={"action": "store_true", "help": "the paper's classifiers, not the preset's"},
        ablations={"action": "store_true", "help": "three more searches"},
        max_clusters={"type": int, "default": 4},
        **THINNING,
    )
    tables = tables_of("selective-fusion", LITERAL if options.literal else ())
    if options.network:
        different(tables, options.network)
    system, words = fusionkit.load_system(tables), CONDITIONS[options.track]
    folders = [options.bench / options.track / part for part in ("dev", "eval")]
    if options.track == "emotion":
        folders = [options.emotion / part for part in ("adapt", "eval")]
    corpus = options.bench / options.track.replace("emotion", "calls")
    with scoring(system, corpus, options) as score:
        dev, trials = (score(folder, thin=options.track != "emotion") for folder in folders)
    searcher, labels = searcher_for(system, options.max_clusters), trials.targets
    chosen = choices(searcher, dev, options.ablations)
    known = [with_truth(part, at, words) for part, at in zip((dev, trials), folders, strict=True)]
    losses, conditions = steps(searcher, *known, chosen), conditions_of(folders[1], trials.tests)
    groups = [np.char.find(conditions, word) >= 0 for word in words]
    rows = [
        [name, *(f"{loss[g & labels].mean() + loss[g & ~labels].mean():.1%}" for g in groups)]
        for name, loss in losses.items()
    ]
    table("The paper's error by condition", ["classifier", *words], rows)
    if options.track != "emotion":
        amounts(trials)
    rejection(system, dev, trials)


if __name__ == "__main__":
    main()
