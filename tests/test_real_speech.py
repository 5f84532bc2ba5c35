"""A small track of real speech, end to end. Its bounds leave room for six speakers' luck."""

import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr

import fusionkit
import strangers
from support import NETWORK, SHARED, component, needs_shared, write

ONE = fusionkit.Workspace(cache=None, jobs=1)
pytestmark = [needs_shared, pytest.mark.slow]


@pytest.fixture(scope="module")
def track(tmp_path_factory):
    out, script = tmp_path_factory.mktemp("small"), SHARED / "corpus" / "build.py"
    subprocess.run(
        [sys.executable, "-B", script, out, "--tracks", "calls", "--speakers", "6"], check=True
    )
    return out / "calls"


@pytest.fixture(scope="module")
def classic(track):
    return fusionkit.run("classic", track)


@pytest.fixture(scope="module")
def robust(track, tmp_path_factory):
    """Fewer recordings and copies than the preset would use, for speed."""
    import attrs

    folder, corpus = tmp_path_factory.mktemp("robust"), fusionkit.read_corpus(track)
    network = write(folder / "network.onnx", NETWORK.read_bytes())
    settings = [f"extractors.network.model={network}", "extractors.network.frontend=3d-speaker"]
    settings += [
        "degradations.varied.copies=48",
        "fuser.conditions=6",
        "fuser.domains=4",
        "quality.speech.examples=20",
    ]

    def brief(recordings):
        return [recording.cropped(0, 6) for recording in recordings]

    dev = attrs.evolve(
        corpus.dev,
        recordings=brief(corpus.dev.recordings),
        models={name: brief(members) for name, members in corpus.dev.models.items()},
        tests=brief(corpus.dev.tests),
    )
    background = attrs.evolve(corpus.background, recordings=brief(corpus.background.recordings))
    fusionkit.train(
        fusionkit.load_system("robust", settings),
        attrs.evolve(corpus, background=background, dev=dev),
        folder / "model",
    )
    return folder


def test_gmm_ubm(track):
    system = fusionkit.load_system("gmm-ubm", ["extractors.ubm.components=128"])
    metrics = fusionkit.run(system, track).evaluation.figures["fused"].metrics
    assert metrics.eer < 0.25 and metrics.cllr < 0.85


def test_classic(classic):
    metrics = classic.evaluation.figures["fused"].metrics
    # Two seeds give an EER of 0.16, and a Cllr of 0.52 and 0.54.
    assert metrics.eer < 0.18 and metrics.cllr < 0.6


@pytest.fixture(params=["classic", "robust"])
def trained(request):
    found = request.getfixturevalue(request.param)
    return found.model if request.param == "classic" else fusionkit.load_model(found / "model")


def trial(track, target):
    data = fusionkit.read_data(track / "eval")
    model, test = data.pairs[np.argmax(data.labels == target)]
    return [
        soundfile.read(r.audio.source.path)[0][:120_000]
        for r in (list(data.models.values())[model][0], data.tests[test])
    ]


def test_the_same_speech_saved_otherwise_gives_nearly_the_same_llr(trained, track, tmp_path):
    for target in (True, False):
        known, questioned = trial(track, target)
        expected = fusionkit.compare(trained, (known, 8000), (questioned, 8000))
        assert expected.llr
        saved = [(soxr.resample(questioned, 8000, rate), rate) for rate in (16000, 44100, 48000)]
        saved += [
            (x, 8000)
            for x in (questioned / 10, questioned / 2 + 0.2, np.r_[questioned, np.zeros(80_000)])
        ]
        for samples, rate in saved:
            soundfile.write(tmp_path / "q.wav", samples, rate)
            assert fusionkit.compare(
                trained, (known, 8000), tmp_path / "q.wav"
            ).llr == pytest.approx(expected.llr, abs=0.4)


@pytest.mark.parametrize("sound", ["beep", "key tones", "prompt"])
def test_a_shared_sound_does_not_make_strangers_alike(classic, track, sound):
    data = strangers.sample(fusionkit.read_data(track / "eval"), 3, 15)
    prompt = fusionkit.read_data(SHARED / "domains" / "accented" / "adapt").tests[0]
    lists = data, strangers.after(strangers.shared_sounds(prompt)[sound], data)
    plain, shared = (
        fusionkit.score(classic.model, own, workspace=ONE).llr[~data.labels] for own in lists
    )
    assert np.mean(shared > 0) <= np.mean(plain > 0) + 0.15 and shared.max() < np.log(100)


def test_noise_tones_and_music_get_no_llr(trained, track):
    rng, voice = np.random.default_rng(0), trial(track, True)[0]
    music = component("degradation", "music", snr=-70)
    sounds = [
        rng.normal(size=80_000),
        np.sin(np.arange(80_000) / 3),
        *(music.apply({}, voice, 8000, rng) for _ in range(2)),
    ]
    sounds += [
        soxr.resample(
            soundfile.read(SHARED / "corpus/noise/test" / f"{name}.opus")[0][:160_000], 16000, 8000
        )
        for name in ("waves", "train")
    ]
    for sound in sounds:
        for known in (voice, sound):
            result = fusionkit.compare(trained, (known, 8000), (sound, 8000))
            assert result.llr == 0 and result.decision in ("atypical", "unusable")


@pytest.mark.skipif(
    not os.environ.get("FUSIONKIT_TEST_HUB"), reason="set FUSIONKIT_TEST_HUB to download"
)
def test_a_hub_name_is_downloaded():
    from fusionkit_plugins.networks.places import locate

    assert locate("Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx").stat().st_size > 1e6
