import importlib.util
import re
from functools import lru_cache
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
        _require("onnxruntime", "kaldi_native_fbank")
        if not Path(self.model).is_file():
            _hub_name(self.model)

    def fit(self, context: Context) -> State:
        checksum = file_digest(locate(self.model))
        _session(self.model, checksum, self.providers)
        return {"checksum": checksum}

    def verify(self, state: State) -> None:
        _verified(self.model, str(state["checksum"]))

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
        session = _session(self.model, str(state["checksum"]), self.providers)
        name = session.get_inputs()[0].name
        parts = np.array_split(frames, -(-len(frames) // int(self.chunk * FRAME_RATE)))
        vectors = [session.run(None, {name: (part - part.mean(0))[None]})[0] for part in parts]
        return {"vector": np.mean(vectors, axis=0).ravel()}


def filter_bank(samples: Array, frontend: str, noise: float = 0.0) -> Array:
    import kaldi_native_fbank

    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    options.frame_opts.window_type = "hamming" if frontend == "wespeaker" else "povey"
    bank, gain = kaldi_native_fbank.OnlineFbank(options), 32768 if frontend == "wespeaker" else 1
    frames, done = np.empty((len(samples) // 160 + 1, 80), np.float32), 0
    rng = np.random.default_rng(0)
    for start in range(0, len(samples), 30 * _RATE):
        block = samples[start : start + 30 * _RATE]
        block = block + noise * rng.standard_normal(len(block), np.float32)
        bank.accept_waveform(_RATE, (block * gain).tolist())
        for number in range(done, bank.num_frames_ready):
            frames[number] = bank.get_frame(number)
        bank.pop(bank.num_frames_ready - done)
        done = bank.num_frames_ready
    return frames[:done]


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


def _verified(model: str, checksum: str) -> Path:
    if file_digest(path := locate(model)) != checksum:
        raise FusionkitError(
            f"{model} is not the network that this system was trained with (SHA-256 {checksum})."
        )
    return path


@lru_cache(maxsize=4)
def _session(model: str, checksum: str, providers: tuple[str, ...]) -> Any:
    import onnxruntime

    if absent := set(providers) - set(onnxruntime.get_available_providers()):
        raise FusionkitError(f"This ONNX Runtime lacks the provider {', '.join(sorted(absent))}.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # Every recording has another length, so planning memory for one only costs time.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(_verified(model, checksum), options, list(providers))


fusionkit_components = provides(Network)
