"""What the benchmark scripts share. Each prints Markdown tables for docs/results.md."""

import argparse
import logging
from pathlib import Path

import attrs
import numpy as np

import fusionkit
from fusionkit.evaluation.bootstrap import bootstrap, central
from fusionkit.evaluation.summary import shown
from fusionkit.reports.terminal import formatted


def arguments(description, **extra):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("bench", type=Path, help="the folder that holds the tracks")
    for name, options in extra.items():
        parser.add_argument(f"--{name.replace('_', '-')}", **options)
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    return parser.parse_args()


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(formatted, row)) + " |", flush=True)


def tables_of(preset, overrides=()):
    """A preset with its settings filled in, and no calibration for short speech."""
    return fusionkit.load_system(preset, [*overrides, "calibration.use=none"]).tables()


def condition_by_id(folder):
    lines = (folder / "conditions.tsv").read_text().splitlines()
    return dict(line.split("\t")[:2] for line in lines)


def conditions_of(folder, side):
    known = condition_by_id(folder)
    return np.array([known[id] for id in side.ids])[side.index]


@attrs.frozen
class Compared:
    """Figures of several systems on one set of resamplings. A system may have several runs."""

    figures: dict
    draws: dict

    @classmethod
    def of(cls, runs, trials, losses=None):
        runs = {name: np.atleast_2d(llrs) for name, llrs in runs.items()}
        flat = {(name, n): llr for name, llrs in runs.items() for n, llr in enumerate(llrs)}
        losses = losses and {(name, n): np.atleast_2d(losses[name])[n] for name, n in flat}
        labels = trials.targets
        drawn = bootstrap(flat, labels, trials.speakers(), losses=losses).values
        point = {
            key: attrs.asdict(fusionkit.compute_metrics(llr, labels)) for key, llr in flat.items()
        }
        for key, loss in (losses or {}).items():
            point[key]["loss"] = loss[labels].mean() + loss[~labels].mean()

        def averaged(values):
            return {
                name: {
                    f: np.mean([values[name, n][f] for n in range(len(llrs))], axis=0)
                    for f in drawn[name, 0]
                }
                for name, llrs in runs.items()
            }

        return cls(averaged(point), averaged(drawn))

    def value(self, name, figure):
        return shown(self.figures[name][figure], central(self.draws[name][figure]), figure)

    def plain(self, name, figure):
        return shown(self.figures[name][figure], None, figure)

    def cut(self, name, reference, figure):
        """How much lower the figure is than the reference's, with its paired interval."""
        return cut(
            *(values[n][figure] for values in (self.figures, self.draws) for n in (name, reference))
        )


def cut(value, reference, draws, reference_draws):
    low, high = central(1 - draws / np.maximum(reference_draws, 1e-9))
    return f"{1 - value / reference:.0%} [{low:.0%}, {high:.0%}]"
