"""The recordings that a command's arguments name: files, folders of audio and data folders."""

import os
from collections.abc import Sequence
from pathlib import Path

import attrs

from fusionkit.core.errors import FusionkitError
from fusionkit.core.recording import Recording
from fusionkit.formats.audio.folders import find_audio, listed_recording
from fusionkit.formats.audio.selection import split_name
from fusionkit.formats.audio.sources import AudioInput, recording_of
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
        elif not os.path.isdir(folder := Path(item)):
            recording = recording_of(item, channel=reading.channel)
            name = str(folder).removeprefix(os.path.join(split_name(str(item))[0].parent, ""))
            found.append(attrs.evolve(recording, id=name if short_ids else str(folder)))
        elif _is_data_folder(folder, reading):
            found += read_data(folder, reading).recordings
        else:
            if not (paths := find_audio(folder)):
                raise FusionkitError(f"{folder} holds no audio files, and no wav.scp.")
            for path in paths:
                id = path.relative_to(folder).as_posix() if short_ids else str(path)
                found.append(attrs.evolve(listed_recording(path, reading.channel), id=id))
    return found


def _is_data_folder(folder: Path, reading: Reading) -> bool:
    return (folder / "wav.scp").is_file() or bool(reading.vectors)
