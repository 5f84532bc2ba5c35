import attrs
import numpy as np
import pytest

import fusionkit
from fusionkit import compute_metrics
from fusionkit.recognition.fusion import Fusion
from fusionkit.testing import example_trials
from support import component, fitted

SYSTEM = {
    "fuser": {"use": "experts", "attributes": ["q.snr"]},
    "calibration": "none",
    "bounds": "none",
}


def foreign(trials):
    """Marked by an attribute, and every score is too high by 6."""
    tests = attrs.evolve(
        trials.tests, quality={**trials.tests.quality, "q.snr": np.full(400, 80.0)}
    )
    return attrs.evolve(trials, tests=tests, scores=trials.scores + 6)


def test_simulated_trials_calibrate_their_kind_and_cost_the_real_ones_nothing():
    system, (real, made, unseen) = (
        fusionkit.load_system(SYSTEM),
        (example_trials(n, 2, 40) for n in range(3)),
    )
    # Far more of these are targets than among the real trials, which must not pass for evidence.
    made = foreign(made).take(made.targets | (np.arange(len(made)) % 7 == 0))
    taught = Fusion.fit(system, real.with_simulated(real.take(slice(0)), made), masked=False)
    untaught = Fusion.fit(system, real, masked=False)
    best = compute_metrics(unseen.scores.sum(1), unseen.targets).cllr
    for trials in (unseen, foreign(unseen)):
        assert compute_metrics(taught.apply(trials).llr, unseen.targets).cllr < best + 0.04
    assert compute_metrics(untaught.apply(foreign(unseen)).llr, unseen.targets).cllr > 2


def test_a_higher_score_never_lowers_the_llr():
    trials = example_trials(0)
    trials = attrs.evolve(trials, scores=trials.scores * [1, -1])
    state = (fuser := component("fuser", "experts")).fit(trials, np.ones(len(trials)))
    for step in np.eye(2):
        raised = attrs.evolve(trials, scores=trials.scores + step)
        assert (fuser.fuse(state, raised) >= fuser.fuse(state, trials)).all()


def test_several_starts_give_the_mean_of_their_fits():
    trials, fuser = example_trials(0), component("fuser", "experts", starts=3)
    state, single = fuser.fit(trials, np.ones(len(trials))), attrs.evolve(fuser, starts=1)
    thirds = {name: np.vsplit(state[name], 3) for name in ("weights", "offsets", "gates")}
    each = [single.fuse(state | {k: v[n] for k, v in thirds.items()}, trials) for n in range(3)]
    assert each[0] == pytest.approx(single.fuse(single.fit(trials, np.ones(len(trials))), trials))
    assert each[0] != pytest.approx(each[1])
    assert fuser.fuse(state, trials) == pytest.approx(np.mean(each, 0))


def test_a_made_up_domain_keeps_cosines_but_for_its_offset():
    vectors = np.random.default_rng(0).normal(size=(40, 301)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    extractor = component("extractor", "adaptable", vectors="precomputed", offset=0.9)
    bind, state = fitted(extractor)[1], extractor.made_up_domain({}, np.random.default_rng(1))
    recordings = [bind(fusionkit.Recording("", vectors={"xvector": v})) for v in vectors]
    turned, moved = (
        np.array([extractor.extract(own, recording)["vector"] for recording in recordings])
        for own in ({**state, "share": 0.0}, state)
    )
    np.testing.assert_allclose(turned @ turned.T, vectors @ vectors.T, atol=1e-5)
    assert (turned * vectors).sum(1).mean() == pytest.approx(np.cos(state["angle"]), abs=0.02)
    assert (moved @ moved.T)[np.triu_indices(40, 1)].mean() == pytest.approx(
        state["share"], abs=0.03
    )
