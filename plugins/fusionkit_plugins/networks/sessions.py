"""Runs an ONNX graph, and explains one that does not fit its front end."""

import tempfile
from pathlib import Path
from typing import Any, Literal

import attrs
import numpy as np

from fusionkit import Array, FusionkitError, suggest
from fusionkit_plugins.networks.front_ends import network_input

CPU = ("CPUExecutionProvider",)
_LAYOUTS = {"nemo": "[batch, 80, frames] and a length", "waveform": "[batch, samples]"}


class UnfitError(FusionkitError):
    """A network that loads, but gives no embedding from its front end."""


def start(
    graph: Path | bytes,
    providers: tuple[str, ...] = CPU,
    threads: int = 1,
    level: str = "ENABLE_ALL",
    saved_to: Path | None = None,
) -> Any:
    """An ONNX Runtime session on exactly these providers, optimised to this level."""
    import onnxruntime

    if absent := set(providers) - set(onnxruntime.get_available_providers()):
        raise FusionkitError(f"This ONNX Runtime lacks the provider {', '.join(sorted(absent))}.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    # Every recording has another length, so planning memory for one only costs time.
    options.enable_mem_pattern = False
    options.log_severity_level = 4
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_{level}")
    options.optimized_model_filepath = str(saved_to or "")
    try:
        session = onnxruntime.InferenceSession(graph, options, list(providers), enable_fallback=0)
    except Exception as error:  # ONNX Runtime's errors have no common base.
        name = graph if isinstance(graph, Path) else "the network"
        raise FusionkitError(f"ONNX Runtime cannot load {name}: {error}") from error
    if failed := set(providers) - set(session.get_providers()):
        raise FusionkitError(
            f"The provider {', '.join(sorted(failed))} did not start. Check its drivers and "
            "libraries, or take it out of `providers`."
        )
    return session


def optimised(graph: bytes, level: Literal["ENABLE_BASIC", "ENABLE_EXTENDED"]) -> bytes:
    """The graph after ONNX Runtime's optimisations, at a level that suits any processor."""
    with tempfile.TemporaryDirectory() as folder:
        start(graph, level=level, saved_to=(path := Path(folder, "graph.onnx")))
        return path.read_bytes()


def feeds(session: Any, batch: Array, frontend: str) -> dict[str, Array]:
    """The session's inputs for a batch of `features`."""
    values, found = network_input(batch, frontend), {}
    for wanted in session.get_inputs():
        if wanted.type in ("tensor(int64)", "tensor(int32)"):
            length = values.shape[-1] if frontend in _LAYOUTS else values.shape[1]
            found[wanted.name] = np.full(len(values), length, wanted.type[len("tensor(") : -1])
        else:
            has_channels = frontend == "waveform" and len(wanted.shape) == 3
            found[wanted.name] = values[:, None] if has_channels else values
    return found


def output_name(session: Any, frontend: str, output: str) -> str:
    """The output that holds the embedding: the one named, or else the front end's usual one."""
    names: list[str] = [found.name for found in session.get_outputs()]
    if output and output not in names:
        raise FusionkitError(f"The network has no output '{output}'. {suggest(output, names)}")
    return output or names[frontend == "nemo" and len(names) > 1]


@attrs.frozen
class Embedder:
    """A whole network: from `features` to an embedding."""

    session: Any
    frontend: str
    output: str

    def embed(self, frames: Array) -> Array:
        inputs = feeds(self.session, frames[None], self.frontend)
        return np.asarray(self.session.run([self.output], inputs)[0]).ravel()

    def embed_windows(self, frames: Array, starts: Array, length: int) -> tuple[Array, Array]:
        """The embedding of all the frames, and that of `length` frames from each start."""
        return self.embed(frames), np.array([self.embed(frames[s : s + length]) for s in starts])

    def tried(self, inputs: list[Array]) -> Array:
        """The embeddings of inputs of several lengths, or an error that says what is wrong."""
        try:
            vectors = [self.embed(frames) for frames in inputs]
        except Exception as error:  # ONNX Runtime's errors have no common base.
            layout = _LAYOUTS.get(self.frontend, "[batch, frames, 80]")
            raise UnfitError(
                f"The network does not run on the front end '{self.frontend}', which gives float "
                f"{layout}, of any length. It takes {_listed(self.session.get_inputs())}. Choose "
                f"another `frontend`, or export it again. ({' '.join(str(error).split())[:200]})"
            ) from error
        if len({len(v) for v in vectors}) > 1 or len(vectors[0]) < 2:
            raise UnfitError(
                f"The network's output '{self.output}' is not one vector for a whole recording. "
                f"It gives {_listed(self.session.get_outputs())}. Choose one with `output`."
            )
        if not np.isfinite(vectors).all() or not np.any(vectors, axis=1).all():
            raise UnfitError(
                f"The network gives only zeros, or values that are not numbers, on the front end "
                f"'{self.frontend}'. Choose another `frontend`, or export it again."
            )
        return np.array(vectors, np.float32)


def _listed(tensors: Any) -> str:
    return ", ".join(
        f"'{t.name}' {t.type[len('tensor(') : -1]} [{', '.join(str(n or '?') for n in t.shape)}]"
        for t in tensors
    )
