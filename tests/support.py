"""What several test modules share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fusionkit
from fusionkit.runtime.fitting import FittingContext
from fusionkit.runtime.workspace import IN_PROCESS

ROOT = Path(__file__).resolve().parent.parent
RELEASED = "7d56fc5"
SHARED = Path(os.environ.get("FUSIONKIT_SHARED", ROOT.parent / "shared"))
NETWORK = SHARED / "models" / "campplus.onnx"
needs_shared = pytest.mark.skipif(
    not (SHARED / "outside").is_dir(), reason="needs the outside data in ../shared"
)

SMALL_SYSTEM = """
[extractors]
ubm = { use = "ubm", components = 32 }

[classifiers.acoustic]
use = "gmm"

[classifiers.words]
use = "idiolectal"

[quality.signal]
use = "signal"
"""


def command(*arguments):
    return [sys.executable, "-m", "fusionkit", *map(str, arguments)]


def in_process(*arguments, **options):
    """The command line in a process of its own."""
    return subprocess.run(command(*arguments), capture_output=True, text=True, **options)


def component(kind, use, **settings):
    from fusionkit.testing import build

    return build(fusionkit.Registry().components[kind, use], **settings)


def fitted(learner, background=(), dev=(), noise=()):
    """Its state, and a function that makes a recording part of the same run."""
    with IN_PROCESS.open() as engine:
        bind = engine.store.bind
        parts = ([bind(r, labelled=True) for r in part] for part in (background, noise, dev))
        return FittingContext(engine, *parts).state(learner), bind


def features(extractor, samples, rate, background=()):
    _, bind = fitted(extractor, background)
    return bind(fusionkit.recording_of((samples, rate))).features(extractor)


def frame_llrs(gmm, state, model, recording):
    """The log-likelihood ratio of each aligned frame."""
    return np.concatenate([block[:, 0] for _, block in gmm._blocks(state, [model], [recording])])


def harmonic(pitch, seconds=1.0, rate=8000, harmonics=range(1, 12)):
    """A buzz whose pitch is one value, or one for each sample."""
    cycles = np.cumsum(np.broadcast_to(pitch, int(seconds * rate))) / rate
    return sum(np.sin(2 * np.pi * number * cycles) / number for number in harmonics) / 4


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path
