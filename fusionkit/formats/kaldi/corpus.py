"""Corpora of Kaldi data folders, and plain folders of audio."""

from pathlib import Path

from fusionkit.core.errors import FusionkitError, raise_all
from fusionkit.core.recording import Recording
from fusionkit.formats.audio.folders import find_audio
from fusionkit.formats.audio.sources import recording_of
from fusionkit.formats.data import Corpus
from fusionkit.formats.kaldi.data_folder import read_data
from fusionkit.formats.kaldi.lists import Reading


def read_noise(folder: Path) -> list[Recording]:
    """A folder of noise. Its channels are not people, so the first serves."""
    paths = find_audio(folder) if folder.is_dir() else []
    return [recording_of(path, channel=1) for path in paths]


def read_corpus(
    folder: str | Path, reading: Reading | None = None, problems: list[str] | None = None
) -> Corpus:
    """Reads a corpus: the data folders `background` and `dev`, and any `eval` and `noise`."""
    folder, found = Path(folder), list[str]()
    if not (folder / "background").is_dir() and not (folder / "dev").is_dir():
        raise FusionkitError(
            f"{folder} is not a corpus: it needs background/ and dev/. "
            "`fusionkit prepare` makes one from a folder of recordings."
        )
    names = ["background", "dev"] + (["eval"] if (folder / "eval").is_dir() else [])
    parts = {name: read_data(folder / name, reading, found) for name in names}
    (raise_all if problems is None else problems.extend)(found)
    return Corpus(**parts, noise=read_noise(folder / "noise"))
