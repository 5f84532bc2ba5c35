from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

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
    provides,
    resample,
    setting,
    uses,
)
from fusionkit_plugins.dsp.kaldi_fbank import RATE
from fusionkit_plugins.networks import places
from fusionkit_plugins.networks.front_ends import chunk_features, frame_count
from fusionkit_plugins.networks.identity import (
    LEAST_COSINE,
    Identity,
    files_of,
    holds_default,
    identify,
    is_default,
    least_cosine,
)
from fusionkit_plugins.networks.preparing import measured_ranges, open_network
from fusionkit_plugins.networks.sessions import CPU

_MIN_FRAMES = 30
_PIECE_FRAMES = 200
_CLIPS, _CLIP_FRAMES = 48, 300


@attrs.frozen
class Network(Extractor):
    """A speaker embedding from a pretrained ONNX network, by default CAM++.

    With a `window` it also gives `windows`, an embedding for each, and their `spans`: the first
    frame and the one after the last.
    """

    name = "network"
    gives = ("vector", "windows", "spans")

    model: str = setting(
        places.DEFAULT,
        "An .onnx file, or `owner/repository@revision/file` on Hugging Face",
        names="file",
    )
    frontend: Literal["auto", "wespeaker", "3d-speaker", "nemo", "waveform"] = setting(
        "auto", "What the network was trained on; `auto` if its file says so, or is a known one"
    )
    output: str = setting("", "The output that holds the embedding, if not the usual one")
    keep: Extractor | None = uses("none", "Which frames to embed; `none` for all", needs="time")
    chunk: float = setting(30.0, "Longer speech is embedded in parts, and averaged", minimum=2)
    noise_floor: float = setting(
        50.0,
        "Fixed noise this many dB below the speech fills empty bands, whatever the file's format",
        minimum=0,
    )
    longest: float = setting(
        0.0, "Embed at most this many seconds, spread over the speech; 0 for all", minimum=0
    )
    precision: Literal["float", "int8"] = setting(
        "float", "`int8` is over twice as fast on a CPU, and changes the embeddings a little"
    )
    window: float = setting(0.0, "Also embed windows of this many seconds; 0 for none", minimum=0)
    hop: float = setting(0.75, "Seconds from one window to the next", minimum=0.05)
    providers: tuple[str, ...] = setting(CPU, "ONNX Runtime's, in order", local=True)
    threads: int = setting(
        1, "Threads for one recording; 0 for every core", minimum=0, maximum=1024, local=True
    )

    def check(self) -> None:
        if not find_spec("onnxruntime"):
            raise FusionkitError(
                "The network needs ONNX Runtime: `pip install onnxruntime`. "
                "If there is none for this Python yet, use Python 3.14."
            )
        # Which file a label stands for is settled by the stored state, in `verify`.
        if not places.is_label(self.model) and (path := places.at_hand(self.model)):
            self._identity(path)

    def input_files(self) -> list[Path]:
        path = places.at_hand(self.model)
        return files_of(path) if path else [Path(self.model)]

    def portable_settings(self) -> dict[str, object]:
        if not (path := Path(self.model)).is_file():
            return {}
        return {"model": places.labelled(path, self._identity(path).checksum)}

    def fit(self, context: Context) -> State:
        found = self._identity(path := places.locate(self.model))
        if self.frontend != "auto":
            self._check_front_end(path)
        state = {
            "checksum": found.checksum,
            "frontend": found.frontend,
            "behaviour": found.behaviour,
        }
        if self.precision == "float":
            return state
        chosen = context.rng.permutation(len(context.background))[:_CLIPS]
        numbered = [*enumerate(context.background[index] for index in chosen)]
        clips = context.map(partial(self._clip, found.frontend), numbered, _CLIPS)
        if not (usable := [clip for clip in clips if len(clip)]):
            raise FusionkitError("The precision `int8` needs background speech, for its ranges.")
        return state | {"ranges": measured_ranges(path, found, usable)}

    def verify(self, state: State) -> None:
        self._trained_with(state)

    def open_session(self, state: State) -> State:
        path, found = self._trained_with(state)
        form = state.get("ranges"), self.window > 0
        return {"embedder": open_network(path, found, *form, self.providers, self.threads)}

    def extract(self, state: State, recording: Recording) -> State:
        samples, embedder = recording.samples(RATE), state["embedder"]
        rows = self._thinned(self._rows(recording, frame_count(samples)))
        if len(rows) < _MIN_FRAMES:
            return {}
        chunks = np.array_split(rows, -(-len(rows) // int(self.chunk * FRAME_RATE)))
        noise = active_level(samples, RATE) * 10 ** (-self.noise_floor / 20)
        inputs = chunk_features(samples, embedder.frontend, chunks, noise)
        if not self.window:
            return {"vector": np.mean([embedder.embed(frames) for frames in inputs], axis=0)}
        found = []
        for chunk, frames in zip(chunks, inputs, strict=True):
            length = min(max(round(self.window * FRAME_RATE), _MIN_FRAMES), len(chunk))
            count = 1 + int(np.ceil((len(chunk) - length) / (self.hop * FRAME_RATE)))
            starts = np.linspace(0, len(chunk) - length, count).astype(int)
            ends = np.c_[chunk[starts], chunk[starts + length - 1]]
            found.append((*embedder.embed_windows(frames, starts, length), ends))
        vectors, windows, spans = zip(*found, strict=True)
        return {
            "vector": np.mean(vectors, axis=0),
            "windows": np.concatenate(windows),
            "spans": _frame_numbers(recording, np.concatenate(spans) + 1) + np.array([0, 1]),
        }

    def _rows(self, recording: Recording, count: int) -> Array:
        """Which of the `count` frames of the recording's own samples to embed."""
        if not self.keep:
            return np.arange(count)
        time = recording.features(self.keep)["time"]
        if self.keep.framewise and (mask := _mask(recording)) is not None:
            time = np.searchsorted(mask, time)
        # Kaldi's first window is centred on the second frame of the shared grid.
        return np.unique(time[(time >= 1) & (time <= count)] - 1)

    def _thinned(self, rows: Array) -> Array:
        """At most `longest` seconds of the rows, in pieces that are evenly spread."""
        most = max(round(self.longest * FRAME_RATE), _MIN_FRAMES)
        if not self.longest or len(rows) <= most:
            return rows
        count = -(-most // _PIECE_FRAMES)
        return np.concatenate(
            [_middle(part, most // count) for part in np.array_split(rows, count)]
        )

    def _clip(self, frontend: str, numbered: tuple[int, Recording]) -> Array:
        """Some features to measure ranges on: as they are, narrowband or noisy, in turn."""
        number, recording = numbered
        with suppress(FusionkitError):
            samples = _middle(recording.samples(RATE), _CLIP_FRAMES * RATE // FRAME_RATE)
            if number % 3 == 1:
                samples = resample(resample(samples, RATE, 8000), 8000, RATE)
            decibels = 20 if number % 3 == 2 else self.noise_floor
            noise = active_level(samples, RATE) * 10 ** (-decibels / 20)
            if len(rows := np.arange(frame_count(samples))) >= _MIN_FRAMES:
                return next(chunk_features(samples, frontend, [rows], noise))
        return np.empty(0)

    def _check_front_end(self, path: Path) -> None:
        """Refuses a named front end that the file contradicts."""
        try:
            known = identify(path, "auto", self.output).frontend
        except FusionkitError:
            return
        if self.frontend != known:
            raise FusionkitError(
                f"{path} was trained on the front end '{known}', not '{self.frontend}'. "
                "Leave `frontend` out."
            )

    def _identity(self, path: Path) -> Identity:
        """Runs the file once. FUSIONKIT_NETWORK must not pass another off as the default."""
        if self.model == places.DEFAULT and not holds_default(path):
            raise FusionkitError(
                f"{path} is not the default network, CAM++. To use another, "
                f"unset {places.VARIABLE} and {places.ADVICE}."
            )
        return identify(path, self.frontend, self.output)

    def _trained_with(self, state: State) -> tuple[Path, Identity]:
        """The file of the network that gave this state, in any export."""
        behaviour, frontend = state.get("behaviour"), str(state.get("frontend", self.frontend))
        if not places.is_label(self.model):
            paths = [places.locate(self.model)]
        elif not (paths := [*filter(None, (places.noted_place(self.model), places.local_copy()))]):
            on_the_hub = behaviour is not None and is_default(behaviour)
            paths = [places.locate(places.DEFAULT if on_the_hub else self.model)]
        for path in paths:
            found = identify(path, frontend, self.output)
            # Earlier releases stored a checksum only, and the first one that of the graph alone.
            if state["checksum"] in (found.checksum, found.checksum.partition("+")[0]):
                return path, found
            if behaviour is not None and least_cosine(behaviour, found.behaviour) >= LEAST_COSINE:
                return path, found
        raise FusionkitError(
            f"{path} is not the network that this system was trained with (SHA-256 "
            f"{state['checksum']}). Find that one, and {places.ADVICE}."
        )


def _middle(values: Array, count: int) -> Array:
    return values[max(len(values) - count, 0) // 2 :][:count]


def _mask(recording: Recording) -> Array | None:
    """For a masked recording, the whole one's frames that its samples hold, end to end."""
    frames = getattr(recording.audio, "frames", None)
    return None if frames is None else np.unique(frames)


def _frame_numbers(recording: Recording, positions: Array) -> Array:
    return positions if (mask := _mask(recording)) is None else mask[positions]


fusionkit_components = provides(Network)
