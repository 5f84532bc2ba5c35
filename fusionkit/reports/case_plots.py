"""The case report's figures. Their legends stand outside the axes."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fusionkit.core.state import Array
from fusionkit.core.waveform import Span
from fusionkit.recognition.validation import Validation
from fusionkit.reports.plots import COLOURS, styled

_LN_10 = np.log(10)
_UNUSED, _INK = "#b4bcc7", "#111111"


@styled
def tippett(validation: Validation, llr: float | None, interval: Sequence[float] | None) -> Figure:
    figure = Figure((5.4, 4.1), layout="constrained")
    axes = figure.subplots()
    low, high = np.clip(validation.llr_range, -50, 50) / _LN_10
    shares = np.linspace(0, 1, 501)
    for values, name, line, colour, percent in (
        (validation.targets, "same speaker (at or below)", "-", COLOURS[0], shares),
        (validation.nontargets, "different speakers (at or above)", "--", COLOURS[1], 1 - shares),
    ):
        steps = np.clip(np.quantile(values, shares, method="inverted_cdf") / _LN_10, low, high)
        axes.plot(steps, 100 * percent, line, color=colour, linewidth=2, label=name)
    if llr is not None:
        axes.axvline(llr / _LN_10, color=_INK, linewidth=1.5, label="this case")
    if interval is not None:
        axes.axvspan(
            *np.divide(interval, _LN_10), color=_INK, alpha=0.12, linewidth=0, label="its interval"
        )
    axes.axvline(0, color="#8892a0", linewidth=0.8, zorder=1)
    axes.set(xlabel="log₁₀ likelihood ratio", ylabel="Share of trials (%)", ylim=(-2, 102))
    figure.legend(loc="outside upper center", ncols=2, fontsize=10.5, columnspacing=1.2)
    return figure


@styled
def timeline(levels: Array, seconds: float, lanes: Mapping[str, Sequence[Span]]) -> Figure:
    """A recording's level in equal steps of its file's time, and a bar under each lane's spans.

    The first lane is blue. Several lanes are named in a margin.
    """
    margin, depth = 0.08 if len(lanes) > 1 else 0.008, 1 + 0.5 * len(lanes)
    figure = Figure((9, height := 0.25 + 0.36 * (1 + depth)))
    axes = figure.add_axes((margin, 0.25 / height, 0.992 - margin, 1 - 0.25 / height))
    edges = np.linspace(0, seconds, len(levels) + 1)
    times, unused = (edges[:-1] + edges[1:]) / 2, np.ones(len(levels), bool)
    levels = np.minimum(levels / max(np.percentile(levels, 99), 1e-9), 1)
    places = -1.25 - 0.5 * np.arange(len(lanes))
    for number, spans in enumerate(lanes.values()):
        colour, (starts, ends) = COLOURS[number % len(COLOURS)], np.reshape(spans, (-1, 2)).T
        used = np.searchsorted(starts, edges[1:]) > np.searchsorted(ends, edges[:-1], "right")
        shown, unused = levels * (used & unused), unused & ~used
        axes.fill_between(times, -shown, shown, color=colour, linewidth=0)
        # The bar repeats what the colour says, for pages printed in grey.
        bars = edges[np.flatnonzero(np.diff(used, prepend=False, append=False))].reshape(-1, 2)
        widths = [(start, end - start) for start, end in bars]
        axes.broken_barh(widths, (places[number] - 0.1, 0.2), color=colour, linewidth=0)
    axes.fill_between(times, -levels * unused, levels * unused, color=_UNUSED, linewidth=0)
    axes.set_yticks(places, lanes, fontsize=10)
    axes.tick_params(axis="y", length=0)
    ticks = MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(0, seconds)
    ticks = [tick for tick in ticks if tick < 0.97 * seconds]
    axes.set_xticks(ticks, [f"{tick:,g} s" if tick else "0" for tick in ticks], fontsize=10)
    axes.set(xlim=(0, seconds), ylim=(-depth, 1.05))
    axes.spines["left"].set_visible(False)
    axes.grid(visible=False)
    return figure
