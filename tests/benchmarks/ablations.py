"""What each part of a preset's fusion adds: on dev by speaker folds, and on the `adapt` halves."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import attrs
import numpy as np
from common import Compared, arguments, table

import fusionkit
from fusionkit.recognition.fusion import Fusion
from fusionkit.training.fusion import cross_validate
from fusionkit.training.scorers import fit_scorers, scored
from support import SHARED

DOMAINS = ("accented", "children", "emotion")


def variants(fuser):
    short, *conditions, domains = fuser.simulated
    familiar = tuple(name for name in fuser.attributes if not name.startswith("familiarity"))
    return {
        "The preset": {},
        "Real trials only": {"simulated": (0, 0, 0, 0)},
        "No made-up domains": {"simulated": (short, *conditions, 0)},
        "No made-up conditions": {"simulated": (short, 0, 0, domains)},
        "No `familiarity`": {"attributes": familiar},
        "One expert": {"experts": 1},
    }


def main():
    options = arguments(__doc__, preset={"default": "robust"}, track={"default": "wild"})
    system = fusionkit.load_system(options.preset)
    corpus = attrs.evolve(fusionkit.read_corpus(options.bench / options.track), eval=None)
    with fusionkit.Workspace().open() as engine:
        scorers, dev = fit_scorers(engine, system, corpus)
        halves = {d: fusionkit.read_data(SHARED / "domains" / d / "adapt") for d in DOMAINS}
        sets = {name: scored(engine, scorers, data)[0] for name, data in halves.items()}
    report(system, dev, sets)


def report(system, dev, sets):
    llrs = {name: {} for name in ("dev", "conditions", *sets)}
    for name, changes in variants(system.fuser).items():
        own = attrs.evolve(system, fuser=attrs.evolve(system.fuser, **changes))
        held_out, fusion = cross_validate(own, dev), Fusion.fit(own, dev, masked=False)
        kinds = {"dev": 0, "conditions": 3}
        rows = {n: np.isfinite(held_out) & (dev.simulated == kind) for n, kind in kinds.items()}
        for part in llrs:
            llr = held_out[rows[part]] if part in rows else fusion.apply(sets[part]).llr
            llrs[part][name] = llr
    trials = {name: dev.take(own) for name, own in rows.items()} | sets
    found = {name: Compared.of(llrs[name], trials[name]) for name in llrs}

    def cell(part, name):
        misled = np.mean(llrs[part][name][~trials[part].targets] > np.log(100))
        return f"{found[part].value(name, 'cllr')}; {misled:.1%}"

    rows = [[name, *(cell(part, name) for part in llrs)] for name in llrs["dev"]]
    table("Cllr; strangers above 100", ["", *llrs], rows)


if __name__ == "__main__":
    main()
