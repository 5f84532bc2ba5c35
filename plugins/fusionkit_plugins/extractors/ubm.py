from functools import partial

import attrs
import numpy as np

from fusionkit import (
    Array,
    Context,
    Extractor,
    FusionkitError,
    Recording,
    Shared,
    State,
    provides,
    setting,
)
from fusionkit_plugins.learning import mixtures
from fusionkit_plugins.learning.alignment import Aligner

_FIRST_RUNG = 32
_FRAMES_PER_GAUSSIAN = 10
_SHARD_FRAMES = 25_000
_CELLS_PER_TASK = 4_000_000


@attrs.frozen
class Ubm(Aligner):
    """A universal background model, grown by splitting and EM. It aligns frames to Gaussians."""

    name = "ubm"

    components: int = setting(512, "The number of Gaussians, a power of 2", minimum=2, maximum=8192)
    iterations: int = setting(6, "EM passes after each split", minimum=1, maximum=200)
    top: int = setting(5, "How many of the closest Gaussians a frame keeps", minimum=1, maximum=64)
    frames_per_gaussian: int = setting(1000, "The most training frames for each one", minimum=50)
    variance_floor: float = setting(0.01, "As a share of the overall variance", minimum=1e-6)

    def __attrs_post_init__(self) -> None:
        if self.components & (self.components - 1):
            raise ValueError("`components` must be a power of two, such as 256 or 512.")

    def fit(self, context: Context) -> State:
        frames = self._training_frames(context)
        variance = frames.var(0, dtype=np.float64) + 1e-10
        mixture: State = {
            "weights": np.ones(1),
            "means": frames.mean(0, dtype=np.float64)[None],
            "variances": variance[None],
        }
        if self.components > _FIRST_RUNG:
            # The smaller model is a node of its own, so one ladder serves every resolution.
            mixture = context.state(attrs.evolve(self, components=self.components // 2))
        shards = sharded(context, frames)
        while len(mixture["weights"]) < self.components:
            mixture = mixtures.split(mixture, context.rng)
            for _ in range(self.iterations):
                mixture = stepped(context, mixture, shards, self.variance_floor * variance)
        return mixture

    def _training_frames(self, context: Context) -> Array:
        wanted = max(self.components, 64) * self.frames_per_gaussian
        quota = -(-wanted // len(context.background))
        frames = np.concatenate(
            list(context.map(partial(_sample, self.frames, quota), context.background, 32))
        )
        if (most := len(frames) // _FRAMES_PER_GAUSSIAN) < self.components:
            advice = f", or set `components` to {1 << most.bit_length() - 1}" if most > 1 else ""
            raise FusionkitError(
                f"The background has {len(frames) / 100:.0f} s of speech, too little for a UBM of "
                f"{self.components} Gaussians. Add recordings{advice}."
            )
        return frames

    def extract(self, state: State, recording: Recording) -> State:
        features = recording.features(self.frames)
        return {"time": features["time"], **mixtures.align(state, features["frames"], self.top)}


def _sample(extractor: Extractor, quota: int, recording: Recording) -> Array:
    frames = recording.features(extractor)["frames"]
    return np.asarray(frames[np.linspace(0, len(frames) - 1, min(quota, len(frames))).astype(int)])


def sharded(context: Context, frames: Array) -> list[Shared]:
    starts = range(0, len(frames), _SHARD_FRAMES)
    return [context.share({"frames": frames[at : at + _SHARD_FRAMES]}) for at in starts]


def stepped(context: Context, mixture: State, shards: list[Shared], floor: Array) -> State:
    """The mixture after one EM pass."""
    chunk = max(1, _CELLS_PER_TASK // (_SHARD_FRAMES * len(mixture["weights"])))
    sums = sum(context.map(partial(_sums, context.share(mixture)), shards, chunk), np.zeros(1))
    return mixtures.maximisation(sums, mixture, floor)


def _sums(mixture: Shared, shard: Shared) -> Array:
    return mixtures.expectation(mixture.get(), shard.get()["frames"])[1]


fusionkit_components = provides(Ubm)
