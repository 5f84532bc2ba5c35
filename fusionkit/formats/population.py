"""A user's own recordings, for adapting a model: who speaks in them, and which trials they give."""

from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from fusionkit.core.errors import FusionkitError, examples
from fusionkit.formats.audio.folders import find_audio, listed_recording
from fusionkit.formats.data import Data
from fusionkit.formats.kaldi.data_folder import read_data
from fusionkit.formats.kaldi.lists import Lists, Reading

KINDS = ("known", "questioned")
_MOST_PER_SPEAKER, _MOST_NONTARGETS = 24, 200_000
_ONE_SESSION = (
    "Target trials are within one session, so the figures are optimistic, and so may be the LLRs "
    "for the same speaker. Record each speaker on several occasions."
)
_UNKNOWN_SESSIONS = (
    "Sessions are not marked. If a speaker's recordings come from one occasion, the figures are "
    "optimistic. Mark them with a folder for each session, or with `utt2session`."
)


@attrs.frozen(eq=False)
class Population:
    """Recordings, with trials if their speakers are known. `warnings` are for the user."""

    data: Data
    warnings: Sequence[str] = ()


def read_population(folder: str | Path, reading: Reading | None = None) -> Population:
    """From a Kaldi data folder, or from audio laid out as `SPEAKER/[KIND/][SESSION/]FILE`.

    Files that lie in the folder itself have no speaker.
    """
    folder, reading = Path(folder), reading or Reading()
    if not folder.is_dir():
        raise FusionkitError(f"There is no folder {folder}.")
    is_kaldi = (folder / "wav.scp").is_file() or reading.vectors
    data, kinds, sessions = (_from_lists if is_kaldi else _from_folders)(folder, reading)
    speakers = [recording.speaker for recording in data.recordings]
    # Kaldi's way to say that speakers are unknown is to give each recording its own.
    if not any(speakers) or len(set(speakers)) == len(speakers):
        return Population(unlabelled(data))
    if nameless := [recording.id for recording in data.recordings if not recording.speaker]:
        raise FusionkitError(
            f"In {folder}, some recordings have a speaker, but not {examples(nameless)}. "
            "Give each a speaker, or use --unlabelled."
        )
    if data.labels is not None:
        return Population(data, [] if any(sessions) else [_UNKNOWN_SESSIONS])
    return _paired(data, np.array(kinds), np.array(sessions))


def unlabelled(data: Data) -> Data:
    return Data(data.name, [attrs.evolve(r, speaker=None) for r in data.recordings])


def _from_lists(folder: Path, reading: Reading) -> tuple[Data, list[str], list[str]]:
    data, lists = read_data(folder, reading), Lists(folder, reading)
    ids = [recording.id for recording in data.recordings]
    known = set(ids)
    kinds, sessions = (
        {row.key: row.rest for row in lists.rows(name, lambda row: row.key in known)}
        for name in ("utt2kind", "utt2session")
    )
    if odd := {kind.lower() for kind in kinds.values()} - set(KINDS):
        raise FusionkitError(
            f"{folder / 'utt2kind'}: use known or questioned, not {examples(odd)}."
        )
    return data, [kinds.get(id, "").lower() for id in ids], [sessions.get(id, "") for id in ids]


def _from_folders(folder: Path, reading: Reading) -> tuple[Data, list[str], list[str]]:
    recordings, kinds, sessions = [], [], []
    for path in find_audio(folder):
        parents = path.relative_to(folder).parts[:-1]
        speaker, *session = [name for name in parents if name.lower() not in KINDS] or [""]
        recordings.append(
            attrs.evolve(listed_recording(path, reading.channel), speaker=speaker or None)
        )
        kinds.append(next((name.lower() for name in parents if name.lower() in KINDS), ""))
        sessions.append("/".join(session))
    if not recordings:
        raise FusionkitError(f"{folder} holds no audio, and no wav.scp.")
    return Data(str(folder), recordings), kinds, sessions


def _paired(data: Data, kinds: np.ndarray, sessions: np.ndarray) -> Population:
    """Each pair of recordings once; with kinds, one of each; and targets across sessions."""
    if any(kinds) and not all(kinds):
        plain = [r.id for r, kind in zip(data.recordings, kinds, strict=True) if not kind]
        raise FusionkitError(f"Mark these as known or questioned too: {examples(plain)}.")
    rng, speakers = np.random.default_rng(0), np.array([r.speaker for r in data.recordings])
    groups: dict[tuple[str, str], list[int]] = {}
    for number in sorted(range(len(speakers)), key=lambda n: data.recordings[n].key):
        groups.setdefault((speakers[number], kinds[number]), []).append(number)
    by_speaker: dict[str, list[int]] = {}
    for (speaker, _), numbers in groups.items():
        by_speaker.setdefault(speaker, []).extend(numbers[:_MOST_PER_SPEAKER])

    def allowed(pairs: np.ndarray) -> np.ndarray:
        first, second = pairs.T
        return np.asarray(pairs[kinds[first] < kinds[second] if any(kinds) else first < second])

    def every_pair(numbers: Sequence[int]) -> np.ndarray:
        return allowed(np.stack(np.meshgrid(numbers, numbers), -1).reshape(-1, 2))

    used = [number for numbers in by_speaker.values() for number in numbers]
    targets = np.concatenate([*map(every_pair, by_speaker.values())])
    if len(used) ** 2 > 4 * _MOST_NONTARGETS:
        others = allowed(np.unique(rng.choice(used, (4 * _MOST_NONTARGETS, 2)), axis=0))
    else:
        others = every_pair(used)
    others = others[speakers[others[:, 0]] != speakers[others[:, 1]]]
    apart = sessions[targets[:, 0]] != sessions[targets[:, 1]]
    warnings = [] if apart.any() else [_ONE_SESSION if any(sessions) else _UNKNOWN_SESSIONS]
    targets = targets[apart] if apart.any() else targets
    pairs = np.r_[targets, others]
    labels = np.arange(len(pairs)) < len(targets)
    models = {recording.id: [recording] for recording in data.recordings}
    # A case often has several known recordings, so a speaker's are also enrolled together.
    for (speaker, kind), numbers in groups.items():
        if kind == KINDS[0] and len(known := numbers[:_MOST_PER_SPEAKER]) > 1:
            own = np.flatnonzero(np.isin(pairs[:, 0], known))
            tests, first, counts = np.unique(pairs[own, 1], return_index=True, return_counts=True)
            rows = own[first[(counts == len(known)) | (speakers[tests] != speaker)]]
            pairs = np.r_[pairs, np.c_[np.full(len(rows), len(models)), pairs[rows, 1]]]
            labels = np.r_[labels, labels[rows]]
            models[f"{speaker}, all known"] = [data.recordings[number] for number in known]
    paired = Data(
        data.name, data.recordings, models, data.recordings, pairs.astype(np.int32), labels
    )
    return Population(paired, warnings)
