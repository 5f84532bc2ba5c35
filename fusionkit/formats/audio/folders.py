"""The audio under a folder: whatever decodes, by content and through links."""

import logging
import os
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

from fusionkit.core.errors import FusionkitError, examples
from fusionkit.core.recording import Recording
from fusionkit.formats.audio.selection import selection_of
from fusionkit.formats.audio.sources import EncodedAudio, File

log = logging.getLogger(__name__)
_TRANSCRIPTS = (".txt", ".lab")


@attrs.frozen
class Listing:
    """The audio files under a folder, in order, and why each other thing was left out."""

    paths: list[Path]
    left_out: dict[Path, str]


def find_audio(folder: Path) -> list[Path]:
    """The audio files at any depth. A logged warning names what is left out."""
    listing = list_audio(folder)
    for warning in left_out_warnings(listing.left_out, folder):
        log.warning("%s", warning)
    return listing.paths


def list_audio(folder: Path) -> Listing:
    """Transcripts are neither audio nor left out. A folder that is reached twice counts once."""
    paths, left_out = [], dict[Path, str]()
    for path in _files(folder, left_out):
        if path.suffix.lower() in _TRANSCRIPTS:
            continue
        try:
            # The checksum of a whole file is not needed to decode its start.
            EncodedAudio(File.at(path, checksum="")).check()
            paths.append(path)
        except FusionkitError as error:
            left_out[path] = str(error).split(". ")[0].removesuffix(".")
    return Listing(sorted(paths), dict(sorted(left_out.items())))


def left_out_warnings(left_out: Mapping[Path, str], folder: Path) -> list[str]:
    """A sentence for each reason."""
    by_reason: dict[str, list[Path]] = {}
    for path, reason in left_out.items():
        by_reason.setdefault(reason, []).append(path.relative_to(folder))
    return [f"Left out ({reason}): {examples(own, 20)}." for reason, own in by_reason.items()]


def listed_recording(path: Path, channel: int | str | None = None) -> Recording:
    """One file among many. If its channels or tracks differ it is unusable, and stops nothing."""
    part = selection_of({} if channel is None else {"channel": str(channel)})
    return Recording(str(path), EncodedAudio(File.at(path), part, listed=True))


def _files(root: Path, left_out: dict[Path, str]) -> Iterator[Path]:
    waiting, seen = deque([root]), set(root.resolve().parents)
    while waiting:
        folder = waiting.popleft()
        if (real := folder.resolve()) in seen:
            left_out[folder] = "a link to a folder that is already listed, or that holds this one"
            continue
        seen.add(real)
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            left_out[folder] = f"the folder cannot be read: {error.strerror}"
            continue
        for path in entries:
            if path.name.startswith("."):
                left_out[path] = "hidden"
            elif os.path.isdir(path):
                # Links wait, so that a folder is listed under its own name.
                (waiting.append if path.is_symlink() else waiting.appendleft)(path)
            elif os.path.isfile(path):
                yield path
            else:
                left_out[path] = "a broken link, or not a plain file"
