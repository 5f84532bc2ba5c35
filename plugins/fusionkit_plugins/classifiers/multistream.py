from collections.abc import Sequence
from typing import Literal

import attrs
import numpy as np

from fusionkit import Array, Recording, State, provides, setting, uses
from fusionkit_plugins.learning.probe_parts import PartScorer
from fusionkit_plugins.learning.segmenter import Segmenter

_MIN_FRAMES = 25


@attrs.frozen
class Multistream(PartScorer):
    """Scores each stream of the test apart, from most to least intelligible, and weighs them."""

    name = "multistream"

    streams: Segmenter = uses("streams", "What sorts the test's frames into streams")
    weighting: Literal["fixed", "proportional", "learned"] = setting(
        "fixed",
        "By `weights`; by a stream's mean value above the test's lowest; or by the fuser, on dev",
    )
    weights: tuple[float, ...] = setting(
        (0.45, 0.25, 0.15, 0.10, 0.05), "One for each stream, best first", minimum=0
    )

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.weighting == "fixed" and (
            len(self.weights) != self.streams.count or not any(self.weights)
        ):
            raise ValueError(f"`weights` needs {self.streams.count} values, and not all zero.")

    @property
    def columns(self) -> tuple[str, ...]:
        if self.weighting != "learned":
            return self.inner.columns
        endings = [""] if len(self.inner.columns) == 1 else [f".{c}" for c in self.inner.columns]
        return tuple(f"stream{n + 1}{end}" for n in range(self.streams.count) for end in endings)

    def score(
        self, state: State, models: Sequence[State], probes: Sequence[Recording], pairs: Array
    ) -> Array:
        parts, weights = zip(*map(self._split, probes), strict=True)
        scores = self.score_parts(state, models, parts, pairs)
        used = np.array(weights)[pairs[:, 1], :, None] * np.isfinite(scores)
        with np.errstate(invalid="ignore"):
            combined: Array = (np.nan_to_num(scores) * used).sum(1) / used.sum(1)
        # Where every stream is too short for the inner level, the whole test still scores.
        if (lacking := np.isnan(combined).any(1)).any():
            whole = [[probe] for probe in probes]
            combined[lacking] = self.score_parts(state, models, whole, pairs[lacking])[:, 0]
        if self.weighting != "learned":
            return combined
        return np.where(np.isnan(scores), combined[:, None], scores).reshape(len(pairs), -1)

    def _split(self, probe: Recording) -> tuple[list[Recording | None], Array]:
        found = probe.features(self.streams)
        members = [found["stream"] == stream for stream in range(self.streams.count)]
        usable = [mask.sum() >= _MIN_FRAMES for mask in members]
        weights = np.array(self.weights) if self.weighting == "fixed" else np.ones(len(members))
        if self.weighting == "proportional" and any(usable):
            above = found["value"] - found["value"].min() + 1e-6
            weights = np.array([above[mask].sum() / max(mask.sum(), 1) for mask in members])
        parts = zip(members, usable, weights, strict=True)
        return [probe.masked(found["time"][m]) if ok and w else None for m, ok, w in parts], weights


fusionkit_components = provides(Multistream)
