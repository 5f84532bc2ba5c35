"""Embeds many windows from one pass, by a network that is cut in two before its pooling."""

from typing import Any

import attrs
import numpy as np

from fusionkit import Array
from fusionkit_plugins.networks.sessions import Embedder, feeds


@attrs.frozen
class CutEmbedder(Embedder):
    """`session` gives the last frame-level tensor, with time on `axis`, and `tail` pools it."""

    tail: Any
    axis: int

    def embed(self, frames: Array) -> Array:
        return self._pooled(self._frame_level(frames))

    def embed_windows(self, frames: Array, starts: Array, length: int) -> tuple[Array, Array]:
        hidden = self._frame_level(frames)
        ratio = (count := hidden.shape[self.axis]) / len(frames)
        size = min(max(round(length * ratio), 2), count)
        firsts = np.minimum(np.round(starts * ratio).astype(int), count - size)
        before = (slice(None),) * self.axis
        windows = [self._pooled(hidden[*before, first : first + size]) for first in firsts]
        return self._pooled(hidden), np.array(windows)

    def _frame_level(self, frames: Array) -> Array:
        return np.asarray(
            self.session.run(None, feeds(self.session, frames[None], self.frontend))[0]
        )

    def _pooled(self, hidden: Array) -> Array:
        return np.asarray(self.tail.run(None, {self.tail.get_inputs()[0].name: hidden})[0]).ravel()
