"""On `wild`'s dev: each kind of degradation is left out of all training, then tested on alone."""

from types import SimpleNamespace

import attrs
import numpy as np
from common import (
    Compared,
    arguments,
    back_end,
    condition_by_id,
    conditions_of,
    table,
    tables_of,
    verdicts_of,
)
from robust import NETWORK, QUALITY, network_settings

import fusionkit
from fusionkit.core.trials import Trials
from fusionkit.training.fusion import FOLDS
from fusionkit.training.scorers import fit_scorers
from fusionkit_plugins.degradations.chain import Chain

# The track's conditions, and the place of the like step in the preset's chain.
KINDS = {"reverb": 0, "noise": 1, "babble": 2, "bursts": 3, "clipped": 4, "phone": 5}
IN_COMBINED = ("reverb", "noise", "phone")
FUSERS = {
    "linear": "logistic",
    "additive": {"use": "quality-measures", "attributes": QUALITY, "ridge": 0.03},
    "weighted, ridge 0.03": {"use": "quality-weighted", "attributes": QUALITY, "ridge": 0.03},
    "weighted, ridge 0.003": {"use": "quality-weighted", "attributes": QUALITY, "ridge": 0.003},
    "with posteriors": {
        "use": "quality-weighted",
        "attributes": [*QUALITY, "conditions.*"],
        "ridge": 0.003,
    },
}


@attrs.frozen
class ChainWithout(Chain):
    """Drops the copies that went through one step, so that the others' embeddings are reused."""

    name = "chain-without"
    left_out: int = fusionkit.setting(-1, "The step")

    def training_copies(self, context):
        copies, applied = super().training_copies(context)
        kept = ~applied[:, self.left_out] | (self.left_out < 0)
        return [copy for copy, keep in zip(copies, kept, strict=True) if keep], applied[kept]


def main():
    given = arguments(__doc__, network=NETWORK)
    track, registry = given.bench / "wild", fusionkit.Registry()
    registry.add(SimpleNamespace(fusionkit_components=fusionkit.provides(ChainWithout)), __file__)
    corpus, tables = (
        fusionkit.read_corpus(track),
        tables_of("robust", network_settings(given.network)),
    )
    tables["classifiers"]["cosine"]["degradation"] = "none"
    tables["classifiers"]["raw"] = {"use": "cosine", "vectors": "network", "method": "none"}
    tables["quality"] = {
        **tables["quality"],
        "conditions": {"use": "conditions", "augmentation": "varied"},
    }
    del tables["quality"]["speech"], tables["rejectors"]
    kind_of = condition_by_id(track / "dev")

    def dev_trials(step, banned):
        tables["degradations"]["varied"] |= {"use": "chain-without", "left_out": step}
        dev = attrs.evolve(
            corpus.dev, recordings=[r for r in corpus.dev.recordings if kind_of[r.id] not in banned]
        )
        with fusionkit.Workspace().open() as engine:
            return fit_scorers(
                engine,
                fusionkit.load_system(tables, registry=registry),
                attrs.evolve(corpus, dev=dev),
            )[1]

    def held_out_llrs(trials, trainable, tested, fuser, levels=("plda", "cosine")):
        system = back_end(fuser=fuser)
        folds = [
            (trials.take(a & trainable), trials.take(b & tested)) for a, b in trials.folds(FOLDS)
        ]
        return np.concatenate([verdicts_of(system, *fold, levels).llr for fold in folds])

    everything, pooled, tests, rows = dev_trials(-1, ()), {}, [], []
    for kind, step in KINDS.items():
        banned = (kind, "combined") if kind in IN_COMBINED else (kind,)
        trials = dev_trials(step, banned)
        enrolled = np.array([kind_of[corpus.dev.models[id][0].id] for id in trials.models.ids])[
            trials.models.index
        ]
        tested = conditions_of(track / "dev", trials.tests)
        masks = ~np.isin(enrolled, banned) & ~np.isin(tested, banned), tested == kind
        runs = {"plain cosine": held_out_llrs(trials, *masks, "logistic", ["raw"])}
        runs |= {name: held_out_llrs(trials, *masks, fuser) for name, fuser in FUSERS.items()}
        runs["seen in training"] = held_out_llrs(
            everything, True, masks[1], FUSERS["weighted, ridge 0.003"]
        )
        tests.append(Trials.joined([trials.take(b & masks[1]) for _, b in trials.folds(FOLDS)]))
        rows.append(
            [
                kind,
                *(fusionkit.compute_metrics(llr, tests[-1].targets).cllr for llr in runs.values()),
            ]
        )
        for name, llr in runs.items():
            pooled[name] = np.r_[pooled.get(name, []), llr]
    found = Compared.of(pooled, Trials.joined(tests))
    rows.append(["all", *(found.plain(name, "cllr") for name in pooled)])
    rows.append(["cut from linear", *(found.cut(name, "linear", "cllr") for name in pooled)])
    table("Cllr on a kind of degradation that training never saw", ["kind", *pooled], rows)


if __name__ == "__main__":
    main()
