import numpy as np
import pytest
import scipy.fft
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from fusionkit import score_with
from fusionkit.testing import example_recording
from fusionkit_plugins.learning import mixtures
from support import component, features, fitted, frame_llrs, harmonic

BACKGROUND = [example_recording(speaker, take) for speaker in range(8) for take in range(2)]


def test_mfcc_equals_the_textbook_steps():
    samples = example_recording(0, 1).samples(8000)
    found = component("extractor", "mfcc").cepstra(samples)
    edges = 700 * (
        10 ** (np.linspace(*2595 * np.log10(1 + np.array([100, 3800]) / 700), 26) / 2595) - 1
    )
    hertz = np.arange(129) * 8000 / 256
    bank = [
        np.maximum(0, np.minimum((hertz - a) / (b - a), (c - hertz) / (c - b)))
        for a, b, c in zip(edges, edges[1:], edges[2:], strict=False)
    ]
    emphasised = samples[1:] - 0.97 * samples[:-1]
    for frame in range(10, 300, 37):
        start = frame * 80 + 40 - 100 - 1
        power = np.abs(np.fft.rfft(emphasised[start : start + 200] * np.hamming(200), 256)) ** 2
        expected = scipy.fft.dct(np.log(bank @ power), norm="ortho")[1:20]
        np.testing.assert_allclose(found[frame], expected, atol=0.15)


def test_deltas_and_normalisation():
    samples = example_recording(0, 1).samples(8000)
    raw = features(
        component("extractor", "mfcc", keep="none", normalisation="none", deltas=2), samples, 8000
    )["frames"]
    assert raw[50, 19:38] == pytest.approx(np.polyfit(range(5), raw[48:53, :19], 1)[0], abs=1e-4)
    assert raw[50, 38:] == pytest.approx(np.polyfit(range(5), raw[48:53, 19:38], 1)[0], abs=1e-4)
    frames = features(component("extractor", "mfcc"), samples, 8000)["frames"]
    np.testing.assert_allclose([frames.mean(0), frames.std(0) - 1], 0, atol=1e-3)


@pytest.mark.parametrize(("name", "slack"), [("energy-vad", 3), ("pitch", 4), ("foreground", 32)])
def test_detectors_find_a_voice_between_pauses(name, slack):
    samples = np.random.default_rng(0).normal(0, 0.002, 48000)
    samples[16000:32000] += harmonic(130, 2)
    time = features(component("extractor", name), samples, 8000)["time"]
    assert set(range(205, 395)) <= set(time) <= set(range(200 - slack, 400 + slack))


def test_foreground_drops_a_fainter_voice():
    near, far = (
        example_recording(0, 0).samples(8000)[:40000],
        example_recording(3, 0).samples(8000)[:32000],
    )
    time = features(component("extractor", "foreground"), np.r_[near, far * 0.2, near], 8000)[
        "time"
    ]
    assert not ((time > 540) & (time < 860)).any() and len(time) > 950


@pytest.mark.parametrize(
    ("settings", "likelihood_error", "error"),
    [({"faint": 40.0}, 1e-4, 1e-4), ({}, 1e-3, 5e-3)],
    ids=["exact", "faint shares rounded"],
)
def test_an_em_pass_equals_scikit_learns(settings, likelihood_error, error):
    rng = np.random.default_rng(0)
    frames = (rng.normal(size=(5000, 6)) + rng.integers(-2, 3, (5000, 1))).astype(np.float32)
    start = {
        "weights": np.full(8, 1 / 8),
        "means": frames[:8].astype(float),
        "variances": np.ones((8, 6)),
    }
    likelihood, sums = mixtures.expectation(start, frames, **settings)
    ours = mixtures.maximisation(sums, start, np.zeros(6))
    theirs = GaussianMixture(
        8,
        covariance_type="diag",
        max_iter=1,
        reg_covar=0,
        weights_init=start["weights"],
        means_init=start["means"],
        precisions_init=np.ones((8, 6)),
    )
    with pytest.warns(Warning, match="converge"):
        theirs.fit(frames.astype(float))
    assert likelihood / len(frames) == pytest.approx(theirs.lower_bound_, abs=likelihood_error)
    for name, expected in (
        ("weights", theirs.weights_),
        ("means", theirs.means_),
        ("variances", theirs.covariances_),
    ):
        np.testing.assert_allclose(ours[name], expected, atol=error)


def test_map_adaptation_and_both_scorings_equal_their_definitions():
    ubm = {"use": "ubm", "components": 16, "top": 16}
    level = component("classifier", "gmm", ubm=ubm)
    state, bind = fitted(level, BACKGROUND)
    enrolment, probe = (
        [bind(example_recording(20, take)) for take in range(2)],
        bind(example_recording(20, 2)),
    )

    def logs(means, frames):
        return norm.logpdf(frames[:, None], means, np.sqrt(state["variances"])).sum(2) + np.log(
            state["weights"]
        )

    def statistics(frames):
        scores = logs(state["means"], frames)
        posteriors = np.exp(scores - logsumexp(scores, 1, keepdims=True))
        return posteriors.sum(0)[:, None], posteriors.T @ frames

    counts, sums = statistics(
        np.vstack([r.features(level.ubm.frames)["frames"] for r in enrolment])
    )
    means, frames = (
        (sums + 16 * state["means"]) / (counts + 16),
        probe.features(level.ubm.frames)["frames"],
    )
    ratios = logsumexp(logs(means, frames), 1) - logsumexp(logs(state["means"], frames), 1)
    model, pair = level.enroll(state, enrolment), np.zeros((1, 2), int)
    np.testing.assert_allclose(frame_llrs(level, state, model, probe), ratios, atol=2e-3)
    assert score_with(level, state, [model], [probe], pair)[0, 0] == pytest.approx(
        ratios.mean(), abs=1e-4
    )
    counts, sums = statistics(frames)
    linear = (
        (means - state["means"]) / state["variances"] * (sums - counts * state["means"])
    ).sum() / len(frames)
    level = component("classifier", "gmm", ubm=ubm, scoring="linear")
    assert score_with(level, state, [model], [probe], pair)[0, 0] == pytest.approx(linear, abs=1e-4)


def test_multiresolution_gives_each_resolutions_own_score():
    def scores(level):
        state, bind = fitted(level, BACKGROUND)
        model = level.enroll(state, [bind(example_recording(20, 0))])
        return score_with(
            level, state, [model], [bind(example_recording(20, 1))], np.zeros((1, 2), int)
        )[0].tolist()

    each = [
        scores(component("classifier", "gmm", ubm={"use": "ubm", "components": n}))[0]
        for n in (64, 32)
    ]
    assert scores(component("classifier", "multiresolution", values=[64, 32])) == each


@pytest.mark.parametrize("method", ["z", "t", "s"])
def test_score_normalisation_equals_its_definition(method):
    inner = {"use": "gmm", "scoring": "linear", "ubm": {"use": "ubm", "components": 16}}
    level = component("classifier", "normalised", inner=inner, method=method, top=6)
    state, bind = fitted(level, BACKGROUND)
    known, probe, cohort = (
        bind(example_recording(20, 0)),
        bind(example_recording(20, 1)),
        [*map(bind, BACKGROUND)],
    )
    pair = np.zeros((1, 2), int)

    def raw(a, b):
        return level.inner.score(
            state["inner"], [level.inner.enroll(state["inner"], [a])], [b], pair
        )[0]

    z, t = (
        (raw(known, probe) - np.mean(top)) / np.std(top)
        for top in (
            sorted(raw(known, c) for c in cohort)[-6:],
            sorted(raw(c, probe) for c in cohort)[-6:],
        )
    )
    found = score_with(level, state, [level.enroll(state, [known])], [probe], pair)[0, 0]
    assert found == pytest.approx({"z": z, "t": t, "s": (z + t) / 2}[method], rel=1e-4)
