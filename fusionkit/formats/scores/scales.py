"""The scales that scores come on, and their conversion to natural-log likelihood ratios."""

import math

import numpy as np

from fusionkit.core.state import Array

# The headers that name each scale, in order of preference.
SCALE_HEADERS = {
    "ln": "llr lnlr logelr",
    "log10": "log10lr log10llr llr10 llrlog10 lrlog10 lglr log10likelihoodratio",
    "log2": "log2lr llr2",
    "lr": "lr likelihoodratio",
    "distance": "distance dist cosinedistance euclideandistance",
    "similarity": "",
}
BASELESS_HEADERS = "loglr loglikelihoodratio"
_FACTORS = {"log10": math.log(10), "log2": math.log(2), "distance": -1.0}


def scale_named_by(header: str) -> str | None:
    """`header` is in lower case, without spaces or punctuation."""
    return next((scale for scale, words in SCALE_HEADERS.items() if header in words.split()), None)


def on_natural_scale(values: Array, scale: str | None) -> Array:
    """Likelihood ratios as natural logs, and other scores with higher for the same speaker."""
    if scale == "lr":
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(values))
    return values * _FACTORS[scale] if scale in _FACTORS else values
