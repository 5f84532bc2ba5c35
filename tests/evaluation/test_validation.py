import io

import attrs
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import fusionkit
from fusionkit.recognition.validation import llr_interval, validations
from fusionkit.runtime.state_files import write_state
from fusionkit.training.validation import _logistic_lines, validation_of
from support import ROOT

NO_QUALITY, UNBOUNDED = {"known": {}, "questioned": {}}, (-np.inf, np.inf)


@pytest.fixture
def simulation(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests" / "benchmarks")
    import llr_intervals

    return llr_intervals


def scored(simulation, speakers, separation=2.5, **options):
    """Trials, and their true LLRs."""
    trials = simulation.simulated_trials(np.random.default_rng(1), speakers, separation, **options)
    return trials, separation * (trials.scores[:, 0] - separation / 2)


def width(trials, llr, at=2.0):
    low, high = llr_interval(validation_of(trials, llr), at, NO_QUALITY, UNBOUNDED)
    assert low < at < high
    return high - low


def test_figures_count_every_held_out_trial_and_refusals(simulation):
    trials, llr = scored(simulation, 40)
    llr[::10], llr[1::10] = np.nan, 0
    real, simulated = validations(validation_of(trials, llr))
    held_out = np.isfinite(llr)
    expected = fusionkit.compute_metrics(llr[held_out], trials.labels[held_out])
    assert simulated is None and len(real.nontargets) < expected.trials - expected.targets
    assert (real.trials, real.refused, real.speakers) == (5760, 640, 40)
    assert real.figures == [expected.eer, expected.cllr, expected.min_cllr]
    assert real.cllr_interval[0] < expected.cllr < real.cllr_interval[1]
    assert real.llr_range == (np.nanmin(llr), np.nanmax(llr))


def test_the_refitted_calibration_is_a_logistic_regression():
    rng = np.random.default_rng(0)
    values = np.linspace(-9, 7, 30)
    shares = rng.random((1, 2, 30)) * np.exp(np.outer([0.4, -0.4], values))
    oracle = LogisticRegression(C=1e9, tol=1e-10).fit(
        np.tile(values, 2)[:, None], np.repeat([1, 0], 30), shares.ravel()
    )
    expected = [oracle.coef_.item(), oracle.intercept_.item()]
    assert _logistic_lines(values, shares)[0] == pytest.approx(expected, abs=1e-4)


def test_more_speakers_narrow_the_interval_and_more_copies_of_them_do_not(simulation):
    few, llr = scored(simulation, 15)
    copies = np.tile(np.arange(len(few)), 16)
    assert width(*scored(simulation, 60)) < 0.7 * width(few, llr)
    assert width(few.take(copies), llr[copies]) > 0.8 * width(few, llr)


def test_a_validation_without_errors_still_shows_uncertainty(simulation):
    trials, _ = scored(simulation, 12)
    assert 2 < width(trials, np.where(trials.labels, 4.0, -4.0), at=4.0) < 10


def test_no_interval_is_made_up(simulation):
    trials, llr = scored(simulation, 10)
    assert llr_interval(validation_of(trials, llr), 0.0, NO_QUALITY, UNBOUNDED) is None
    for stored in ({}, validation_of(trials, 0 * llr), validation_of(*scored(simulation, 3))):
        assert llr_interval(stored, 1.0, NO_QUALITY, UNBOUNDED) is None
    assert llr_interval(validation_of(trials, llr), 3.0, NO_QUALITY, (-1, 3))[1] == 3


def test_it_stays_under_300_kb(simulation):
    trials, llr = scored(simulation, 40, takes=160, strangers=2)
    quality = {f"estimator.attribute{n}": np.arange(40.0) for n in range(300)}
    sides = {n: attrs.evolve(getattr(trials, n), quality=quality) for n in ("models", "tests")}
    trials = attrs.evolve(trials, **sides, simulated=np.arange(len(trials)) % 2 == 0)
    write_state(file := io.BytesIO(), stored := validation_of(trials, llr))
    assert len(stored) == 2 and file.tell() < 300_000


@pytest.mark.slow
def test_the_interval_usually_holds_the_populations_llr(simulation):
    held, widths = simulation.coverage(30, 2.5, repeats=40)
    assert held.min() >= 0.85 and widths.max() < 2.5
