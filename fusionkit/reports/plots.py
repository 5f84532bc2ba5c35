"""The reports' figures."""

import io
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import wraps
from itertools import cycle, product
from pathlib import Path
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.special import ndtri

from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import Array
from fusionkit.core.systems.system import Decision
from fusionkit.evaluation.analyses import rejection_curve
from fusionkit.evaluation.metrics import Roc, detection_cost, sorted_classes
from fusionkit.evaluation.summary import Figures
from fusionkit.formats.outputs import claim_output
from fusionkit.reports.terminal import printable
from fusionkit.runtime.files import atomic_file

Arguments = ParamSpec("Arguments")
COLOURS = ("#0b5cad", "#d9700a", "#1a8a5a", "#b8366d", "#7352b8", "#8a6d1a", "#1598ad", "#666666")
_STYLE = {
    "font.size": 11.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8892a0",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ee",
    "legend.frameon": False,
    "legend.fontsize": 10.5,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "legend.borderaxespad": 0.1,
    # Publishers refuse the Type 3 fonts that are the default.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "fusionkit",
    "text.parse_math": False,
}
_MARK = "fusionkit plot"
_METADATA: Mapping[str, dict[str, str | None]] = {
    "svg": {"Creator": _MARK, "Date": None},
    "pdf": {"Creator": _MARK, "CreationDate": None},
    "png": {"Software": _MARK},
}
_WIDTH, _HEIGHT = 5.4, 4.0
_LEGEND_LETTERS = 62


def styled(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    @wraps(draw)
    def drawn(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Figure:
        with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
            return draw(*args, **kwargs)

    return drawn


def rendered(figure: Figure, form: str) -> bytes:
    buffer = io.BytesIO()
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure.savefig(buffer, format=form, dpi=150, metadata=_METADATA[form])
    return buffer.getvalue()


def claim_plot(path: Path, inputs: Iterable[Path] = ()) -> None:
    if (form := path.suffix.lower()[1:]) not in _METADATA:
        raise FusionkitError(f"{path}: a plot's name must end in .png, .svg or .pdf.")
    claim_output(path, _MARK.encode(), inputs, at_end=form == "pdf")


def save_plot(figure: Figure, path: Path) -> None:
    claim_plot(path)
    with atomic_file(path) as file:
        file.write(rendered(figure, path.suffix.lower()[1:]))


def _axes(across: str, up: str, left: float = 0.13) -> tuple[Figure, Axes]:
    figure = Figure((_WIDTH, _HEIGHT))
    axes = figure.add_axes((left, 0.135, 0.97 - left, 0.835))
    axes.set(xlabel=across, ylabel=up)
    return figure, axes


def _short(name: str, most: int = 20) -> str:
    return printable(name if len(name) <= most else "…" + name[1 - most :])


def _legend(axes: Axes, names: Iterable[str], keys: Sequence[Artist] = ()) -> None:
    """Above the axes, where it covers nothing. The figure grows to hold it."""
    # Passing the names keeps one that starts with an underscore from being hidden.
    labels = [_short(name, 44) for name in names]
    columns = min(max(_LEGEND_LETTERS // (max(map(len, labels)) + 5), 1), len(labels))
    height = _HEIGHT + 0.22 * -(-len(labels) // columns) + 0.08
    figure, box = axes.get_figure(), axes.get_position()
    assert isinstance(figure, Figure)
    figure.set_figheight(height)
    axes.set_position((box.x0, box.y0 * _HEIGHT / height, box.width, box.height * _HEIGHT / height))
    handles: Sequence[Any] = keys or axes.containers or axes.lines[: len(labels)]
    figure.legend(handles, labels, loc="upper center", ncols=columns)


def _line(number: int) -> dict[str, Any]:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": ("-", "--", ":")[number // len(COLOURS) % 3],
        "linewidth": 1.3 if number else 2.2,
    }


@styled
def det(
    llrs: Mapping[str, Array],
    labels: Array,
    points: Sequence[Decision] = (),
    calibrated: Container[str] = (),
) -> Figure:
    """Each point is marked where its cost is least and, if `calibrated`, at its Bayes threshold."""
    figure, axes = _axes("False alarms (%)", "Misses (%)")
    ticks = np.array([0.01, 0.1, 1, 5, 10, 20, 40, 60, 80])
    least = [np.clip(0.5 / rows.sum(), 1e-5, 5e-3) for rows in (~labels, labels)]
    most = 0.9

    def placed(miss: Any, false_alarm: Any) -> Any:
        """A rate of 0, which this scale has no place for, stands at the edge."""
        return ndtri(np.clip(false_alarm, least[0], most)), ndtri(np.clip(miss, least[1], most))

    keys, shapes = list[Artist](), list(zip(points, cycle("os^Dv")))
    for number, (name, llr) in enumerate(llrs.items()):
        targets, nontargets = sorted_classes(llr, labels)
        roc, style = Roc.of(targets, nontargets), _line(number)
        across, up = (ndtri(np.clip(rate, 1e-7, 1 - 1e-7)) for rate in roc.rates()[::-1])
        visible = np.unique(np.round((up - across) * 60), return_index=True)[1]
        keys += axes.plot(across[visible], up[visible], zorder=10 - min(number, 1), **style)
        rates = np.array(roc.hull().rates())
        marks = {"color": style["color"], "zorder": 11, "clip_on": False}
        for point, shape in shapes:
            best = rates[:, detection_cost(rates[0], rates[1], point).argmin()]
            axes.plot(*placed(*best), shape, mfc="white", ms=8, **marks)
            if name in calibrated:
                errors = np.mean(targets < point.threshold), np.mean(nontargets >= point.threshold)
                axes.plot(*placed(*errors), shape, ms=4.5, **marks)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ndtri(ticks / 100), [f"{tick:g}" for tick in ticks])
    axes.axline((0, 0), slope=1, linestyle=":", color="#8892a0", linewidth=1)
    axes.set(xlim=ndtri([least[0], most]), ylim=ndtri([least[1], most]))
    names, kinds = (
        list(llrs),
        {"min": ("white", 8)} | ({"act": ("#333333", 4.5)} if calibrated else {}),
    )
    for (kind, (face, size)), (point, shape) in product(kinds.items(), shapes):
        keys.append(Line2D([], [], ls="", marker=shape, color="#333333", mfc=face, ms=size))
        names.append(f"{kind}DCF {point.prior:g}")
    _legend(axes, names, keys)
    return figure


@styled
def tippett(targets: Array, nontargets: Array) -> Figure:
    figure, axes = _axes("log₁₀ likelihood ratio", "Trials at or above it (%)")
    shares = np.linspace(0, 1, 401)
    for number, llr in enumerate((targets, nontargets)):
        values = np.clip(np.quantile(llr, shares), -50, 50) / np.log(10)
        axes.plot(values, 100 * (1 - shares), color=COLOURS[number], linewidth=2)
    axes.axvline(0, color="#8892a0", linewidth=1)
    _legend(axes, ["same speaker", "different speakers"])
    return figure


@styled
def bayes_error(targets: Array, nontargets: Array) -> Figure:
    figure, axes = _axes("Prior log₁₀ odds of a target", "Error, relative to ignoring the LLR")
    odds = np.linspace(-3, 3, 121)
    prior, thresholds = 1 / (1 + 10**-odds), -odds * np.log(10)
    miss, rejected = (np.searchsorted(llr, thresholds) / len(llr) for llr in (targets, nontargets))
    best = np.c_[prior, 1 - prior] @ np.array(Roc.of(targets, nontargets).hull().rates())
    default = np.minimum(prior, 1 - prior)
    axes.plot(
        odds,
        (prior * miss + (1 - prior) * (1 - rejected)) / default,
        color=COLOURS[0],
        linewidth=2.2,
    )
    axes.plot(odds, best.min(1) / default, "--", color=COLOURS[1], linewidth=1.3)
    axes.axhline(1, color="#8892a0", linewidth=1)
    axes.set(ylim=(0, 1.25), xlim=(-3, 3))
    _legend(axes, ["as calibrated", "with perfect calibration"])
    return figure


@styled
def cllr_bars(figures: Mapping[str, Figures], figure_name: str, *, highlight_first: bool) -> Figure:
    """`figure_name` is `cllr` or `min_cllr`."""
    title = "Cllr" if figure_name == "cllr" else "minCllr"
    figure, axes = _axes(f"{title} (lower is better)", "", left=0.36)
    for row, found in enumerate(figures.values()):
        colour = COLOURS[0] if not row or not highlight_first else "#9db9d6"
        axes.barh(row, found.metrics.figure(figure_name), 0.62, color=colour)
        if interval := found.intervals.get(figure_name):
            axes.plot(interval, [row, row], "|-", color="#222222", linewidth=1)
    axes.set_yticks(range(len(figures)), map(_short, figures))
    axes.set_ylim(max(len(figures), 3) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)
    return figure


@styled
def weights(by_route: Mapping[int, Array], columns: Sequence[str]) -> Figure:
    figure, axes = _axes("Share of the weight", "", left=0.36)
    height = 0.8 / len(by_route)
    for number, shares in enumerate(by_route.values()):
        places = np.arange(len(columns)) - 0.4 + (number + 0.5) * height
        axes.barh(places, shares, height, color=COLOURS[number % len(COLOURS)])
    axes.set_yticks(range(len(columns)), map(_short, columns))
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    if len(by_route) > 1:
        _legend(axes, [f"route {route}" for route in by_route])
    return figure


@styled
def coverage(groups: Mapping[str, tuple[Array, Array]], threshold: float) -> Figure:
    figure, axes = _axes("Trials decided (%)", "Error among them (%)")
    shares = np.linspace(0, 0.6, 31)
    for number, (llr, labels) in enumerate(groups.values()):
        errors = 100 * rejection_curve(llr, labels, shares, threshold)
        axes.plot(100 * (1 - shares), errors, **_line(number))
    axes.set_ylim(bottom=0)
    _legend(axes, groups)
    return figure


@styled
def recording(samples: Array, rate: int, streams: Mapping[str, Array] | None) -> Figure:
    """The spectrogram, and below it the ranking and its streams where the model has them."""
    figure = Figure((9, 5.2 if streams else 3.2), layout="constrained")
    rows = figure.subplots(2 if streams else 1, 1, sharex=True, squeeze=False)[:, 0]
    size = rate // 40
    starts = np.linspace(0, len(samples) - size, 1500).astype(int)
    spectra = np.fft.rfft(samples[starts[:, None] + np.arange(size)] * np.hanning(size), 2 * size)
    levels = 20 * np.log10(np.abs(spectra.T) + 1e-6)
    extent = (0, len(samples) / rate, 0, rate / 2000)
    rows[0].imshow(
        levels, "magma", origin="lower", aspect="auto", extent=extent, vmin=levels.max() - 70
    )
    rows[0].set(ylabel="kHz")
    rows[0].grid(visible=False)
    if streams:
        shown = slice(None, None, len(streams["time"]) // 6000 + 1)
        seconds, values, numbers = (streams[name][shown] for name in ("time", "value", "stream"))
        for stream in np.unique(numbers):
            own = np.where(numbers == stream, values, np.nan)
            rows[1].plot(
                seconds / 100,
                own,
                color=COLOURS[stream % len(COLOURS)],
                linewidth=2.5,
                label=f"stream {stream + 1}",
            )
        rows[1].plot(seconds / 100, values, color="#8892a0", linewidth=0.6, zorder=1)
        rows[1].set(ylabel="Intelligibility")
        figure.legend(loc="outside lower center", ncols=8)
    rows[-1].set(xlabel="Seconds, without digital silence")
    return figure
