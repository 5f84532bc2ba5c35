"""Cold `train robust` on `wild` beside release 0.1.0's, at one time and on a core each."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import arguments, table
from measuring import process


def training(python, core, track, folder, *overrides):
    """Its seconds and peak gigabytes."""
    command = python, "-m", "fusionkit", "train", "robust", track, "--out", folder / "model"
    options = [word for override in overrides for word in ("--set", override)]
    pinned = "taskset", "-c", core, *command, "--jobs", 1, "--cache", folder / "cache", *options
    return process(*pinned, cwd=folder.parent)[:2]


def main():
    given = arguments(
        __doc__,
        released={"required": True, "help": "a Python that has release 0.1.0"},
        network={"type": Path, "required": True, "help": "CAM++, as ONNX"},
        keep={"type": Path, "help": "a folder in which to leave the models"},
    )
    os.environ["FUSIONKIT_NETWORK"] = network = str(given.network.resolve())
    same_network = f"extractors.network.model={network}", "extractors.network.frontend=3d-speaker"
    track, cores = given.bench.resolve() / "wild", sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        folder = (given.keep or Path(scratch)).resolve()
        theirs = pool.submit(
            training, given.released, cores[0], track, folder / "0.1.0", *same_network
        )
        ours = training(sys.executable, cores[1], track, folder / "now")
    rows = [["0.1.0", *theirs.result(), ""], ["now", *ours, f"{theirs.result()[0] / ours[0]:.2f}×"]]
    table("Cold `train robust`", ["release", "seconds", "peak GB", "speed"], rows)


if __name__ == "__main__":
    main()
