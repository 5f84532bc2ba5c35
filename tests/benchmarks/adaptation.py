"""Adapts a model on each domain's `adapt` half, and reports on its `eval` half."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import numpy as np
from common import Compared, arguments, table

import fusionkit
from support import SHARED


def some_speakers(source, count, out):
    """A copy of a data folder with the first `count` speakers of a fixed shuffle."""
    data = fusionkit.read_data(source)
    names = np.random.default_rng(0).permutation(sorted({r.speaker for r in data.recordings}))
    kept = {r.id for r in data.recordings if r.speaker in names[:count]}
    kept |= {name for name, own in data.models.items() if own[0].id in kept}
    shutil.copytree(source, out)
    for name, cells in (("wav.scp", 1), ("utt2spk", 1), ("enroll", 1), ("trials", 2)):
        lines = (source / name).read_text().splitlines(True)
        (out / name).write_text("".join(x for x in lines if set(x.split()[:cells]) <= kept))
    return out


def main():
    options = arguments(
        __doc__,
        model={"default": "general"},
        speakers={"nargs": "*", "type": int, "default": [5, 10, 99]},
    )
    model, workspace, rows = fusionkit.load_model(options.model), fusionkit.Workspace(jobs=1), []
    for domain in ("accented", "children", "emotion"):
        folder = SHARED / "domains" / domain
        held_out = fusionkit.read_data(folder / "eval")
        before = fusionkit.score(model, held_out, workspace=workspace)
        for count in options.speakers:
            runs, seconds = {"before": before.llr}, time.process_time()
            with tempfile.TemporaryDirectory() as scratch:
                data = some_speakers(folder / "adapt", count, Path(scratch) / "data")
                for name in ("unlabelled", "labelled"):
                    new = fusionkit.adapt(
                        model, data, unlabelled=name == "unlabelled", workspace=workspace
                    )
                    runs[name] = fusionkit.score(new.model, held_out, workspace=workspace).llr
            found = Compared.of(runs, before.trials)
            cells = [
                f"{found.plain(n, 'cllr')}; {found.cut(n, 'before', 'cllr')}"
                for n in list(runs)[1:]
            ]
            rows.append(
                [
                    domain,
                    count,
                    found.plain("before", "cllr"),
                    *cells,
                    new.kept,
                    time.process_time() - seconds,
                ]
            )
    header = [
        "domain",
        "speakers, at most",
        "before",
        "unlabelled; cut",
        "labelled; cut",
        "kept",
        "s",
    ]
    table(f"Cllr after adapting {options.model}", header, rows)


if __name__ == "__main__":
    main()
