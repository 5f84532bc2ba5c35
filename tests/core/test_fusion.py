import attrs
import numpy as np
import pytest

from fusionkit import Decision, compute_metrics, load_system
from fusionkit.recognition.fusion import Fusion
from fusionkit.testing import example_trials

FUSERS = ["logistic", "linear-svm", "quality-measures", "quality-weighted", "auto"]


def fused(tables, training, trials, decision=None):
    system = load_system(tables)
    return Fusion.fit(system, training).apply(trials, decision)


def changed(trials, change):
    scores = trials.scores.copy()
    change(scores)
    return attrs.evolve(trials, scores=scores)


@pytest.mark.parametrize("missing", [[0], [1, 2], [0, 1, 3]])
def test_the_llr_stays_right_without_levels_that_dev_always_had(missing):
    trials = changed(
        example_trials(1, 4, 60), lambda s: s.__setitem__((slice(None), missing), np.nan)
    )
    llr = fused({"bounds": "none"}, example_trials(0, 4, 60), trials).llr
    metrics = compute_metrics(llr, trials.targets)
    assert metrics.cllr - metrics.min_cllr < 0.03
    assert metrics.cllr < compute_metrics(np.nansum(trials.scores, 1), trials.targets).cllr + 0.03


def test_without_any_evidence_a_trial_is_unusable():
    trials = changed(example_trials(1), lambda s: s.__setitem__(0, np.nan))
    verdicts = fused({}, example_trials(0), trials)
    assert (verdicts.llr[0], verdicts.decisions[0]) == (0, "unusable")


def test_a_wild_score_neither_spoils_training_nor_gives_an_extreme_llr():
    clean, trials = example_trials(0), example_trials(1)
    spoiled = changed(clean, lambda s: s.__setitem__((5, 0), 1e12))
    np.testing.assert_allclose(
        fused({}, spoiled, trials).llr, fused({}, clean, trials).llr, atol=0.15
    )
    wild = changed(trials, lambda s: s.__setitem__(0, [1e12, -1.0]))
    assert fused({}, clean, wild).llr[0] == pytest.approx(-1, abs=0.4)


@pytest.mark.parametrize("fuser", FUSERS)
def test_separable_and_constant_scores_give_finite_sensible_llrs(fuser):
    trials = example_trials(0)
    trials = attrs.evolve(trials, scores=np.c_[trials.targets * 1.0, np.full(len(trials), 7.0)])
    llr = fused({"fuser": fuser, "bounds": "none"}, trials, trials).llr
    assert ((llr > 0) == trials.targets).all()
    assert np.abs(llr).max() < 15
    constant = trials.with_classifiers(["classifier1"])
    assert np.abs(fused({"fuser": fuser}, constant, constant).llr).max() < 0.5


def test_more_clusters_than_recordings_and_a_constant_attribute():
    router = {"use": "kmeans", "clusters": 64, "attributes": ["q.snr", "audio.recordings"]}
    trials = example_trials(1)
    llr = fused({"router": router}, example_trials(0, speakers=4), trials).llr
    assert compute_metrics(llr, trials.targets).cllr < 0.4


def quality_dependent(seed):
    """Where the SNR is low only the first score is evidence, and elsewhere only the second."""
    trials = example_trials(seed, speakers=40)
    snr = np.where(np.arange(400) // 40 % 2, 5.0, 25.0)
    trials = attrs.evolve(
        trials, tests=attrs.evolve(trials.tests, quality={**trials.tests.quality, "q.snr": snr})
    )
    noise = np.random.default_rng(seed + 9).normal(0, 3, len(trials))
    low = snr[trials.tests.index] < 15
    return attrs.evolve(trials, scores=np.where(np.c_[low, ~low], trials.scores, noise[:, None]))


@pytest.mark.parametrize(
    "tables",
    [
        {
            "router": {"use": "kmeans", "attributes": ["q.snr"], "shrinkage": 5},
            "fuser": "linear-svm",
        },
        {"router": {"use": "kmeans", "attributes": ["q.snr"], "shrinkage": 5, "softness": 1}},
        {"fuser": "quality-weighted"},
        {"fuser": "auto"},
    ],
)
def test_quality_aware_fusion_beats_ordinary_fusion_where_quality_matters(tables):
    training, trials = quality_dependent(0), quality_dependent(1)
    aware, plain = (
        compute_metrics(fused(t, training, trials).llr, trials.targets) for t in (tables, {})
    )
    assert aware.cllr < plain.cllr - 0.1
    assert aware.cllr < aware.min_cllr + 0.04


def test_strong_shrinkage_gives_the_global_fusion():
    training, trials = quality_dependent(0), quality_dependent(1)
    router = {"use": "kmeans", "attributes": ["q.snr"], "shrinkage": 1e7}
    np.testing.assert_allclose(
        fused({"router": router}, training, trials).llr, fused({}, training, trials).llr, atol=0.1
    )


def test_auto_falls_back_to_linear_fusion_with_little_data():
    training, trials = example_trials(0, speakers=8), example_trials(1)
    assert (fused({"fuser": "auto"}, training, trials).llr == fused({}, training, trials).llr).all()


def test_the_band_follows_the_threshold_and_keeps_the_llr():
    tables, decision = {"rejectors": {"weak": "inconclusive"}}, Decision(prior=0.1)
    verdicts = fused(tables, example_trials(0), example_trials(1), decision)
    expected = np.select(
        [verdicts.llr >= np.log(9) + 1, verdicts.llr > np.log(9) - 1],
        ["target", "inconclusive"],
        "nontarget",
    )
    assert (verdicts.decisions == expected).all()
    assert (verdicts.llr == fused({}, example_trials(0), example_trials(1)).llr).all()


@pytest.mark.parametrize("coverage", [0.9, 0.7, 0.5])
def test_the_tree_finds_the_attribute_that_spoils_scores(coverage):
    trials = example_trials(0, speakers=40)
    snr = np.nan_to_num(trials.quality(["q.snr"]), nan=15)
    trials = attrs.evolve(trials, scores=trials.scores * np.clip(snr / 25, 0.05, 1))
    verdicts = fused({"rejectors": {"t": {"use": "tree", "coverage": coverage}}}, trials, trials)
    rejected = verdicts.decisions == "atypical"
    assert rejected.mean() == pytest.approx(1 - coverage, abs=0.03)
    assert snr[rejected].mean() < snr[~rejected].mean() - 8
    assert all("q.snr is" in reason for reason in verdicts.reasons[rejected])


def test_a_recording_unlike_dev_gets_no_llr_whichever_rejector_comes_first():
    trials = example_trials(1)
    trials.tests.quality["q.snr"][3] = trials.models.quality["q.snr"][2] = -60
    rejectors = {
        "weak": {"use": "inconclusive", "width": 99},
        "new": {"use": "novelty", "low": ["q.snr"]},
    }
    verdicts = fused({"rejectors": rejectors}, example_trials(0), trials)
    odd = (trials.tests.index == 3) | (trials.models.index == 2)
    assert ((verdicts.decisions == "atypical") == odd).all()
    assert not verdicts.llr[odd].any()


def test_a_condition_that_only_simulated_trials_had_withholds_the_decision_and_keeps_the_llr():
    noisy, trials = example_trials(2), example_trials(1)
    noisy.tests.quality["q.snr"][:] = trials.tests.quality["q.snr"][3] = -60
    tables = {"rejectors": {"new": {"use": "unvalidated", "low": ["q.snr"]}}}
    results = fused(tables, example_trials(0).with_simulated(noisy), trials)
    odd = trials.tests.index == 3
    assert ((results.decisions == "atypical") == odd).all() and results.llr[odd].all()


def test_folds_share_no_speaker():
    trials = example_trials(0)
    enrolled, tested = trials.speakers()
    for training, held_out in (folds := trials.folds(4)):
        assert not {*enrolled[training], *tested[training]} & {
            *enrolled[held_out],
            *tested[held_out],
        }
    assert sum((held_out & trials.targets).sum() for _, held_out in folds) == trials.targets.sum()


def test_short_tests_are_calibrated_apart_and_ordinary_ones_left_alone():
    def shortened(seed):
        trials = example_trials(seed, 1, 40)
        quality = {**trials.tests.quality, "audio.seconds": np.full(400, 2.0)}
        weak = np.random.default_rng(seed).normal(np.where(trials.targets, 1, -1), 4)[:, None]
        return attrs.evolve(trials, tests=attrs.evolve(trials.tests, quality=quality), scores=weak)

    training, short = example_trials(0, 1, 40).with_simulated(shortened(2)), shortened(3)
    with_it, without = ({"calibration": name, "bounds": "none"} for name in ("duration", "none"))
    costs = [
        compute_metrics(fused(t, training, short).llr, short.targets) for t in (with_it, without)
    ]
    assert costs[0].cllr < costs[0].min_cllr + 0.03 < costs[1].cllr - 0.3
    ordinary = example_trials(1, 1, 40)
    ordinary = ordinary.take(
        (ordinary.quality(["audio.seconds", "enroll.audio.seconds"]) > 12).all(1)
    )
    assert (fused(with_it, training, ordinary).llr == fused(without, training, ordinary).llr).all()


def test_useless_scores_give_no_decision():
    trials = example_trials(0, 1, 4)
    trials = attrs.evolve(trials, scores=np.ones_like(trials.scores))
    assert set(fused({}, trials, trials).decisions) == {"inconclusive"}
