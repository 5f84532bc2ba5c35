"""Every speed and memory figure: commands and calls, peers, whole runs, and ten times the input.

It needs librosa, praat-parselmouth and pandas. naplib and bob.learn.em pin older libraries, so each
is given as the Python of an environment of its own. A row whose option is not given is left out.
"""

import tempfile
from pathlib import Path

import speed_commands
import speed_peers
import speed_runs
import speed_scale
from common import arguments

PARTS = {
    "commands": speed_commands,
    "peers": speed_peers,
    "runs": speed_runs,
    "scale": speed_scale,
}

if __name__ == "__main__":
    given = arguments(
        __doc__,
        only={"choices": PARTS, "nargs": "+", "default": PARTS},
        baseline={"type": Path, "help": "the public recipe's baseline.py"},
        naplib={"help": "a Python with naplib"},
        bob={"help": "a Python with bob.learn.em"},
    )
    for name in given.only:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[name].report(given, Path(folder))
