import attrs
import numpy as np
import pytest

from fusionkit import load_system, summarise
from fusionkit.evaluation.analyses import analysis_tables, rejection_curve, route_weights
from fusionkit.recognition.fusion import Fusion
from fusionkit.testing import example_trials


def test_weights_by_route_are_the_fusers_own():
    trials = attrs.evolve(example_trials(0, 3), classifiers=("a", "a", "b"))
    system = load_system({"router": {"use": "kmeans", "attributes": ["q.snr"]}})
    fusion = Fusion.fit(system, trials)
    verdicts = fusion.apply(trials, explain=True)
    by_level, ratios, _ = analysis_tables(verdicts, 0.0)
    for route, found in route_weights(verdicts).items():
        own = fusion.states[f"fuser@0.{route - 1}"]["coefficients"][:-1]
        assert found == pytest.approx(own / own.sum(), abs=1e-3)
        assert by_level.rows[route - 1][2] == pytest.approx(own[:2].sum() / own.sum(), abs=1e-3)
        assert ratios.rows[route - 1][1] == pytest.approx(own[0] / own[1], rel=1e-2)


def test_error_against_rejection_by_hand():
    llr, labels = np.array([-0.5, 2, 3, 4, 0.2, -1, -5, 6]), np.arange(8) < 4
    assert rejection_curve(llr, labels, np.array([0, 0.25]), 0.0) == pytest.approx([3 / 8, 1 / 6])


def test_headline_figures_count_undecided_trials_and_the_error_follows_the_decisions():
    llr, labels = np.array([3.0, 1, 0.1, -2, 1, -0.1]), np.arange(6) < 3
    signs = np.array([1, -1, 0, -1, -1, 0])
    figures = summarise({"a": llr}, labels, signs={"a": signs}).figures["a"]
    assert (figures.metrics.trials, figures.coverage, figures.decided_error) == (6, 4 / 6, 0.25)
