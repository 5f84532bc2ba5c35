"""Ratios, times and measurements as a reader expects them."""

import math
from collections.abc import Sequence

from fusionkit.core.waveform import Span

_MOST_SPANS = 100


def ratio_text(llr: float) -> str:
    """A likelihood ratio to two figures, as a fraction where it is below 1."""
    ratio = float(f"{math.exp(min(abs(llr), 700)):.2g}")
    text = f"{ratio:,.12g}" if ratio < 1e9 else f"{ratio:.2g}"
    return text if llr > 0 or ratio == 1 else f"1/{text}"


def times_text(spans: Sequence[Span]) -> str:
    listed = ", ".join(f"{start:.2f}–{end:.2f}" for start, end in spans[:_MOST_SPANS])
    more = f", and {len(spans) - _MOST_SPANS:,} more spans" if spans[_MOST_SPANS:] else ""
    return f"{sum(end - start for start, end in spans):,.1f} s: {listed}{more}"


def value_text(value: float | None) -> str:
    if value is None:
        return "not measured"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(float(value), 4):.3g}"
