"""A trained model on every set, and on strangers who share a sound or a kind of processing."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from common import Compared, arguments, condition_by_id, table

import fusionkit
import strangers
from support import SHARED

DOMAINS = ("accented", "children", "emotion")


def row(name, results):
    found = Compared.of({"": results.llr}, results.trials)
    shares = (f"{share(results):.1%}" for share in (strangers.misled, strangers.refused))
    return [
        name,
        found.plain("", "eer"),
        found.value("", "cllr"),
        found.plain("", "min_cllr"),
        *shares,
    ]


def main():
    options = arguments(
        __doc__,
        model={"default": "general"},
        sets={"nargs": "*", "default": [*DOMAINS, "wild", "calls"]},
        shared={"help": "the track whose recordings are given shared sounds and processing"},
        dev={"action": "store_true", "help": "use dev and `adapt`, for choosing"},
        jobs={"type": int},
    )
    recognizer = fusionkit.Recognizer(options.model, fusionkit.Workspace(jobs=options.jobs))
    header = ["", "EER", "Cllr", "minCllr", "strangers above 100", "refused"]

    def folder(name):
        if name in DOMAINS:
            return SHARED / "domains" / name / ("adapt" if options.dev else "eval")
        return options.bench / name / ("dev" if options.dev else "eval")

    rows = [row(name, recognizer.score(fusionkit.read_data(folder(name)))) for name in options.sets]
    table(options.model, header, rows)
    if options.shared:
        known = condition_by_id(folder(options.shared))
        data = fusionkit.read_data(folder(options.shared))
        data = strangers.sample(
            data, 3, 10, lambda r: options.shared != "wild" or known[r.id] == "clean"
        )
        prompt = fusionkit.read_data(folder("accented")).tests[0]
        lists = {"nothing": data}
        lists |= {n: strangers.after(s, data) for n, s in strangers.shared_sounds(prompt).items()}
        lists |= {n: strangers.through(*how, data) for n, how in strangers.PROCESSING.items()}
        rows = [row(name, recognizer.score(own)) for name, own in lists.items()]
        table(f"Shared by both sides, in {len(data.pairs):,} trials", header, rows)


if __name__ == "__main__":
    main()
