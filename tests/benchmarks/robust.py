"""`robust` against the public recipe: overall, by condition and part by part."""

from pathlib import Path

import numpy as np
from common import (
    Compared,
    arguments,
    back_end,
    conditions_of,
    parts_table,
    scored,
    table,
    tables_of,
)

import fusionkit

QUALITY = ["signal.*", "embedding.*"]
NETWORK = {"type": Path, "required": True, "help": "a 3D-Speaker network, as ONNX"}


def network_settings(path):
    return [f"extractors.network.model={path}", "extractors.network.frontend=3d-speaker"]


def public_recipe(folder, labels):
    """The best on eval of the baseline's three choices of mean, which favours the baseline."""
    runs = [np.loadtxt(path, usecols=2) for path in folder.glob("eval.mean-*.asnorm-qmf.scores")]
    return min(runs, key=lambda llr: fusionkit.compute_metrics(llr, labels).cllr)


def parts(settings, corpus, recipe):
    tables = tables_of("robust", settings)
    wccn = tables["classifiers"]["cosine"]["inner"]
    classic = tables_of("classic")
    tables["extractors"] |= classic["extractors"]
    tables["classifiers"] |= classic["classifiers"] | {
        "raw": wccn | {"method": "none", "dev": False, "augmentation": "none"},
        "copies": wccn | {"dev": False},
        "wccn": wccn,
    }
    tables["quality"]["conditions"] = {"use": "conditions", "augmentation": "varied"}
    system = fusionkit.load_system(tables)
    dev, trials = scored(system, corpus)
    linear, both = back_end(), ["plda", "cosine"]
    steps = {
        "cosine on the speaker's turns": (linear, ["raw"]),
        "+ WCCN from degraded copies": (linear, ["copies"]),
        "+ WCCN from dev too": (linear, ["wccn"]),
        "+ adaptive S-norm": (linear, ["cosine"]),
        "+ PLDA": (linear, both),
        "+ quality, by `auto`": (back_end(fuser=tables["fuser"]), both),
    }
    weighted = {"use": "quality-weighted", "ridge": 0.03, "attributes": [*QUALITY, "conditions.*"]}
    others = {
        "the rejectors": (system, both),
        "additive quality measures": (
            back_end(fuser={"use": "quality-measures", "attributes": QUALITY}),
            both,
        ),
        "soft routing, k = 6": (
            back_end(router={"use": "kmeans", "clusters": 6, "softness": 1, "attributes": QUALITY}),
            both,
        ),
        "condition posteriors too": (back_end(fuser=weighted), both),
        "`classic`'s 8 kHz levels too": (
            back_end(fuser=tables["fuser"]),
            [*both, "acoustic", "prosodic"],
        ),
    }
    parts_table("Parts", steps, others, dev, trials, {"the public recipe": recipe})


def main():
    given = arguments(
        __doc__,
        network=NETWORK,
        track={"choices": ["wild", "calls"], "required": True},
        baseline={"type": Path, "required": True, "help": "what the public recipe wrote for it"},
    )
    track, settings = given.bench / given.track, network_settings(given.network)
    corpus = fusionkit.read_corpus(track)
    recipe = public_recipe(given.baseline, corpus.eval.labels)
    verdicts = fusionkit.score(
        fusionkit.train(fusionkit.load_system("robust", settings), corpus), corpus.eval
    )
    conditions, rows = conditions_of(track / "eval", verdicts.trials.tests), []
    for name in ["all", *np.unique(conditions)]:
        kept = (conditions == name) | (name == "all")
        found = Compared.of(
            {"robust": verdicts.llr[kept], "recipe": recipe[kept]}, verdicts.trials.take(kept)
        )
        figures = [found.plain(s, f) for s in ("recipe", "robust") for f in ("eer", "cllr")]
        rows.append(
            [
                str(name),
                *figures,
                found.plain("robust", "min_cllr"),
                *(found.cut("robust", "recipe", f) for f in ("eer", "cllr")),
            ]
        )
    table(
        f"{given.track}: {verdicts.counts()}",
        [
            "tests",
            "recipe's EER",
            "Cllr",
            "robust's EER",
            "Cllr",
            "minCllr",
            "cut in EER",
            "cut in Cllr",
        ],
        rows,
    )
    parts(settings, corpus, recipe)


if __name__ == "__main__":
    main()
