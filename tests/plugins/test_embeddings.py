import numpy as np
import pytest
from scipy.stats import multivariate_normal

from fusionkit import Recording, score_with
from fusionkit.testing import example_recording
from fusionkit_plugins.networks.front_ends import features
from support import component, fitted

NUISANCE = np.array([3.0, 2.0, 0.3, 0.3, 0.3, 0.3])


def vectors(speakers, takes):
    for speaker in speakers:
        rng = np.random.default_rng(speaker)
        own = rng.normal(size=6)
        for take in range(takes):
            vector = (own + rng.normal(0, NUISANCE) + 2).astype(np.float32)
            yield Recording(f"{speaker}-{take}", None, str(speaker), None, {"xvector": vector})


BACKGROUND = list(vectors(range(200), 6))


def unit(recordings):
    values = np.array([recording.vectors["xvector"] for recording in recordings], float)
    return values / np.linalg.norm(values, axis=1, keepdims=True)


def covariances():
    by_speaker = unit(BACKGROUND).reshape(200, 6, 6)
    means = by_speaker.mean(1)
    return (
        means.mean(0),
        np.mean([np.cov(own.T) for own in by_speaker], axis=0),
        np.cov(means.T, bias=True),
    )


def score_of(name, first, second, **settings):
    level = component("classifier", name, vectors="precomputed", **settings)
    state, bind = fitted(level, BACKGROUND)
    model = level.enroll(state, [bind(first)])
    return score_with(level, state, [model], [bind(second)], np.zeros((1, 2), int))[0, 0]


@pytest.mark.parametrize("speakers", [[900], [900, 901]], ids=["same", "different"])
def test_back_ends_equal_their_definitions(speakers):
    pair, (centre, within, between) = list(vectors(speakers, 3 - len(speakers))), covariances()
    centred = unit(pair) - centre

    def cosine(metric):
        products = centred @ metric @ centred.T
        return products[0, 1] / np.sqrt(products[0, 0] * products[1, 1])

    assert score_of("cosine", *pair, method="wccn", shrinkage=0.001) == pytest.approx(
        cosine(np.linalg.inv(within)), abs=0.01
    )
    kept = np.linalg.eigh(within)[1][:, :-2]
    assert score_of("cosine", *pair, method="nap", dimensions=2) == pytest.approx(
        cosine(kept @ kept.T), abs=1e-3
    )
    values, directions = np.linalg.eig(np.linalg.solve(within, between))
    best = directions[:, np.argsort(-values)[:3]]
    assert score_of("cosine", *pair, method="lda", dimensions=3, shrinkage=0.001) == pytest.approx(
        cosine(best @ np.linalg.inv(best.T @ within @ best) @ best.T), abs=0.01
    )
    total = within + between
    scaled = centred / np.sqrt((centred @ np.linalg.inv(total) * centred).mean(1))[:, None]
    joint = multivariate_normal(cov=np.block([[total, between], [between, total]]))
    expected = joint.logpdf(scaled.ravel()) - multivariate_normal(cov=total).logpdf(scaled).sum()
    assert score_of(
        "plda", *pair, within_shrinkage=0.001, between_shrinkage=0.001
    ) == pytest.approx(expected, rel=0.03, abs=0.05)


@pytest.mark.parametrize(
    ("frontend", "gain", "window"),
    [("wespeaker", 32768, np.hamming(400)), ("3d-speaker", 1, np.hanning(400) ** 0.85)],
)
def test_front_ends_equal_kaldis_definition_across_blocks(frontend, gain, window):
    samples = np.random.default_rng(0).normal(0, 0.05, 16000 * 31).astype(np.float32)
    found = features(samples, frontend)
    mels, edges = (
        1127 * np.log1p(np.arange(257) * 31.25 / 700),
        np.linspace(*1127 * np.log1p(np.array([20, 8000]) / 700), 82),
    )
    bank = np.array([np.interp(mels, edges[band : band + 3], [0, 1, 0]) for band in range(80)])
    assert len(found) == 3098
    for number in (0, 2999, 3097):
        frame = samples[number * 160 :][:400] * float(gain)
        frame -= frame.mean()
        power = np.abs(np.fft.rfft((frame - 0.97 * np.r_[frame[0], frame[:-1]]) * window, 512)) ** 2
        np.testing.assert_allclose(found[number], np.log(bank @ power), atol=0.01)


def test_condition_posteriors_recognise_their_conditions():
    chain = {
        "use": "chain",
        "steps": [{"use": "white-noise", "snr": 3}],
        "chances": 0.5,
        "copies": 100,
    }
    estimator = component(
        "quality",
        "conditions",
        vectors={"use": "occupancy", "ubm": {"use": "ubm", "components": 32}},
        augmentation=chain,
    )
    state, bind = fitted(
        estimator, [example_recording(speaker, -speaker % 3) for speaker in range(10)]
    )
    clean = bind(example_recording(21, 0))
    noisy = clean.degraded(estimator.augmentation.steps[0], 0)
    assert estimator.measure(state, clean)[0] < 0.3 and estimator.measure(state, noisy)[0] > 0.7
