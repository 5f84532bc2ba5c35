import attrs
import numpy as np
import pytest
import soxr
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from fusionkit import recording_of
from fusionkit.core.trials import Side, Trials
from fusionkit.testing import example_recording, example_trials
from fusionkit_plugins.learning.svm import train_svm
from fusionkit_plugins.quality.teo import teager
from support import component, features, fitted, harmonic

BACKGROUND = [example_recording(speaker, 0) for speaker in range(12)]


@pytest.mark.parametrize("pitch", [70, 110, 190, 330])
@pytest.mark.parametrize("harmonics", [range(1, 10), range(3, 10)], ids=["whole", "no fundamental"])
def test_pitch_follows_a_glide_in_noise(pitch, harmonics):
    glide = np.linspace(pitch, 1.2 * pitch, 16000)
    samples = harmonic(glide, 2, harmonics=harmonics) + np.random.default_rng(0).normal(
        0, 0.02, 16000
    )
    found = features(component("extractor", "pitch"), samples, 8000)
    assert len(found["time"]) > 190
    assert np.percentile(np.abs(found["pitch"] / glide[found["time"] * 80 + 40] - 1), 97) < 0.015


def test_noise_has_no_pitch():
    noise = np.random.default_rng(0).normal(size=40000)
    assert len(features(component("extractor", "pitch"), noise, 8000)["time"]) == 0


def test_the_speaker_svm_equals_liblinear():
    rng = np.random.default_rng(0)
    signs = np.where(np.arange(400) < 5, 1.0, -1.0)
    points, costs = (
        rng.normal(size=(400, 30)) / 5 + 0.1 * signs[:, None],
        np.where(signs > 0, 40, 0.5),
    )
    weights = train_svm(points @ points.T + 1, signs, costs)
    theirs = LinearSVC(class_weight={1: 40, -1: 0.5}, tol=1e-9, dual=False).fit(points, signs)
    np.testing.assert_allclose(
        [*(weights @ points), weights.sum()], [*theirs.coef_[0], *theirs.intercept_], atol=1e-3
    )


def test_linear_fusers_equal_scikit_learns():
    trials = example_trials(0, speakers=40)
    weights, labels = np.ones(len(trials)), trials.targets
    balance = np.where(labels, 0.5 / labels.sum(), 0.5 / (~labels).sum())
    standard = (trials.scores - trials.scores.mean(0)) / trials.scores.std(0)
    fuser = component("fuser", "logistic", prior=0.1, ridge=0)
    theirs = LogisticRegression(C=1e9, tol=1e-9).fit(
        standard, labels, 1e4 * balance * np.where(labels, 0.1, 0.9)
    )
    np.testing.assert_allclose(
        fuser.fuse(fuser.fit(trials, weights), trials),
        theirs.decision_function(standard) + np.log(9),
        rtol=0.03,
        atol=0.1,
    )
    ours = component("fuser", "linear-svm").fit(trials, weights)["coefficients"]
    first, second = (
        LinearSVC(C=100, dual=False, intercept_scaling=100, tol=1e-9)
        .fit(standard, labels, balance)
        .coef_[0]
    )
    assert ours[0] / ours[1] == pytest.approx(first / second, rel=1e-3)


def test_elub_bounds_shrink_with_the_data():
    elub, bounds = component("fuser", "elub"), []
    for speakers in (4, 40):
        trials = example_trials(0, 3, speakers)
        low, high = elub.fit(trials.with_score(trials.llr), np.ones(len(trials)))["bounds"]
        assert (
            -np.log(trials.targets.sum() + 1)
            <= low
            < 0
            < high
            <= np.log((~trials.targets).sum() + 1)
        )
        bounds.append(high - low)
    assert bounds[0] < bounds[1] - 2


def test_the_phone_vector_counts_five_gaussians_a_frame():
    level = component("classifier", "phonetic", ubm={"use": "ubm", "components": 32})
    state, bind = fitted(level, BACKGROUND)
    ubm, recording = fitted(level.ubm, BACKGROUND)[0], bind(example_recording(20, 0))
    frames = recording.features(level.ubm.frames)["frames"]
    costs = (
        (frames[:, None] - ubm["means"]) ** 2 / ubm["variances"] + np.log(ubm["variances"])
    ).sum(2) - 2 * np.log(ubm["weights"])
    expected = np.bincount(np.argsort(costs)[:, :5].ravel(), minlength=32) / (5 * len(frames))
    np.testing.assert_allclose(level.frequencies(state["prepared"], recording), expected, atol=1e-3)


def test_prosody_tokens_of_a_rising_fading_voice():
    level = component("classifier", "prosodic")
    _, bind = fitted(level, BACKGROUND)
    samples = harmonic(np.geomspace(100, 200, 16000), 2) * np.geomspace(1, 0.06, 16000)
    vector = level.frequencies({}, bind(recording_of((samples, 8000))))
    rise_fade = 2
    assert len(vector) == 180
    assert vector[100 + rise_fade * (4 + 1)] > 0.9 and vector[116 + rise_fade * (16 + 4 + 1)] > 0.9


def test_words_ignore_case_punctuation_and_markup():
    level, prepared = (
        component("classifier", "idiolectal", min_words=3),
        {"vocabulary": np.array(["well", "don't", "noise"])},
    )
    spoken = attrs.evolve(BACKGROUND[0], words=("WELL,", "[noise]", "well...", "Don’t", "other"))
    assert level.frequencies(prepared, spoken) == pytest.approx([2 / 3, 1 / 3, 0])
    assert level.frequencies(prepared, attrs.evolve(spoken, words=None)) is None


def measured(name, samples, rate=8000, background=(), **settings):
    estimator = component("quality", name, **settings)
    state, bind = fitted(estimator, background)
    return dict(
        zip(
            estimator.attributes,
            estimator.measure(state, bind(recording_of((samples, rate)))),
            strict=True,
        )
    )


def test_teager_energy_of_a_tone_and_its_band():
    np.testing.assert_allclose(teager(3 * np.sin(0.4 * np.arange(50))), 9 * np.sin(0.4) ** 2)
    found = measured("teo", harmonic(200, harmonics=[1]) + 30 * harmonic(200, harmonics=[11]))
    assert max(range(1, 7), key=lambda band: found[f"mean{band}"]) == 5


def test_style_takes_out_the_pitch_of_low_and_high_voices():
    background = [recording_of((harmonic(pitch), 8000)) for pitch in (100, 110, 121, 200, 220, 242)]
    for pitch in (110, 220):
        assert measured("style", harmonic(pitch * 2 ** (1 / 12)), background=background)[
            "pitch_mean"
        ] == pytest.approx(1, abs=0.1)


def test_channel_sees_tilt_and_noise():
    voice, options = (
        example_recording(0, 0).samples(8000),
        {"background": BACKGROUND, "ubm": {"use": "ubm", "components": 8}},
    )
    noise = np.random.default_rng(0).normal(0, 0.03, len(voice))
    clean, bright, noisy = (
        measured("channel", x, **options) for x in (voice, np.diff(voice), voice + noise)
    )
    assert bright["mean1"] < clean["mean1"] - 2 and noisy["deviation0"] < clean["deviation0"] - 2


def test_signal_measures():
    rng = np.random.default_rng(0)
    voice = np.r_[harmonic(140, 2, 16000, range(1, 55)), np.zeros(32000)]
    clean, noisy = (
        voice + rng.normal(0, voice[:32000].std() / 10 ** (snr / 20), 64000) for snr in (30, 10)
    )
    wide, worse = measured("signal", clean, 16000), measured("signal", noisy, 16000)
    assert (wide["snr"], worse["snr"]) == pytest.approx((30, 11), abs=2)
    assert (
        wide["seconds"] == pytest.approx(2.1, abs=0.1)
        and wide["bandwidth"] > 7000
        and wide["clipping"] < 0.03
    )
    narrow = soxr.resample(soxr.resample(clean, 16000, 8000), 8000, 16000)
    assert 3500 < measured("signal", narrow, 16000)["bandwidth"] < 4200
    assert measured("signal", np.clip(clean, -0.1, 0.1), 16000)["clipping"] > 0.25


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("telling", [True, False], ids=["noise spoils tests", "nothing does"])
def test_a_confirmed_tree_rejects_only_if_attributes_foretell_errors(telling, seed):
    rng, count = np.random.default_rng(seed), 400
    test, model = np.indices((count, 20)).reshape(2, -1)
    labels, quality = test % 20 == model, {name: rng.random(count) for name in ("noise", "other")}
    spoilt = (quality["noise"] if telling else rng.random(count))[test] > 0.85
    llr = np.where(spoilt, 0, np.where(labels, 3, -3)) + rng.normal(0, 2, len(test))
    sides = Side(model, np.arange(20)), Side(test, np.arange(count), quality, np.arange(count) % 20)
    trials = Trials(*sides, llr[:, None], ("llr",), ("llr",), labels, llr)
    plain, confirmed = (
        tree.reject(tree.fit(trials), trials) != ""
        for tree in (component("rejector", "tree", confirm=on) for on in (False, True))
    )
    assert plain.mean() == pytest.approx(0.1, abs=0.01)
    assert (confirmed == (plain & spoilt & telling)).all()


@pytest.mark.parametrize("takes", [3, 1])
def test_nap_removes_words_that_vary_within_speakers_and_needs_repeats(takes):
    def spoken(speaker, take):
        counts = np.full(32, 20)
        counts[speaker], counts[31] = 60, 20 + 90 * take
        words = tuple(f"w{n}" for n in np.repeat(np.arange(32), counts))
        return attrs.evolve(BACKGROUND[speaker], words=words)

    background = [spoken(speaker, take) for speaker in range(12) for take in range(takes)]
    likeness = []
    for nuisance in (0, 1):
        classifier = component("classifier", "idiolectal", nuisance=nuisance)
        state, _ = fitted(classifier, background)
        first, second = (classifier.embed(state, spoken(3, take)) for take in (0, 2))
        likeness.append(first @ second)
    assert likeness[0] < 0.6
    assert likeness[1] > 0.95 if takes > 1 else likeness[1] == pytest.approx(likeness[0])
