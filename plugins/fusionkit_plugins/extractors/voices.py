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
    embedded by itself, and those that then sound alike are joined.
    """

    name = "voices"
    gives = ("time", "voice")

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
        9.0, "A voice this many dB below the loudest is echo or background", minimum=0
    )

    def __attrs_post_init__(self) -> None:
        if not getattr(self.network, "window", True):
            raise ValueError("its network needs windows. Give that `window = 1.2` and `hop = 0.4`.")

    def extract(self, state: State, recording: Recording) -> State:
        pitch = recording.features(self.pitch)
        candidates = list(self._candidates(recording))
        rest = _speech_outside(candidates, pitch["time"])
        if self._is_audible(rest, candidates, pitch):
            # The network keeps the loudest voice, so a quieter one needs a pass of its own.
            found = self._candidates(_excerpt(recording, rest))
            candidates += [_Candidate(rest[own.frames], own.vector, quiet=True) for own in found]
        if len(candidates) > 1:
            audible = [c for c in candidates if self._is_audible(c.frames, candidates, pitch)]
            candidates = audible or candidates[:1]
        voices = self._joined(recording, candidates) if len(candidates) > 1 else [0]
        return _frames_by_voice(candidates, voices)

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

    def _is_audible(self, frames: Array, others: Sequence[_Candidate], pitch: State) -> bool:
        """Whether the frames hold enough voiced sound, within `range` of the loudest voice."""
        if len(frames) < self.shortest * FRAME_RATE or (level := _level(frames, pitch)) == -np.inf:
            return False
        return all(level > _level(other.frames, pitch) - self.range for other in others)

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
    """The level of the louder voiced frames, in dB. Only the periodic energy counts."""
    rows = np.isin(pitch["time"], frames)
    if rows.sum() < _LEAST_VOICED_FRAMES:
        return -np.inf
    return float(np.percentile(pitch["energy"][rows] + decibels(pitch["clarity"][rows] ** 2), 80))


def _speech_outside(candidates: Sequence[_Candidate], voiced: Array) -> Array:
    """The frames around voiced ones that no candidate has."""
    if not candidates or not len(voiced):
        return voiced[:0]
    speech = np.bincount(voiced).astype(bool)
    near = np.flatnonzero(maximum_filter1d(speech, 2 * _MARGIN_FRAMES + 1))
    return near[~np.isin(near, np.concatenate([candidate.frames for candidate in candidates]))]


def _without_lone_windows(groups: Array) -> Array:
    """A window between two of another group joins them."""
    before, after = np.r_[groups[0], groups[:-1]], np.r_[groups[1:], groups[-1]]
    return np.where(before == after, before, groups)


def _frames_by_voice(candidates: Sequence[_Candidate], voices: Sequence[int]) -> State:
    """Every frame of a voice, in order, with the short pauses inside its turns."""
    labels = np.full(max((candidate.frames[-1] + 1 for candidate in candidates), default=0), -1)
    for candidate, voice in zip(candidates, voices, strict=False):
        labels[candidate.frames] = voice
    time = np.flatnonzero(labels >= 0)
    gaps = np.diff(time)
    for row in np.flatnonzero((gaps > 1) & (gaps <= _PAUSE_FRAMES) & (np.diff(labels[time]) == 0)):
        labels[time[row] : time[row + 1]] = labels[time[row]]
    time = np.flatnonzero(labels >= 0)
    return {"time": time.astype(np.int32), "voice": labels[time].astype(np.int16)}


fusionkit_components = provides(Voices)
