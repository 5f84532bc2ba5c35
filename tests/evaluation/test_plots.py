import numpy as np
import pytest
from scipy.special import ndtr

from fusionkit import Decision, FusionkitError, summarise
from fusionkit.reports import plots
from fusionkit.reports.evaluation import evaluation_plots, plain_summary

LABELS = np.arange(3000) % 3 == 0


def llrs(separation):
    noise = np.random.default_rng(0).normal(size=len(LABELS))
    return separation * (noise + separation * (LABELS - 0.5))


def test_uncalibrated_scores_are_not_ranked_by_cllr():
    evaluation = summarise({"a": llrs(2), "weak": llrs(1.5), "cosine": llrs(4) / 50}, LABELS)
    assert evaluation.figures["cosine"].metrics.cllr > evaluation.figures["weak"].metrics.cllr
    chart = next(plot for plot in evaluation_plots(evaluation) if plot.name == "systems")
    a, weak, cosine = (bar.get_width() for bar in chart.figure.axes[0].patches)
    assert cosine < a < weak and "minCllr" in chart.figure.axes[0].get_xlabel()
    assert "The best other, 'cosine'" in " ".join(plain_summary(evaluation))


def test_the_det_curve_marks_the_points_whose_costs_are_reported():
    point = Decision(prior=0.2)
    metrics = summarise({"a": llrs(2)}, LABELS, points=[point]).figures["a"].metrics
    lines = plots.det({"a": llrs(2)}, LABELS, [point], ["a"]).axes[0].lines
    costs = [ndtr(line.get_xydata()[0]) @ [4, 1] for line in lines if line.get_marker() == "o"]
    assert costs == pytest.approx([metrics.min_dcf["0.2"], metrics.act_dcf["0.2"]])


@pytest.mark.parametrize(
    "names", [["a"], [f"a rather long name, number {n}" for n in range(9)], list("ABCDEFGHIJ")]
)
def test_a_legend_is_whole_and_covers_no_curve(names):
    figure = plots.det(dict.fromkeys(names, llrs(2)), LABELS, [Decision(prior=0.01)], names)
    box = figure.legends[0].get_window_extent()
    assert box.y0 >= figure.axes[0].get_window_extent().y1
    assert box.x0 >= 0 and box.x1 <= figure.bbox.x1


def test_a_pdf_replaces_only_our_own(tmp_path):
    figure, path = plots.tippett(llrs(2)[LABELS], llrs(2)[~LABELS]), tmp_path / "tippett.pdf"
    plots.save_plot(figure, path)
    first = path.read_bytes()
    plots.save_plot(figure, path)
    assert first == path.read_bytes() and first.startswith(b"%PDF") and b"Type3" not in first
    path.write_bytes(b"%PDF-1.4 a paper")
    with pytest.raises(FusionkitError, match="already exists"):
        plots.save_plot(figure, path)
