import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llreval.quick_eval import scoreslabels_2_eer_cllr_mincllr

from fusionkit import Decision, FusionkitError, compute_metrics, summarise
from fusionkit.evaluation.bootstrap import bootstrap

POINTS = Decision(prior=0.5), Decision(prior=0.01)


def of(targets, others):
    return compute_metrics([*targets, *others], [1] * len(targets) + [0] * len(others), POINTS)


@pytest.mark.parametrize(
    ("targets", "others", "expected"),
    [
        (
            [-1, 1, 2, 5],
            [-4, -3, -2, 0.5, 1.5],
            [0.222222, 0.25, 0.731355, 0.445984, 0.4, 0.5, 0.65, 0.75],
        ),
        ([0] * 4, [0] * 4, [0.5, 0.5, 1, 1, 1, 1, 1, 1]),
        ([1000, -1000], [-1000, -1000], [1 / 3, 1 / 3, 360.67376, 0.688722, 0.5, 0.5, 0.5, 0.5]),
    ],
)
def test_worked_examples(targets, others, expected):
    m = of(targets, others)
    found = [
        m.eer,
        m.eer_interpolated,
        m.cllr,
        m.min_cllr,
        *m.min_dcf.values(),
        *m.act_dcf.values(),
    ]
    assert found == pytest.approx(expected, abs=1e-5)


scores = st.lists(st.integers(-12, 12).map(lambda n: n / 4), min_size=1, max_size=40)


@given(scores, scores)
def test_against_llreval_and_brute_force_with_ties(targets, others):
    found, values = of(targets, others), np.array([*targets, *others])
    labels = (np.arange(len(values)) < len(targets)).astype(int)
    assert (found.eer, found.cllr, found.min_cllr) == pytest.approx(
        scoreslabels_2_eer_cllr_mincllr(values, labels), abs=1e-5
    )
    costs = [
        np.mean(np.less(targets, t)) + 99 * np.mean(np.greater_equal(others, t))
        for t in [*values, 99]
    ]
    assert found.min_dcf["0.01"] == pytest.approx(min(costs))


@given(scores, scores, st.randoms(use_true_random=False))
def test_order_changes_nothing(targets, others, random):
    assert of(random.sample(targets, len(targets)), random.sample(others, len(others))) == of(
        targets, others
    )


def test_one_class_is_refused():
    with pytest.raises(FusionkitError, match="no nontarget"):
        of([1.0], [])


def speaker_scores(seed, speakers=30, repeats=6):
    rng = np.random.default_rng(seed)
    enrolled, tested, _ = np.indices((speakers, speakers, repeats)).reshape(3, -1)
    labels = enrolled == tested
    llr = rng.normal(np.where(labels, rng.normal(2, 1.5, speakers)[enrolled], -2), 1.5)
    return llr, labels, (enrolled, tested)


def test_intervals_are_as_wide_as_new_speakers_would_make_them():
    spread = np.std([compute_metrics(*speaker_scores(seed)[:2]).cllr for seed in range(200)])
    widths = []
    for seed in range(8):
        llr, labels, speakers = speaker_scores(seed)
        low, high = bootstrap({"a": llr}, labels, speakers, 200).interval("a", "cllr")
        assert low < compute_metrics(llr, labels).cllr < high
        widths.append(high - low)
    assert np.mean(widths) == pytest.approx(2 * 1.96 * spread, rel=0.25)


def test_differences_are_paired():
    llr, labels, speakers = speaker_scores(0)
    drawn = bootstrap(
        {"a": llr, "same": llr, "better": llr + 0.1 * (2 * labels - 1)}, labels, speakers, 100
    )
    assert drawn.difference("same", "a", "eer") == (0, 0)
    assert drawn.difference("better", "a", "cllr")[1] < 0
    assert drawn.interval("better", "cllr")[1] > drawn.interval("a", "cllr")[0]


def test_no_errors_among_few_trials_is_not_certainty():
    from scipy.stats import binomtest

    enrolled, tested = np.indices((18, 18)).reshape(2, -1)
    labels = enrolled == tested
    llrs = {"a": np.where(labels, 9.0, -9.0), "b": np.where(labels, 8.0, -8.0)}
    a, b = summarise(llrs, labels, speakers=(enrolled, tested), replicates=20).figures.values()
    bound = binomtest(0, 18).proportion_ci().high
    assert a.intervals["eer"] == a.intervals["min_dcf_0.01"] == pytest.approx((0, bound))
    assert b.differences["eer"] == pytest.approx((-bound, bound))
    assert a.intervals["cllr"][1] == a.intervals["min_cllr"][1] > 0.1


def test_the_difference_in_min_dcf_is_paired():
    llr, labels, speakers = speaker_scores(0)
    llrs = {"a": llr, "scaled": 9 * llr + 1, "better": llr + 0.5 * labels}
    evaluation = summarise(llrs, labels, speakers=speakers, replicates=40)
    a, scaled, better = evaluation.figures.values()
    change = better.metrics.min_dcf["0.05"] - a.metrics.min_dcf["0.05"]
    low, high = better.differences["min_dcf_0.05"]
    assert scaled.differences["min_dcf_0.05"] == (0, 0) and low < change < high < 0
    assert evaluation.tables()[1].rows[1][-1].startswith(f"{change:+.3f} [")
