from collections.abc import Iterator, Sequence

import attrs
import numpy as np
from scipy.ndimage import maximum_filter1d

from fusionkit import FRAME_RATE, Array, Extractor, Recording, State, provides, setting, uses
from fusionkit_plugins.dsp.framing import decibels, power_spectra, windows
from fusionkit_plugins.learning.vectors import unit
from fusionkit_plugins.learning.window_groups import window_groups

_SAMPLE_FRAMES, _SAMPLE_PIECES = 1500, 10
_LEAST_VOICED_FRAMES = 50
_MARGIN_FRAMES, _PAUSE_FRAMES = 20, 100
_TURN_FRAMES = 100
_PART_DECIBELS = 5
# An embedding of this many seconds is half noise, which lowers its cosine with any other.
_NOISY_SECONDS = 5.0
_SPECTRUM_SIZE, _HIGH_HERTZ, _EMPTY_DECIBELS = 256, 4500, -50


@attrs.frozen(eq=False)
class _Candidate:
    """Frames that may be a voice of their own, and their embedding if that is at hand."""

    frames: Array
    vector: Array | None = None
    quiet: bool = False


@attrs.frozen(eq=False)
class _Voice:
    """Candidates by number, the sum of their embeddings weighted by length, and that length."""

    members: tuple[int, ...]
    total: Array
    seconds: float

    @property
    def corrected(self) -> Array:
        """A vector whose products with others are the cosines that endless speech would give."""
        return np.asarray(unit(self.total) * np.sqrt(1 + _NOISY_SECONDS / self.seconds))

    def __add__(self, other: "_Voice") -> "_Voice":
        members = self.members + other.members
        return _Voice(members, self.total + other.total, self.seconds + other.seconds)


@attrs.frozen
class Voices(Extractor):
    """Diarisation: which voice speaks in each frame, and so how many there are. It learns nothing.

    The network's windows are clustered, at almost no cost. Where that gives several groups, each is
    embedded by itself, and those that then sound alike are joined. `faint` holds the frames of
    turns that were left out as echo or background.
    """

    name = "voices"
    gives = ("time", "voice", "faint")

    network: Extractor = uses(
        {"use": "network", "window": 1.2, "hop": 0.4},
        "A network with a `window`. Name the classifiers' own, so that it runs once",
        needs="windows",
    )
    pitch: Extractor = uses("pitch", "The pitch tracker, for a voice's level", needs="clarity")
    similarity: float = setting(
        0.68,
        "Groups are one voice above this cosine, which is corrected for their length",
        minimum=0,
        maximum=1,
    )
    narrowband_similarity: float = setting(
        0.95,
        "The same for telephone speech, whose missing band makes all voices more alike",
        minimum=0,
        maximum=1,
    )
    separation: float = setting(
        0.03, "How far apart groups of windows must stand to be embedded again", minimum=0
    )
    shortest: float = setting(2.0, "The fewest seconds that make a voice", minimum=1)
    range: float = setting(
        11.0, "A voice this many dB below the loudest is echo or background", minimum=0
    )

    def __attrs_post_init__(self) -> None:
        if not getattr(self.network, "window", True):
            raise ValueError("its network needs windows. Give that `window = 1.2` and `hop = 0.4`.")

    def extract(self, state: State, recording: Recording) -> State:
        pitch = recording.features(self.pitch)
        if not (candidates := list(self._candidates(recording))):
            return dict.fromkeys(self.gives, np.empty(0, np.int32))
        loudest = max(_level(candidate.frames, pitch) for candidate in candidates)
        # What is too faint to be a voice of its own may still be a part of one of several.
        floor = loudest - self.range - _PART_DECIBELS * (len(candidates) > 1)
        rest = _speech_outside(np.concatenate([c.frames for c in candidates]), pitch["time"])
        if len(rest) >= self.shortest * FRAME_RATE and _level(rest, pitch) > floor:
            # The network keeps the loudest voice, so a quieter one needs a pass of its own.
            quiet = self._candidates(_excerpt(recording, rest))
            candidates += [_Candidate(rest[own.frames], own.vector, quiet=True) for own in quiet]
        candidates = [c for c in candidates if _level(c.frames, pitch) > floor] or candidates[:1]
        numbers = self._joined(recording, candidates) if len(candidates) > 1 else [0]
        labels = _labelled_frames(candidates, numbers)
        time = np.flatnonzero(np.isin(labels, self._voices_in(labels, pitch))).astype(np.int32)
        faint = _in_runs(_speech_outside(time, pitch["time"]), _TURN_FRAMES)
        return {"time": time, "voice": labels[time], "faint": faint}

    def _candidates(self, recording: Recording) -> Iterator[_Candidate]:
        if "windows" not in (found := recording.features(self.network)):
            return
        first, end = found["spans"][0, 0], found["spans"][-1, 1]
        frames = np.arange(first, end)
        if keep := self.network.parts().get("keep"):
            frames = np.intersect1d(frames, recording.features(keep)["time"])
        centres = np.searchsorted(frames, found["spans"]).mean(1)
        step = float(np.median(np.diff(centres))) / FRAME_RATE if len(centres) > 1 else 1.0
        groups = window_groups(found["windows"], step, self.separation, self.shortest)
        if not groups.any():
            yield _Candidate(frames, found.get("vector"))
            return
        nearest = np.searchsorted((centres[1:] + centres[:-1]) / 2, np.arange(len(frames)))
        labels = _without_lone_windows(groups)[nearest]
        yield from (_Candidate(frames[labels == label]) for label in np.unique(labels))

    def _voices_in(self, labels: Array, pitch: State) -> list[int]:
        """The labels that have whole turns, at a level near the loudest's. One always counts."""
        frames = {int(n): np.flatnonzero(labels == n) for n in np.unique(labels[labels >= 0])}
        levels = {
            number: _level(own, pitch)
            for number, own in frames.items()
            if len(_in_runs(own, _TURN_FRAMES)) >= self.shortest * FRAME_RATE
        }
        voices = [n for n, level in levels.items() if level > max(levels.values()) - self.range]
        return voices or sorted(frames, key=lambda number: len(frames[number]))[-1:]

    def _joined(self, recording: Recording, candidates: Sequence[_Candidate]) -> list[int]:
        """A voice for each candidate, or -1 for one in which the network finds no speech."""
        voices: list[_Voice] = []
        narrow = _is_narrowband(recording, candidates[0].frames)
        # Quiet stretches often mix two voices, and so must not join those to each other.
        for quiet in (False, True):
            settled = len(voices)
            limit = self.narrowband_similarity if narrow and not quiet else self.similarity
            for number, candidate in enumerate(candidates):
                if candidate.quiet == quiet and (
                    voice := self._voice(recording, candidate, number)
                ):
                    voices.append(voice)
            while len(voices) > max(settled, 1):
                vectors = np.array([voice.corrected for voice in voices])
                cosines = np.triu(vectors @ vectors.T, 1)
                cosines[:, :settled] = 0
                if cosines.max() <= limit:
                    break
                first, second = divmod(int(cosines.argmax()), len(voices))
                voices[first] += voices.pop(second)
        labels = {number: label for label, voice in enumerate(voices) for number in voice.members}
        return [labels.get(number, -1) for number in range(len(candidates))]

    def _voice(self, recording: Recording, candidate: _Candidate, number: int) -> _Voice | None:
        frames, vector = candidate.frames, candidate.vector
        if vector is None:
            frames = _sample(frames)
            vector = _excerpt(recording, frames).features(self.network).get("vector")
        seconds = len(frames) / FRAME_RATE
        return None if vector is None else _Voice((number,), unit(vector) * seconds, seconds)


def _excerpt(recording: Recording, frames: Array) -> Recording:
    """These frames as a recording of their own, with its own level and its own loudest voice."""
    return recording.masked(frames).cropped(0, len(frames) / FRAME_RATE)


def _sample(frames: Array) -> Array:
    """Pieces from all over a long voice."""
    parts = np.array_split(frames, _SAMPLE_PIECES)
    return np.concatenate([part[: _SAMPLE_FRAMES // _SAMPLE_PIECES] for part in parts])


def _is_narrowband(recording: Recording, frames: Array) -> bool:
    """Whether the band above a telephone's is empty, whatever the file's rate."""
    (samples, rate), taper = recording.waveform(), np.hanning(_SPECTRUM_SIZE)
    blocks = windows(samples, rate, _SPECTRUM_SIZE, _sample(frames)[::5])
    spectrum = np.concatenate([power_spectra(b, taper, _SPECTRUM_SIZE) for b in blocks]).sum(0)
    high = np.fft.rfftfreq(_SPECTRUM_SIZE, 1 / rate) > _HIGH_HERTZ
    return bool(spectrum[high].sum() <= spectrum.sum() * 10 ** (_EMPTY_DECIBELS / 10))


def _level(frames: Array, pitch: State) -> float:
    """The level of their voiced sound in dB, lowered by the share of frames that have none."""
    rows = np.isin(pitch["time"], frames)
    if rows.sum() < _LEAST_VOICED_FRAMES:
        return -np.inf
    periodic = pitch["energy"][rows] + decibels(pitch["clarity"][rows] ** 2)
    return float(np.percentile(periodic, 80) + 10 * np.log10(rows.sum() / len(frames)))


def _speech_outside(taken: Array, voiced: Array) -> Array:
    """The frames around voiced ones that are not taken."""
    speech = np.bincount(voiced, minlength=1).astype(bool)
    near = np.flatnonzero(maximum_filter1d(speech, 2 * _MARGIN_FRAMES + 1))
    return near[~np.isin(near, taken)]


def _in_runs(frames: Array, least: int) -> Array:
    """Those of the frames that lie in unbroken runs of at least this many."""
    runs = np.cumsum(np.diff(frames, prepend=-2) > 1)
    return np.asarray(frames[np.bincount(runs)[runs] >= least])


def _without_lone_windows(groups: Array) -> Array:
    """A window between two of another group joins them."""
    before, after = np.r_[groups[0], groups[:-1]], np.r_[groups[1:], groups[-1]]
    return np.where(before == after, before, groups)


def _labelled_frames(candidates: Sequence[_Candidate], numbers: Sequence[int]) -> Array:
    """Each frame's number, or -1. A short pause inside a turn belongs to it."""
    labels = np.full(max(candidate.frames[-1] for candidate in candidates) + 1, -1, np.int16)
    for candidate, number in zip(candidates, numbers, strict=True):
        labels[candidate.frames] = number
    time = np.flatnonzero(labels >= 0)
    gaps = np.diff(time)
    for row in np.flatnonzero((gaps > 1) & (gaps <= _PAUSE_FRAMES) & (np.diff(labels[time]) == 0)):
        labels[time[row] : time[row + 1]] = labels[time[row]]
    return labels


fusionkit_components = provides(Voices)
