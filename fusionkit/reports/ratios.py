"""Likelihood ratios as a reader expects them."""

import math


def ratio_text(llr: float) -> str:
    """A likelihood ratio to two figures, as a fraction where it is below 1."""
    ratio = float(f"{math.exp(min(abs(llr), 700)):.2g}")
    text = f"{ratio:,.12g}" if ratio < 1e9 else f"{ratio:.2g}"
    return text if llr > 0 or ratio == 1 else f"1/{text}"
