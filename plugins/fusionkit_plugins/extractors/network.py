import importlib.util
import re
from pathlib import Path
from typing import Any, Literal

import attrs
import numpy as np

from fusionkit import (
    FRAME_RATE,
    Array,
    Context,
    Extractor,
    FusionkitError,
    Recording,
    State,
    active_level,
    file_digest,
    provides,
    setting,
    uses,
)
from fusionkit_plugins.dsp.kaldi_fbank import kaldi_fbank

DEFAULT_MODEL = "Wespeaker/wespeaker-voxceleb-resnet34-LM/voxceleb_resnet34_LM.onnx"
_RATE = 16000
_MIN_FRAMES = 30
_HUB_NAME = re.compile(r"([\w-][\w.-]*/[\w-][\w.-]*)(?:/(.+))?")


@attrs.frozen
class Network(Extractor):
    """A speaker embedding from a pretrained ONNX network. It needs the extra `neural`."""

    name = "network"
    gives = ("vector",)

    model: str = setting(
        DEFAULT_MODEL, "An .onnx file, or `owner/repository/file` on Hugging Face", names="file"
    )
    frontend: Literal["wespeaker", "3d-speaker"] = setting(
        "wespeaker", "The toolkit whose filter bank the network was trained on"
    )
    keep: Extractor | None = uses("none", "Which frames to embed; `none` for all", needs="time")
    chunk: float = setting(30.0, "Longer speech is embedded in parts, and averaged", minimum=2)
    noise_floor: float = setting(
        50.0,
        "Fixed noise this many dB below the speech fills empty bands, whatever the file's format",
        minimum=0,
    )
    providers: tuple[str, ...] = setting(
        ("CPUExecutionProvider",), "ONNX Runtime's, in order", local=True
    )

    def check(self) -> None:
        _require("onnxruntime", "onnx")
        if not Path(self.model).is_file():
            _hub_name(self.model)

    def input_files(self) -> list[Path]:
        return _files(Path(self.model)) if Path(self.model).is_file() else [Path(self.model)]

    def fit(self, context: Context) -> State:
        return {"checksum": _checksum(locate(self.model))}

    def verify(self, state: State) -> None:
        # Models of format 1 know the graph's own file only.
        if state["checksum"] not in (file_digest(path := locate(self.model)), _checksum(path)):
            raise FusionkitError(
                f"{self.model} is not the network that this system was trained with "
                f"(SHA-256 {state['checksum']})."
            )

    def open_session(self, state: State) -> State:
        return {"session": _session(locate(self.model), self.providers)}

    def extract(self, state: State, recording: Recording) -> State:
        samples = recording.samples(_RATE)
        noise = active_level(samples, _RATE) * 10 ** (-self.noise_floor / 20)
        frames = filter_bank(samples, self.frontend, noise)
        if self.keep:
            # Kaldi's first window is centred on the second frame of the shared grid.
            rows = recording.features(self.keep)["time"] - 1
            frames = frames[rows[(rows >= 0) & (rows < len(frames))]]
        if len(frames) < _MIN_FRAMES:
            return {}
        session = state["session"]
        name = session.get_inputs()[0].name
        parts = np.array_split(frames, -(-len(frames) // int(self.chunk * FRAME_RATE)))
        vectors = [session.run(None, {name: (part - part.mean(0))[None]})[0] for part in parts]
        return {"vector": np.mean(vectors, axis=0).ravel()}


def filter_bank(samples: Array, frontend: str, noise: float = 0.0) -> Array:
    samples = samples + np.float32(noise) * np.random.default_rng(0).standard_normal(
        len(samples), np.float32
    )
    if frontend == "wespeaker":
        return kaldi_fbank(samples * np.float32(32768), "hamming")
    return kaldi_fbank(samples, "povey")


def _require(*modules: str) -> None:
    if missing := [name for name in modules if not importlib.util.find_spec(name)]:
        raise FusionkitError(
            f"The network needs {missing[0]}. Install fusionkit with its extra `neural`: "
            'in its checkout, `pip install ".[neural]"`.'
        )


def _hub_name(model: str) -> tuple[str, str | None]:
    """The repository and the file, for a `model` that is no local file."""
    hub = _HUB_NAME.fullmatch(model)
    if not hub or hub[1].endswith(".onnx") or Path(model.partition("/")[0]).exists():
        raise FusionkitError(
            f"There is no network file {model}. "
            "Give its place with --set extractors.NAME.model=PATH."
        )
    _require("huggingface_hub")
    return hub[1], hub[2]


def locate(model: str) -> Path:
    """The local file, downloaded first if `model` names one on Hugging Face."""
    if Path(model).is_file():
        return Path(model)
    repository, file = _hub_name(model)
    import huggingface_hub

    try:
        if not file and DEFAULT_MODEL.startswith(f"{repository}/"):
            file = DEFAULT_MODEL.removeprefix(f"{repository}/")
        if not file:
            files = [f for f in huggingface_hub.list_repo_files(repository) if f.endswith(".onnx")]
            if len(files) != 1:
                raise FusionkitError(f"Name the file, as {repository}/FILE. It has: {files}.")
            file = files[0]
        cached = huggingface_hub.try_to_load_from_cache(repository, file)
        return Path(
            cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(repository, file)
        )
    except FusionkitError:
        raise
    except Exception as error:  # The hub's client raises several unrelated types.
        raise FusionkitError(
            f"Cannot download {model} from Hugging Face ({type(error).__name__}). Download it "
            "yourself, and give its place with --set extractors.NAME.model=PATH."
        ) from error


def _files(graph: Path) -> list[Path]:
    """The graph's file, and any others that hold its weights."""
    import onnx

    tensors = onnx.load(graph, load_external_data=False).graph.initializer
    names = {e.value for tensor in tensors for e in tensor.external_data if e.key == "location"}
    return [graph, *(graph.parent / name for name in sorted(names))]


def _checksum(graph: Path) -> str:
    return "+".join(map(file_digest, _files(graph)))


def _session(graph: Path, providers: tuple[str, ...]) -> Any:
    import onnxruntime

    if absent := set(providers) - set(onnxruntime.get_available_providers()):
        raise FusionkitError(f"This ONNX Runtime lacks the provider {', '.join(sorted(absent))}.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # Every recording has another length, so planning memory for one only costs time.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(graph, options, list(providers))


fusionkit_components = provides(Network)
