"""A picture of who speaks when."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from fusionkit.recognition.voices import Voice
from fusionkit.reports.plots import COLOURS, styled
from fusionkit.reports.terminal import printable

_MINUTES_FROM_SECONDS = 300
_LONGEST_NAME = 70


@styled
def timeline(recordings: Mapping[str, Sequence[Voice]]) -> Figure:
    """A panel for each recording, with a row for each voice, in the file's own time."""
    heights = [0.9 + 0.35 * max(len(voices), 1) for voices in recordings.values()]
    figure = Figure((9, sum(heights) + 0.2), layout="constrained")
    rows = [max(len(voices), 1) for voices in recordings.values()]
    panels = figure.subplots(len(rows), squeeze=False, height_ratios=rows)[:, 0]
    for axes, (name, voices) in zip(panels, recordings.items(), strict=True):
        end = max((voice.turns[-1][1] for voice in voices), default=1.0)
        unit, seconds = ("minutes", 60) if end > _MINUTES_FROM_SECONDS else ("seconds", 1)
        for row, voice in enumerate(voices):
            bars = [(first / seconds, (last - first) / seconds) for first, last in voice.turns]
            axes.broken_barh(bars, (row - 0.35, 0.7), color=COLOURS[row % len(COLOURS)], lw=0)
        axes.set_yticks(range(len(voices)), [f"{v.label}, {v.seconds:.0f} s" for v in voices])
        axes.set(xlim=(0, end / seconds), ylim=(max(len(voices), 1) - 0.5, -0.5), xlabel=unit)
        title = printable(name)[-_LONGEST_NAME:] + ("" if voices else ": no speech")
        axes.set_title(title, loc="left", fontsize="medium")
        axes.grid(False, axis="y")
    return figure
