"""The reports' figures."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from fusionkit.core.errors import FusionkitError
from fusionkit.core.state import Array
from fusionkit.evaluation.analyses import rejection_curve
from fusionkit.evaluation.metrics import Roc, sorted_classes
from fusionkit.evaluation.summary import Figures
from fusionkit.formats.outputs import claim_output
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
    "legend.edgecolor": "none",
    "legend.framealpha": 0.85,
    "svg.fonttype": "none",
    "svg.hashsalt": "fusionkit",
    "text.parse_math": False,
}
_MARK = "fusionkit plot"


def styled(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    @wraps(draw)
    def drawn(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Figure:
        with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
            return draw(*args, **kwargs)

    return drawn


def rendered(figure: Figure, form: str) -> bytes:
    buffer = io.BytesIO()
    metadata = {"Creator": _MARK, "Date": None} if form == "svg" else {"Software": _MARK}
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure.savefig(buffer, format=form, dpi=150, metadata=metadata)
    return buffer.getvalue()


def claim_plot(path: Path, inputs: Iterable[Path] = ()) -> None:
    if path.suffix.lower() not in (".png", ".svg"):
        raise FusionkitError(f"{path}: a plot's name must end in .png or .svg.")
    claim_output(path, _MARK.encode(), inputs)


def save_plot(figure: Figure, path: Path) -> None:
    claim_plot(path)
    with atomic_file(path) as file:
        file.write(rendered(figure, path.suffix.lower()[1:]))


def _axes(across: str, up: str, left: float = 0.13) -> tuple[Figure, Axes]:
    figure = Figure((5.4, 4.0))
    axes = figure.add_axes((left, 0.135, 0.97 - left, 0.835))
    axes.set(xlabel=across, ylabel=up)
    return figure, axes


def _short(name: str, most: int = 20) -> str:
    return name if len(name) <= most else "…" + name[1 - most :]


def _legend(axes: Axes, names: Iterable[str], place: str = "upper right") -> None:
    # Passing the names keeps one that starts with an underscore from being hidden.
    labels = [_short(name, 34) for name in names]
    axes.legend([*axes.containers] or axes.lines[: len(labels)], labels, loc=place)  # type: ignore[call-overload]


def _line(number: int) -> dict[str, object]:
    return {"color": COLOURS[number % len(COLOURS)], "linewidth": 1.3 if number else 2.2}


@styled
def det(llrs: Mapping[str, Array], labels: Array) -> Figure:
    figure, axes = _axes("False alarms (%)", "Misses (%)")
    for number, llr in enumerate(llrs.values()):
        rates = Roc.of(*sorted_classes(llr, labels)).rates()
        miss, false_alarm = (ndtri(np.clip(rate, 1e-6, 1 - 1e-6)) for rate in rates)
        visible = np.unique(np.round((miss - false_alarm) * 60), return_index=True)[1]
        axes.plot(false_alarm[visible], miss[visible], zorder=10 - min(number, 1), **_line(number))  # type: ignore[arg-type]
    ticks = np.array([0.1, 1, 2, 5, 10, 20, 40, 60])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ndtri(ticks / 100), [f"{tick:g}" for tick in ticks])
    limits = ndtri([0.0005, 0.7])
    axes.plot(limits, limits, ":", color="#8892a0", linewidth=1)
    axes.set(xlim=limits, ylim=limits)
    _legend(axes, llrs, "lower left")
    return figure


@styled
def tippett(targets: Array, nontargets: Array, case: float | None = None) -> Figure:
    figure, axes = _axes("log₁₀ likelihood ratio", "Trials at or above it (%)")
    shares = np.linspace(0, 1, 401)
    for number, llr in enumerate((targets, nontargets)):
        values = np.clip(np.quantile(llr, shares), -50, 50) / np.log(10)
        axes.plot(values, 100 * (1 - shares), color=COLOURS[number], linewidth=2)
    names = ["same speaker", "different speakers"]
    if case is not None:
        axes.axvline(case / np.log(10), color="#111111", linestyle="--")
        names.append("this comparison")
    axes.axvline(0, color="#8892a0", linewidth=1)
    _legend(axes, names, "best")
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
    _legend(axes, ["as calibrated", "with perfect calibration"], "upper center")
    return figure


@styled
def cllr_bars(figures: Mapping[str, Figures], *, highlight_first: bool) -> Figure:
    figure, axes = _axes("Cllr (lower is better)", "", left=0.36)
    for row, found in enumerate(figures.values()):
        colour = COLOURS[0] if not row or not highlight_first else "#9db9d6"
        axes.barh(row, found.metrics.cllr, 0.62, color=colour)
        if interval := found.intervals.get("cllr"):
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
        axes.margins(x=0.35)
        _legend(axes, [f"route {route}" for route in by_route], "lower right")
    return figure


@styled
def coverage(groups: Mapping[str, tuple[Array, Array]], threshold: float) -> Figure:
    figure, axes = _axes("Trials decided (%)", "Error among them (%)")
    shares = np.linspace(0, 0.6, 31)
    for number, (llr, labels) in enumerate(groups.values()):
        errors = 100 * rejection_curve(llr, labels, shares, threshold)
        axes.plot(100 * (1 - shares), errors, **_line(number))  # type: ignore[arg-type]
    axes.set_ylim(bottom=0)
    _legend(axes, groups, "upper left")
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
