"""Knows a network by its behaviour: the embeddings that it gives for fixed synthetic voices."""

import contextlib
import hashlib
import json
import os
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from fusionkit import Array, FusionkitError, atomic_file, cache_folder, file_digest
from fusionkit_plugins.dsp.kaldi_fbank import BANDS, RATE
from fusionkit_plugins.networks.front_ends import FRONT_ENDS, features
from fusionkit_plugins.networks.sessions import Embedder, UnfitError, output_name, start

LEAST_COSINE = 0.98
# Seconds, pitch in Hz and the formants' scale. Stored models depend on these voices.
_VOICES = ((1.5, 105, 1.0), (2.0, 210, 1.17), (2.37, 150, 0.92))
# The signs of CAM++'s embeddings of them. At a cosine of 0.98, about 6% would differ.
_DEFAULT_SIGNS = (
    "67da7a0023cdfbb743ecaf290feb3f005a3f2499ac38d03567f3bb4d27dde7e6ebfe9d2b"
    "44bb3e04df1b200d87f4f98725d2fb0167c9ffd3537cd729a8a9578059332408271ed931"
)
_MOST_OTHER_SIGNS = 0.1
_KNOWN_FILES = {"7bb2f06e9df17cdf1ef14ee8a15ab08ed28e8d0ef5054ee135741560df2ec068": "wespeaker"}


@attrs.frozen(eq=False)
class Identity:
    """What one run of a network's file showed. `checksum` joins those of its files by `+`."""

    checksum: str
    frontend: str
    output: str
    behaviour: Array


def least_cosine(behaviour: Array, other: Array) -> float:
    """How alike two networks are on the voice where they differ most."""
    if behaviour.shape != other.shape:
        return 0.0
    lengths = np.linalg.norm(behaviour, axis=1) * np.linalg.norm(other, axis=1)
    return float(np.min((behaviour * other).sum(1) / lengths))


def is_default(behaviour: Array) -> bool:
    """Whether this is the behaviour of the default network, in any export."""
    signs = np.unpackbits(np.frombuffer(bytes.fromhex(_DEFAULT_SIGNS), np.uint8))
    found = behaviour.ravel() > 0
    return len(found) == len(signs) and bool(np.mean(found != signs) <= _MOST_OTHER_SIGNS)


@cache
def voices(frontend: str) -> list[Array]:
    """The `features` of the synthetic voices."""
    return [features(_voice(*voice), frontend) for voice in _VOICES]


def _voice(seconds: float, pitch: float, scale: float) -> Array:
    """Gliding vowels in syllables, over a faint hiss, from formulas with no random draw."""
    steps = np.arange(int(seconds * RATE))
    time = steps / RATE
    hertz = pitch * (1 + 0.12 * np.sin(4.1 * time) - 0.04 * time)
    phase, voiced = 2 * np.pi * np.cumsum(hertz) / RATE, np.zeros(len(time))
    glides = ((520, 220, 9.0), (1500, 550, 6.3), (2550, 250, 3.7), (3600, 100, 2.0))
    formants = [scale * (middle + swing * np.sin(speed * time)) for middle, swing, speed in glides]
    for number in range(1, int(6000 / pitch)):
        gain = sum(1 / (1 + ((number * hertz - formant) / 90) ** 2) for formant in formants)
        voiced += gain * np.sin(number * phase) / number
    hiss = steps**2 * 7919 % 65521 / 65521 - 0.5
    samples = voiced * np.maximum(np.sin(21 * time) + 0.6, 0) / voiced.std() + 0.03 * hiss
    return np.asarray(0.05 * samples, np.float32)


def files_of(graph: Path) -> list[Path]:
    """The graph's file, and any others that hold its weights."""
    return [graph, *(graph.parent / name for name in _weight_files(graph, _stamp(graph)))]


@lru_cache(16)
def _weight_files(graph: Path, stamp: object) -> list[str]:
    if b"location" not in graph.read_bytes():
        return []
    import onnx

    try:
        tensors = onnx.load(graph, "protobuf", load_external_data=False).graph.initializer
    except Exception as error:  # Protobuf's own, from a package that is not ours to import.
        raise FusionkitError(f"{graph} is not an ONNX network: {error}") from error
    return sorted({e.value for t in tensors for e in t.external_data if e.key == "location"})


def identify(graph: Path, frontend: str, output: str) -> Identity:
    """Runs the network once, or recalls the result from the cache while its files are unchanged."""
    question = repr((1, os.fspath(graph.resolve()), frontend, output))
    note = cache_folder() / "networks" / f"{hashlib.sha256(question.encode()).hexdigest()}.json"
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        noted = json.loads(note.read_bytes())
        if all(_stamp(graph.parent / name) == stamp for name, stamp in noted.pop("files").items()):
            return Identity(**noted | {"behaviour": np.array(noted["behaviour"], np.float32)})
    session, files = start(graph), files_of(graph)
    stamps = {os.path.relpath(file, graph.parent): _stamp(file) for file in files}
    checksum = "+".join(map(file_digest, files))
    metadata = session.get_modelmeta().custom_metadata_map
    if (rate := metadata.get("sample_rate", str(RATE))) != str(RATE):
        raise FusionkitError(f"{graph} takes audio at {rate} Hz, and the front ends give {RATE}.")
    if frontend == "auto":
        frontend = _front_end(graph, session, metadata.get("framework", _KNOWN_FILES.get(checksum)))
    embedder = Embedder(session, frontend, output_name(session, frontend, output))
    found = Identity(checksum, frontend, embedder.output, embedder.tried(voices(frontend)))
    noted = attrs.asdict(found) | {"behaviour": found.behaviour.tolist(), "files": stamps}
    with contextlib.suppress(FusionkitError, OSError), atomic_file(note, private=True) as file:
        file.write(json.dumps(noted).encode())
    return found


def holds_default(graph: Path) -> bool:
    """Whether the file is an export of the default network."""
    try:
        return is_default(identify(graph, "3d-speaker", "").behaviour)
    except UnfitError:
        return False


def _stamp(file: Path) -> str:
    status = file.stat()
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _front_end(graph: Path, session: Any, declared: str | None) -> str:
    if declared and declared in FRONT_ENDS:
        return declared
    if session.get_inputs()[0].shape[-1:] == [BANDS]:
        embedder = Embedder(session, "3d-speaker", output_name(session, "3d-speaker", ""))
        with contextlib.suppress(UnfitError):
            if is_default(embedder.tried(voices("3d-speaker"))):
                return "3d-speaker"
    raise FusionkitError(
        f"{graph} does not say which front end it was trained on, and a wrong one would only make "
        f"the scores worse. Name it with --set extractors.NAME.frontend=: {', '.join(FRONT_ENDS)}."
    )
