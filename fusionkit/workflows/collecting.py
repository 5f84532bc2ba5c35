"""The recordings that a command's arguments name: files, folders of audio and data folders."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from fusionkit.core.errors import FusionkitError
from fusionkit.core.recording import Recording
from fusionkit.formats.audio.sources import AudioInput, recording_of
from fusionkit.formats.kaldi.corpus import audio_files
from fusionkit.formats.kaldi.data_folder import read_data
from fusionkit.formats.kaldi.lists import Reading


def collect_recordings(
    inputs: Sequence[AudioInput], reading: Reading, *, short_ids: bool = False
) -> list[Recording]:
    """A data folder's recordings keep their ids. A file's id is its path, or with `short_ids` its
    path below the folder that was given, or else its name."""
    found = list[Recording]()
    for item in inputs:
        if not isinstance(item, str | Path):
            found.append(recording_of(item, channel=reading.channel))
        elif (folder := Path(item)).is_dir() and _is_data_folder(folder, reading):
            found += read_data(folder, reading).recordings
        else:
            paths = audio_files(folder) if folder.is_dir() else [folder]
            if not paths:
                raise FusionkitError(f"{folder} holds no audio files, and no wav.scp.")
            top = folder if folder.is_dir() else folder.parent
            for path in paths:
                id = path.relative_to(top).as_posix() if short_ids else str(path)
                found.append(attrs.evolve(recording_of(path, channel=reading.channel), id=id))
    return found


def _is_data_folder(folder: Path, reading: Reading) -> bool:
    return (folder / "wav.scp").is_file() or bool(reading.vectors)
