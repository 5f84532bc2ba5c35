from collections.abc import Iterator, Sequence

import attrs
import numpy as np
from scipy.ndimage import convolve1d, maximum_filter1d, minimum_filter1d

from fusionkit import (
    FRAME_RATE,
    Array,
    Classifier,
    Context,
    Extractor,
    Recording,
    State,
    enroll_with,
    provides,
    score_with,
    uses,
)
from fusionkit_plugins.dsp.framing import kept

_STRANGERS, _NOTABLE_PERCENTILE = 40, 90
_BLOCK_FRAMES, _GAP_BLOCKS = 50, 5
_LEAST_MATCHES, _LEAST_NEARBY, _LEAST_SHARE = 14, 3, 0.04
# A held vowel repeats its landmarks by chance, but only within one block or two.
_LEAST_BLOCKS = 3
_LEAST_FRAMES = 150
_WHOLE = 0.85
# A code that one enrolment has more often than this is a drone, and says nothing about time.
_MOST_REPEATS = 8
_CODE_MASK, _MODELS_AT_ONCE = (1 << 21) - 1, 64


@attrs.frozen
class Unshared(Classifier):
    """Leaves out of the test any audio that the enrolment holds too: a prompt, a jingle, a beep.

    To save time, it looks only where the score is above most strangers'. A test that is simply a
    copy or an excerpt of an enrolled recording is scored whole.
    """

    name = "unshared"

    inner: Classifier = uses("gmm", "Any classifier that reads audio")
    landmarks: Extractor = uses("landmarks", "The audio fingerprint", needs="codes")

    @property
    def columns(self) -> tuple[str, ...]:
        return self.inner.columns

    def fit(self, context: Context) -> State:
        inner = context.state(self.inner)
        strangers = list({r.speaker: r for r in context.background}.values())[:_STRANGERS]
        models = [enroll_with(self.inner, inner, [recording]) for recording in strangers]
        pairs = np.argwhere(~np.eye(len(strangers), dtype=bool))
        scores = score_with(self.inner, inner, models, strangers, pairs)
        scores = scores[np.isfinite(scores).all(1)]
        notable = np.percentile(scores, _NOTABLE_PERCENTILE, 0) if len(scores) else -np.inf
        return {"inner": inner, "notable": notable}

    def enroll(self, state: State, recordings: Sequence[Recording]) -> State:
        if not (model := enroll_with(self.inner, state["inner"], recordings)):
            return {}
        found = [recording.features(self.landmarks) for recording in recordings]
        lengths = np.array([own["length"] for own in found])
        starts = (np.cumsum(lengths) - lengths).astype(np.int32)
        codes = np.concatenate([own["codes"] for own in found])
        frames = np.concatenate([own["frames"] + at for own, at in zip(found, starts, strict=True)])
        order = np.argsort(codes, kind="stable")
        repeats = np.unique(codes, return_counts=True)[1]
        order = order[repeats.repeat(repeats) <= _MOST_REPEATS]
        # A gallery reads hundreds of these for each search, and most frames fit in two bytes.
        frames = frames[order].astype(np.min_scalar_type(int(lengths.sum())))
        return {"inner": model, "codes": codes[order], "frames": frames, "lengths": lengths}

    def score(
        self, state: State, models: Sequence[State], probes: Sequence[Recording], pairs: Array
    ) -> Array:
        inner = [model["inner"] for model in models]
        scores = score_with(self.inner, state["inner"], inner, probes, pairs)
        notable = (scores > state["notable"]).any(1)
        for number in np.unique(pairs[notable, 1]):
            probe = probes[number]
            found, rows = probe.features(self.landmarks), np.flatnonzero(pairs[:, 1] == number)
            rows = rows[notable[rows]]
            for place, matched in _matched_frames([models[n] for n in pairs[rows, 0]], found):
                model = models[pairs[row := rows[place], 0]]
                if (own := _unshared_frames(matched, found)) is None:
                    continue
                if own.sum() >= _LEAST_FRAMES:
                    rest = probe.masked(kept(own)).cropped(0, own.sum() / FRAME_RATE)
                    alone = [model["inner"]], [rest], np.zeros((1, 2), int)
                    scores[row] = score_with(self.inner, state["inner"], *alone)[0]
                elif not _is_copy(model, found, matched):
                    scores[row] = np.nan
        return scores


def _is_copy(model: State, probe: State, matched: Array) -> bool:
    """Whether the probe is as long as an enrolled recording, or has no sound of its own."""
    own_blocks = np.setdiff1d(probe["frames"] // _BLOCK_FRAMES, matched // _BLOCK_FRAMES)
    differences = np.abs(np.log(model["lengths"] / probe["length"]))
    return len(own_blocks) <= 1 or bool((differences <= -np.log(_WHOLE)).any())


def _unshared_frames(matched: Array, probe: State) -> Array | None:
    """A mask of the frames that lie away from any dense run of matches. None if all do.

    Faint music under two voices gives only a sparse run.
    """
    blocks = int(probe["length"]) // _BLOCK_FRAMES + 1
    hits, all_ = (
        np.bincount(f // _BLOCK_FRAMES, minlength=blocks) for f in (matched, probe["frames"])
    )
    nearby, all_nearby = (convolve1d(counts, [1, 1, 1]) for counts in (hits, all_))
    dense = (nearby >= _LEAST_NEARBY) & (nearby >= _LEAST_SHARE * all_nearby)
    if (hits[dense] > 0).sum() < _LEAST_BLOCKS:
        return None
    shared = minimum_filter1d(maximum_filter1d(dense, _GAP_BLOCKS + 2), _GAP_BLOCKS)
    return np.asarray(~shared.repeat(_BLOCK_FRAMES)[: int(probe["length"])])


def _matched_frames(models: Sequence[State], probe: State) -> Iterator[tuple[int, Array]]:
    """Each model that has many of the probe's landmarks at one delay, and those ones' frames."""
    order = np.argsort(probe["codes"])
    codes, frames = probe["codes"][order], probe["frames"][order]
    # A table sifts out the 97% of a stranger's codes that need no search.
    present = np.zeros(_CODE_MASK + 1, bool)
    present[codes & _CODE_MASK] = True
    for start in range(0, len(models), _MODELS_AT_ONCE):
        owners, their_codes, their_frames = _sifted(models[start:][:_MODELS_AT_ONCE], present)
        first, last = (codes.searchsorted(their_codes, side) for side in ("left", "right"))
        counts = last - first
        hits = frames[np.arange(counts.sum()) + (first - counts.cumsum() + counts).repeat(counts)]
        # The model's number is kept above the delay, so that one sort serves them all.
        owners = owners.repeat(counts)
        delays = (owners << 32) + their_frames.repeat(counts) - hits
        ordered = np.sort(delays)
        # A delay that falls between two steps of two frames shares its matches between them.
        enough = ordered[_LEAST_MATCHES - 1 :] - ordered[: 1 - _LEAST_MATCHES] <= 2
        if enough.any():
            won = np.isin(delays, ordered[: 1 - _LEAST_MATCHES][enough, None] + np.arange(3))
            yield from ((start + n, hits[won & (owners == n)]) for n in np.unique(owners[won]))


def _sifted(models: Sequence[State], present: Array) -> tuple[Array, Array, Array]:
    """The model's number, the code and the frame of each landmark that `present` may hold."""
    rows = [present.take(model["codes"] & _CODE_MASK).nonzero()[0] for model in models]
    codes, frames = (
        np.concatenate([model[name][own] for model, own in zip(models, rows, strict=True)])
        for name in ("codes", "frames")
    )
    return np.arange(len(models), dtype=np.int64).repeat([*map(len, rows)]), codes, frames


fusionkit_components = provides(Unshared)
