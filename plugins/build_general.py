"""Rebuilds the ready model: `python plugins/build_general.py CORPUS [MORE...]`.

The preset `robust` is trained on the first corpus's background and noise, and on the dev trials of
them all. The corpora must name each speaker alike. docs/general.md says which were used.
"""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

import fusionkit
from fusionkit import Data

FOLDER = Path(__file__).parent / "fusionkit_plugins" / "models" / "general"


def joined(parts: Sequence[Data]) -> Data:
    sizes = np.array([(len(part.models), len(part.tests)) for part in parts], np.int32)
    starts = np.cumsum(sizes, 0, np.int32) - sizes
    return Data(
        "dev",
        [recording for part in parts for recording in part.recordings],
        {f"{n} {name}": own for n, part in enumerate(parts) for name, own in part.models.items()},
        [test for part in parts for test in part.tests],
        np.concatenate([part.pairs + start for part, start in zip(parts, starts, strict=True)]),
        np.concatenate([np.asarray(part.labels) for part in parts]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, default=FOLDER)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    corpora = [fusionkit.read_corpus(folder) for folder in arguments.corpora]
    corpus = attrs.evolve(corpora[0], dev=joined([own.dev for own in corpora]), eval=None)
    workspace = fusionkit.Workspace(jobs=arguments.jobs, progress=True)
    print(fusionkit.train("robust", corpus, arguments.out, workspace=workspace).id)


if __name__ == "__main__":
    main()
