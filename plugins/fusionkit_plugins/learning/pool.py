"""What a user's own recordings say of their domain, whether or not their speakers are known."""

import attrs
import numpy as np

from fusionkit import Array, Context, Extractor
from fusionkit_plugins.learning.vectors import gathered, unit

_MOST_RECORDINGS = 2000
_DEVIATIONS, _SURELY_ONE_SPEAKER = 3.0, 0.75
# A mean of this many speakers is trusted by half.
_PRIOR_SPEAKERS = 3


@attrs.frozen(eq=False)
class Pool:
    """Unit vectors, and which pairs of them hold one speaker. `numbers` are their recordings'."""

    vectors: Array
    same_speaker: Array
    numbers: Array

    @classmethod
    def of(cls, context: Context, extractor: Extractor) -> "Pool":
        """Without labels, pairs that are far more alike than the rest count as one speaker's."""
        numbers = np.sort(context.rng.permutation(len(context.background))[:_MOST_RECORDINGS])
        vectors, present = gathered(context, extractor, [context.background[n] for n in numbers])
        speakers = np.array([context.background[n].speaker or "" for n in numbers[present]])
        if all(speakers):
            return cls(vectors, speakers[:, None] == speakers, numbers[present])
        centred = unit(vectors - vectors.mean(0))
        cosines = centred @ centred.T
        middle = np.median(others := cosines[np.triu_indices(len(vectors), 1)])
        limit = middle + _DEVIATIONS * 1.48 * np.median(np.abs(others - middle))
        # Where one speaker fills the pool, nothing stands out from the rest.
        same = (cosines > limit) | (vectors @ vectors.T > _SURELY_ONE_SPEAKER)
        return cls(vectors, same | np.eye(len(vectors), dtype=bool), numbers[present])

    @property
    def weights(self) -> Array:
        """Each speaker's sum to about one, however often they appear."""
        return np.asarray(1 / self.same_speaker.sum(1))

    @property
    def mean(self) -> Array:
        return np.asarray(np.average(self.vectors, 0, self.weights))

    @property
    def trust(self) -> float:
        """From 0 to 1, by the number of speakers."""
        return float(self.weights.sum() / (self.weights.sum() + _PRIOR_SPEAKERS))
