"""The `network` extractor, on small made-up graphs and, where it is at hand, on CAM++."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
import tracemalloc
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import attrs
import kaldi_native_fbank as knf
import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

import fusionkit
from fusionkit import FusionkitError
from fusionkit.core.state import as_state
from fusionkit.runtime.feature_store import FeatureStore
from fusionkit_plugins.extractors.energy_vad import EnergyVad
from fusionkit_plugins.extractors.network import Network
from fusionkit_plugins.networks import places
from fusionkit_plugins.networks.front_ends import chunk_features, features
from fusionkit_plugins.networks.pooling import CutEmbedder
from fusionkit_plugins.networks.sessions import start
from support import NETWORK, SHARED, needs_shared

POOLED = """
    hidden = Conv <pads = [1, 1]> (bands, first)
    active = Relu(hidden)
    deeper = Conv(active, second)
    frames = Relu(deeper)
    mean = ReduceMean <axes = [2], keepdims = 0> (frames)
    vector = MatMul(mean, last)
"""
KALDI = "(float[B, T, 80] x) => (float[B, 24] vector)", "bands = Transpose <perm = [0, 2, 1]> (x)"
NEMO = (
    "(float[B, 80, T] bands, int64[B] length) => (float[B] logits, float[B, 24] vector)",
    "logits = Cast <to = 1> (length)",
)
WAVEFORM = (
    "(float[B, 1, N] x) => (float[B, 24] vector)",
    "bands = Conv <strides = [160]> (x, filters)",
)


def graph(path, kind=KALDI, seed=0, body=POOLED, **metadata):
    """Writes a small network with random weights."""
    text = f'<ir_version: 8, opset_import: ["": 14]> g {kind[0]} {{ {kind[1]} {body} }}'
    model, rng = onnx.parser.parse_model(text), np.random.default_rng(seed)
    shapes = {"first": (128, 80, 3), "second": (96, 128, 1), "last": (96, 24)}
    for name, shape in (shapes | {"filters": (80, 1, 160)}).items():
        weights = rng.normal(0, 0.1, shape).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    onnx.helper.set_model_props(model, metadata)
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path)
    return path


def exported_again(source, path, noise=0.0):
    """The same network with other names and bytes or, with `noise`, with other weights."""
    model, rng = onnx.load(source), np.random.default_rng(0)
    names = {}

    def renamed(name):
        return name and names.setdefault(name, f"t{len(names)}")

    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.ndim > 1:
            values = (values * rng.normal(1, noise, values.shape)).astype(values.dtype)
        tensor.CopyFrom(numpy_helper.from_array(values, renamed(tensor.name)))
    for node in model.graph.node:
        node.name = ""
        node.input[:], node.output[:] = [*map(renamed, node.input)], [*map(renamed, node.output)]
    for value in (*model.graph.input, *model.graph.output):
        value.name = renamed(value.name)
    onnx.save(model, path)
    return path


def network(path, **settings):
    return Network(model=str(path), **{"keep": None} | settings)


def bound(extractor, samples, state=None):
    """A recording of these samples, from which the extractor's features can be had."""
    states = {part: {} for _, part in extractor.walk("")}
    store = FeatureStore().with_states(states | {extractor: state or extractor.fit(None)})
    return store.bind(fusionkit.recording_of((samples, 16000)))


def extracted(extractor, samples, state=None):
    return bound(extractor, samples, state).features(extractor)


def bursts(seconds, seed=0):
    """A second of coloured noise and a quiet second, in turn, each with a colour of its own."""
    rng = np.random.default_rng(seed)
    parts = [
        np.convolve(rng.normal(size=16000), rng.normal(size=9), "same") for _ in range(seconds)
    ]
    return np.concatenate([p * (1, 0.003)[n % 2] for n, p in enumerate(parts)]).astype("f4") / 99


def cosine(a, b):
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


@pytest.fixture(autouse=True)
def own_machine(monkeypatch, tmp_path):
    monkeypatch.delenv(places.VARIABLE, raising=False)
    monkeypatch.setenv("FUSIONKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture
def small(tmp_path):
    return graph(tmp_path / "mine" / "small.onnx", framework="3d-speaker")


def test_a_model_stores_no_path_and_finds_its_network(small, corpus, serial, tmp_path, monkeypatch):
    tables = {
        "extractors": {"n": {"use": "network", "model": str(small)}},
        "classifiers": {"c": {"use": "cosine", "vectors": "n"}},
        "calibration": "none",
    }
    folder, pair = tmp_path / "model", [corpus / "eval" / f"voice30-{n}.wav" for n in (0, 1)]
    model = fusionkit.train(fusionkit.load_system(tables), corpus, folder, workspace=serial)
    expected = fusionkit.compare(model, *pair).llr

    def llr(*overrides):
        return fusionkit.compare(fusionkit.load_model(folder, overrides), *pair).llr

    for name in ("manifest.json", "system.toml"):
        assert "small.onnx" in (text := (folder / name).read_text()) and "mine" not in text
    shutil.rmtree(tmp_path / "cache")
    assert llr() == expected != 0
    moved = exported_again(small, tmp_path / "moved.onnx")
    small.unlink()
    with pytest.raises(FusionkitError, match=r"small\.onnx, which is not found.*FUSIONKIT_NETWORK"):
        llr()
    assert llr(f"extractors.n.model={moved}") == pytest.approx(expected)
    graph(small, seed=1)
    with pytest.raises(FusionkitError, match="not the network that this system was trained with"):
        llr()
    monkeypatch.setenv(places.VARIABLE, str(moved))
    assert llr() == pytest.approx(expected)


def test_a_file_replaced_in_place_is_noticed(small):
    state = network(small).fit(None)
    network(small).verify(state)
    graph(small, seed=1, framework="3d-speaker")
    with pytest.raises(FusionkitError, match="not the network"):
        network(small).verify(state)


def test_weights_in_a_file_of_their_own_count(small):
    onnx.save(onnx.load(small), small, save_as_external_data=True, location="weights")
    state, weights = network(small).fit(None), small.with_name("weights")
    assert network(small).input_files() == [small, weights]
    weights.write_bytes(np.frombuffer(weights.read_bytes(), "f4")[::-1].tobytes())
    with pytest.raises(FusionkitError, match="not the network"):
        network(small).verify(state)


def test_a_state_with_a_checksum_alone_accepts_that_file_only(small, tmp_path):
    state = {"checksum": hashlib.sha256(small.read_bytes()).hexdigest()}
    assert extracted(network(small, frontend="wespeaker"), bursts(2), state)["vector"].any()
    with pytest.raises(FusionkitError, match="not the network"):
        network(exported_again(small, tmp_path / "again.onnx"), frontend="wespeaker").verify(state)


@pytest.mark.slow
@needs_shared
def test_the_default_is_known_in_any_export_and_changed_weights_are_not(tmp_path, monkeypatch):
    monkeypatch.setenv(places.VARIABLE, str(NETWORK))
    state = (default := network(places.DEFAULT)).fit(None)
    assert state["frontend"] == "3d-speaker" and default.portable_settings() == {}
    monkeypatch.setenv(places.VARIABLE, str(exported_again(NETWORK, tmp_path / "again.onnx")))
    default.verify(state)
    monkeypatch.setenv(places.VARIABLE, str(exported_again(NETWORK, tmp_path / "near.onnx", 0.05)))
    with pytest.raises(FusionkitError, match="not the network that this system"):
        default.verify(state)


def test_the_variable_cannot_pass_another_network_off_as_the_default(small, monkeypatch):
    monkeypatch.setenv(places.VARIABLE, str(small))
    with pytest.raises(FusionkitError, match="not the default network"):
        network(places.DEFAULT).check()
    monkeypatch.setenv(places.VARIABLE, "gone.onnx")
    with pytest.raises(FusionkitError, match=r"FUSIONKIT_NETWORK is gone\.onnx, which is no file"):
        network(places.DEFAULT).check()


def test_the_front_end_comes_from_the_file_or_must_be_named(small, tmp_path):
    assert network(graph(tmp_path / "w.onnx", framework="wespeaker")).fit(None)["frontend"] == (
        "wespeaker"
    )
    with pytest.raises(FusionkitError, match="does not say which front end"):
        network(graph(tmp_path / "bare.onnx")).check()
    with pytest.raises(FusionkitError, match="trained on the front end '3d-speaker', not 'wesp"):
        network(small, frontend="wespeaker").fit(None)


@pytest.mark.parametrize(
    ("made", "settings", "message"),
    [
        ({"kind": NEMO}, {}, r"gives float \[batch, frames, 80\].*'bands' float \[B, 80, T\]"),
        ({"kind": (KALDI[0].replace("T", "200"), KALDI[1])}, {}, r"any length.*\[B, 200, 80\]"),
        ({}, {"output": "vektor"}, "no output 'vektor'.*vector"),
        ({"kind": NEMO}, {"frontend": "nemo", "output": "logits"}, "not one vector"),
        ({"kind": ("(float[B, T, 80] x) => (float[B, 96, T] frames)", KALDI[1])}, {}, "not one v"),
        ({"sample_rate": "8000"}, {}, "takes audio at 8000 Hz"),
    ],
)
def test_check_explains_a_graph_that_does_not_fit(tmp_path, made, settings, message):
    path = graph(tmp_path / "odd.onnx", **made)
    with pytest.raises(FusionkitError, match=message):
        network(path, **{"frontend": "wespeaker"} | settings).check()


def test_a_file_that_is_no_network_is_named(tmp_path):
    (path := tmp_path / "page.onnx").write_text("<html>location</html>")
    with pytest.raises(FusionkitError, match=r"cannot load .*page\.onnx"):
        network(path).check()


def test_a_provider_that_does_not_start_is_an_error(small, monkeypatch):
    import onnxruntime

    extractor = network(small, providers=("CUDAExecutionProvider", "CPUExecutionProvider"))
    state, real = extractor.fit(None), onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: extractor.providers)
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda g, o, asked, **_: real(g, o, asked[-1:])
    )
    with pytest.raises(FusionkitError, match="CUDAExecutionProvider did not start"):
        extractor.open_session(state)


def kaldi_native(samples, frontend):
    options = knf.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
    options.frame_opts.window_type = {"wespeaker": "hamming", "nemo": "hann"}.get(frontend, "povey")
    if frontend == "nemo":
        options.frame_opts.remove_dc_offset = False
        options.mel_opts.low_freq, options.mel_opts.is_librosa = 0, True
    bank = knf.OnlineFbank(options)
    bank.accept_waveform(16000, (samples * (32768 if frontend == "wespeaker" else 1)).tolist())
    return np.array([bank.get_frame(n) for n in range(bank.num_frames_ready)])


@pytest.mark.parametrize(
    ("frontend", "kind"),
    [("wespeaker", KALDI), ("3d-speaker", KALDI), ("nemo", NEMO), ("waveform", WAVEFORM)],
)
def test_each_front_end_equals_its_toolkits_recipe(tmp_path, frontend, kind):
    import onnxruntime

    extractor = network(graph(tmp_path / "n.onnx", kind), frontend=frontend, noise_floor=300)
    samples = (recording := bound(extractor, bursts(3))).samples(16000)
    if frontend == "waveform":
        inputs = {"x": samples[None, None, 160:-160]}
    else:
        bands = kaldi_native(samples, frontend)
        np.testing.assert_allclose(features(samples, frontend), bands, atol=0.01)
        inputs = {"x": (centred := bands - bands.mean(0))[None]}
        if frontend == "nemo":
            inputs = {"bands": (centred / bands.std(0)).T[None], "length": np.array([len(bands)])}
    expected = onnxruntime.InferenceSession(extractor.model).run(["vector"], inputs)[0][0]
    np.testing.assert_allclose(recording.features(extractor)["vector"], expected, atol=2e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_noise_floor_in_blocks_equals_one_draw_for_the_whole(seed):
    rng = np.random.default_rng(seed)
    samples = np.tile(bursts(7), 9)[: rng.integers(300_000, 1_000_000) if seed else None]
    whole = samples + np.float32(0.01) * np.random.default_rng(0).standard_normal(
        len(samples), "f4"
    )
    expected = features(whole, "3d-speaker")
    rows = np.flatnonzero(
        (np.arange(len(expected)) // 1200 != seed) & (rng.random(len(expected)) < 0.9)
    )
    chunks = np.array_split(rows, 1 + 2 * seed)
    for chunk, found in zip(
        chunks, chunk_features(samples, "3d-speaker", chunks, 0.01), strict=True
    ):
        np.testing.assert_allclose(found, expected[chunk], atol=1e-4)


def test_a_long_recording_is_not_copied(small):
    extractor = network(small, window=1.5)
    recording = bound(extractor, np.tile(bursts(4), 150))
    size = recording.samples(16000).nbytes
    recording.store.session(extractor)
    tracemalloc.start()
    recording.features(extractor)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 3


def test_a_masked_recording_embeds_the_frames_that_are_kept_within_it(small):
    extractor = network(small, keep=EnergyVad(), window=0.5)
    whole = bound(extractor, bursts(10))
    speech, mask = whole.features(extractor.keep)["time"], np.r_[550:750, 790:1000]
    found = whole.masked(mask).features(extractor)
    plain = attrs.evolve(extractor, keep=None)
    only = bound(plain, bursts(10)).masked(np.intersect1d(speech, mask)).features(plain)
    assert cosine(found["vector"], only["vector"]) > 0.999
    assert np.isin(found["spans"] - [0, 1], np.intersect1d(speech, mask)).all()


def test_windows_from_one_pass_equal_those_embedded_alone(small):
    extractor = network(small, window=1.0, hop=0.5, chunk=4)
    found = (recording := bound(extractor, bursts(7))).features(extractor)
    assert isinstance(recording.store.session(extractor)["embedder"], CutEmbedder)
    whole = extracted(attrs.evolve(extractor, window=0), bursts(7))
    assert whole.keys() == {"vector"} and found["vector"] == pytest.approx(
        whole["vector"], abs=1e-4
    )
    starts, ends = found["spans"].T
    assert (ends - starts == 100).all() and (starts[0], ends[-1]) == (1, 699)
    assert (np.diff(starts) > 0).all() and (starts[1:] <= ends[:-1]).all()
    # The oracle has the chunk's mean taken off, as the one pass has.
    bands = next(chunk_features(recording.samples(16000), "3d-speaker", [np.arange(349)], 1.6e-4))
    session, bands = start(small), bands - bands.mean(0)
    alone = [
        session.run(None, {"x": bands[None, a - 1 : b - 1]})[0][0] for a, b in found["spans"][:6]
    ]
    likeness = cosine(np.array(alone)[:, None], found["windows"][None, :6])
    assert likeness.diagonal().min() > 0.999 and likeness.min() < 0.95


def test_a_graph_that_cannot_be_cut_is_run_on_each_window(tmp_path):
    body = POOLED.replace("vector =", "v =") + "one = Div(logits, logits) vector = Mul(v, one)"
    extractor = network(graph(tmp_path / "n.onnx", NEMO, body=body), frontend="nemo", window=1.0)
    extractor = attrs.evolve(extractor, noise_floor=300)
    found = (recording := bound(extractor, bursts(3))).features(extractor)
    embedder, bands = (
        recording.store.session(extractor)["embedder"],
        features(recording.samples(16000), "nemo"),
    )
    alone = [embedder.embed(bands[first - 1 : end - 1]) for first, end in found["spans"]]
    assert len(alone) == 4 and found["windows"] == pytest.approx(np.array(alone), abs=1e-3)


def test_a_cap_embeds_that_many_seconds_from_all_over_the_speech(small):
    extractor = network(small, longest=6, window=2.0, hop=2.0)
    assert (extracted(extractor, bursts(30))["spans"] // 100).tolist() == [
        [4, 6],
        [14, 16],
        [23, 25],
    ]
    short = [extracted(network(small, longest=cap), bursts(5))["vector"] for cap in (0, 6)]
    assert np.array_equal(*short)


def fitted(extractor, sounds):
    background = [fusionkit.recording_of(sound) for sound in sounds]
    context = SimpleNamespace(background=background, rng=np.random.default_rng(0))
    context.map = lambda work, items, chunk: map(work, items)
    return as_state(extractor.fit(context))


def test_ranges_quantise_any_export_alike_and_only_once(small, tmp_path, caplog):
    extractor, samples = network(small, precision="int8"), bursts(4, 9)
    state = fitted(extractor, [(bursts(3, n), 16000) for n in range(6)] + [(np.zeros(9), 16000)])
    found = extracted(extractor, samples, state)["vector"]
    assert 0.999 < cosine(found, extracted(network(small), samples)["vector"]) < 1 - 1e-6
    other = attrs.evolve(extractor, model=str(exported_again(small, tmp_path / "again.onnx")))
    assert extracted(other, samples, state)["vector"] == pytest.approx(found, abs=1e-5)
    with caplog.at_level("INFO", "fusionkit"):
        assert np.array_equal(extracted(extractor, samples, state)["vector"], found)
        assert not caplog.text
        for stored in (tmp_path / "cache" / "networks").glob("*.npz"):
            stored.write_bytes(stored.read_bytes()[:5000])
        assert np.array_equal(extracted(extractor, samples, state)["vector"], found)
        assert "Preparing the network" in caplog.text


@pytest.mark.parametrize(("key", "why"), [("high", "change too much"), ("signatures", "no layers")])
def test_ranges_that_do_not_suit_leave_the_network_in_float(small, caplog, key, why):
    state = fitted(extractor := network(small, precision="int8"), [(bursts(3), 16000)])
    state["ranges"][key] = state["ranges"][key] * 300
    found = extracted(extractor, bursts(2), state)["vector"]
    assert why in caplog.text
    assert np.array_equal(found, extracted(network(small), bursts(2))["vector"])


@pytest.mark.slow
@needs_shared
def test_cam_plus_plus_in_integers_stays_close_on_speech(tmp_path, caplog):
    files = sorted((SHARED / "domains" / "accented" / "adapt" / "audio").iterdir())
    fast = network(NETWORK, precision="int8", window=1.5)
    state = fitted(fast, files[::12])
    fast = attrs.evolve(fast, model=str(exported_again(NETWORK, tmp_path / "again.onnx")))
    samples = np.concatenate([fusionkit.recording_of(file).samples(16000) for file in files[1:3]])
    found, exact = extracted(fast, samples, state), extracted(network(NETWORK, window=1.5), samples)
    assert 0.99 < cosine(found["vector"], exact["vector"]) < 0.9999 and "float" not in caplog.text
    assert cosine(found["windows"], exact["windows"]).min() > 0.97


class Hub(BaseHTTPRequestHandler):
    """Serves `server.files` as Hugging Face does, and lists the requests in `server.asked`."""

    def do_HEAD(self):
        self.server.asked.append((self.command, self.path))
        content = self.server.files.get(self.path)
        self.send_response(200 if content else 404)
        if content:
            self.send_header("X-Repo-Commit", self.path.split("/")[4])
            self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content or b"")))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *_):
        pass


FETCH = """
import json, logging, sys
from fusionkit import FusionkitError
from fusionkit_plugins.networks.places import DEFAULT, locate

logging.basicConfig(level="INFO")
found = [str(locate(DEFAULT)), "huggingface_hub" in sys.modules]
try:
    sys.argv[1:] and locate(sys.argv[1])
except FusionkitError as error:
    found.append(str(error))
print(json.dumps(found))
"""


@pytest.mark.slow
def test_the_default_is_downloaded_once_at_its_revision(small, tmp_path):
    address = "/" + places.DEFAULT.replace("@", "/resolve/")
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.files, hub.asked = {address: small.read_bytes()}, []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        own = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING"))}
        own |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "NO_PROXY": "127.0.0.1"}
        own |= {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}

        def fetch(*more):
            command = [sys.executable, "-c", FETCH, *more]
            done = subprocess.run(command, env=own, capture_output=True, text=True, check=True)
            return *json.loads(done.stdout), done.stderr

        path, _, error, progress = fetch("owner/gone@v1/net.onnx")
        requests = len(hub.asked)
        again, imported, _ = fetch()
        hub.shutdown()
    assert fusionkit.file_digest(tmp_path / path) == fusionkit.file_digest(small)
    assert hub.asked.count(("GET", address)) == 1 and "Downloading the network" in progress
    assert "/owner/gone/resolve/v1/net.onnx yourself" in error
    assert again == path and len(hub.asked) == requests and not imported
