"""Quantises a network and cuts it before its pooling, once for each machine, into the cache."""

import contextlib
import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fusionkit import Array, FusionkitError, State, atomic_file, cache_folder
from fusionkit_plugins.networks.identity import Identity, least_cosine, voices
from fusionkit_plugins.networks.pooling import CutEmbedder
from fusionkit_plugins.networks.sessions import CPU, Embedder, optimised, start

if TYPE_CHECKING:
    from fusionkit_plugins.networks.graphs import Graph

# Raise this when a change alters the graphs that are prepared.
_VERSION = 2
_LEAST_INTEGER_COSINE, _LEAST_EXACT_COSINE = 0.97, 0.9999
log = logging.getLogger("fusionkit.network")


def measured_ranges(path: Path, found: Identity, clips: Sequence[Array]) -> State:
    """What a model stores, so that any export of its network can be quantised alike."""
    from fusionkit_plugins.networks.quantising import measure_ranges

    return measure_ranges(_simplified(path, found), clips, found.frontend)


def open_network(
    path: Path,
    found: Identity,
    ranges: State | None,
    cut: bool,
    providers: tuple[str, ...] = CPU,
    threads: int = 1,
) -> Embedder:
    """The network, in integers if there are `ranges`, and with `cut` ready for windows."""
    prepared = _prepared(path, found, ranges, cut) if ranges is not None or cut else {}
    if "in_float" in prepared:
        log.warning("The network runs in float, which is slower: %s.", prepared["in_float"])
    graph = prepared["graph"].tobytes() if "graph" in prepared else path
    session = start(graph, providers, threads, str(prepared.get("level", "ENABLE_ALL")))
    if "tail" not in prepared:
        return Embedder(session, found.frontend, found.output)
    tail = start(prepared["tail"].tobytes(), providers)
    return CutEmbedder(session, found.frontend, found.output, tail, int(prepared["axis"]))


def _prepared(path: Path, found: Identity, ranges: State | None, cut: bool) -> State:
    import onnxruntime

    facts = _VERSION, onnxruntime.__version__, found.checksum, found.frontend, found.output
    key = hashlib.sha256(repr((facts, ranges is None, cut)).encode())
    for _, values in sorted((ranges or {}).items()):
        key.update(values.tobytes())
    stored = cache_folder() / "networks" / f"{key.hexdigest()[:40]}.npz"
    # A missing or damaged file raises one of several types, and is made again.
    with contextlib.suppress(Exception), np.load(stored) as arrays:
        return dict(arrays)
    log.info("Preparing the network for this machine, once.")
    prepared = _prepare(path, found, ranges, cut)
    with contextlib.suppress(FusionkitError, OSError), atomic_file(stored, private=True) as file:
        np.savez(file, **prepared)
    return prepared


def _prepare(path: Path, found: Identity, ranges: State | None, cut: bool) -> State:
    from fusionkit_plugins.networks.graphs import Graph
    from fusionkit_plugins.networks.quantising import quantised

    graph, prepared = None, dict[str, Any]()
    if ranges is not None:
        graph = quantised(_simplified(path, found), ranges, found.frontend) if ranges else None
        if graph is None:
            prepared["in_float"] = "it has no layers that can be quantised"
        elif (cosine := _likeness(graph, found)) < _LEAST_INTEGER_COSINE:
            prepared["in_float"] = f"in integers it would change too much (cosine {cosine:.2f})"
            graph = None
    if cut:
        prepared |= _cut(graph or Graph.read(path, found.output), found)
    if graph:
        # Optimising it now, once, lets it start four times as fast.
        whole = prepared.get("graph") or graph.part().SerializeToString()
        prepared |= {"graph": optimised(whole, "ENABLE_EXTENDED"), "level": "DISABLE_ALL"}
    return {k: np.frombuffer(v, np.uint8) if type(v) is bytes else v for k, v in prepared.items()}


def _simplified(path: Path, found: Identity) -> "Graph":
    from fusionkit_plugins.networks.context_masks import with_segment_masks
    from fusionkit_plugins.networks.graphs import Graph

    graph = with_segment_masks(Graph.read(path, found.output))
    return (
        graph if _likeness(graph, found) >= _LEAST_EXACT_COSINE else Graph.read(path, found.output)
    )


def _likeness(graph: "Graph", found: Identity) -> float:
    """The least cosine between a rewritten graph and the original, or 0 if it does not run."""
    try:
        embedder = Embedder(start(graph.part().SerializeToString()), found.frontend, found.output)
        return least_cosine(embedder.tried(voices(found.frontend)), found.behaviour)
    except FusionkitError:
        return 0.0


def _cut(graph: "Graph", found: Identity) -> dict[str, object]:
    """The two halves around the last bottleneck that grows with the input, if there is one."""
    names, inputs = graph.bottlenecks(), voices(found.frontend)[:2]
    if not names:
        return {}
    for name, short, long in [
        *zip(names, *graph.values(names, inputs, found.frontend), strict=True)
    ][::-1]:
        if short.shape != long.shape and short.dtype == np.float32:
            return {
                "graph": graph.part([name]).SerializeToString(),
                "tail": graph.part(source=name).SerializeToString(),
                "axis": np.not_equal(short.shape, long.shape).argmax(),
            }
    return {}
