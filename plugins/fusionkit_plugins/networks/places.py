"""Finds a network's file: at its path, on Hugging Face, or where a model was trained with it."""

import contextlib
import hashlib
import logging
import os
import re
from pathlib import Path

from fusionkit import FusionkitError, atomic_file, cache_folder

DEFAULT = (
    "csukuangfj/speaker-embedding-models@a8055d6daef723a6a4ecf4de233708575bf4994f/"
    "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
)
VARIABLE = "FUSIONKIT_NETWORK"
ADVICE = "give its place with --set extractors.NAME.model=PATH"
_HUB_NAME = re.compile(r"([\w-][\w.-]*/[\w-][\w.-]*)(?:@([\w.-]+))?(?:/(.+))?")
_LABEL = re.compile(r"[^/\\]+#[0-9a-f]{12}")
log = logging.getLogger("fusionkit.network")


def is_label(model: str) -> bool:
    """Whether this is how a saved model names a local file: `NAME#CHECKSUM`."""
    return bool(_LABEL.fullmatch(model)) and not Path(model).is_file()


def labelled(path: Path, checksum: str) -> str:
    """A name for the file that holds no path. Its place is noted in this user's data folder."""
    label = f"{path.name}#{checksum[:12]}"
    try:
        _note_place(label, path)
    except FusionkitError as error:
        log.warning("%s To use the model, set %s to %s.", error, VARIABLE, path)
    return label


def at_hand(model: str) -> Path | None:
    """The file, if it can be had without the hub. Raises FusionkitError for a bad name."""
    if Path(model).is_file():
        return Path(model)
    if is_label(model):
        return noted_place(model) or local_copy()
    if model == DEFAULT and (copy := local_copy()):
        return copy
    _hub_name(model)
    return noted_place(model)


def locate(model: str) -> Path:
    """The local file, downloaded first if `model` names one on Hugging Face."""
    if path := at_hand(model):
        return path
    if is_label(model):
        raise FusionkitError(
            f"The model was trained with the network file {model.rpartition('#')[0]}, which is "
            f"not found on this machine. Set {VARIABLE} to it, or {ADVICE}."
        )
    path = _downloaded(model)
    # The note spares later runs the import of the hub's client.
    with contextlib.suppress(FusionkitError):
        _note_place(model, path)
    return path


def local_copy() -> Path | None:
    """The file that FUSIONKIT_NETWORK names."""
    if not (value := os.environ.get(VARIABLE)):
        return None
    if not (path := Path(value).expanduser()).is_file():
        raise FusionkitError(f"{VARIABLE} is {value}, which is no file. Correct it, or unset it.")
    return path


def noted_place(model: str) -> Path | None:
    with contextlib.suppress(OSError):
        if (path := Path(os.fsdecode(_note(model).read_bytes()))).is_file():
            return path
    return None


def _note(model: str) -> Path:
    from platformdirs import user_data_path

    # The hub's files can be found again, but a user's own must outlast the cache.
    folder = user_data_path("fusionkit") if is_label(model) else cache_folder()
    return folder / "networks" / f"{hashlib.sha256(os.fsencode(model)).hexdigest()[:40]}.place"


def _note_place(model: str, path: Path) -> None:
    with atomic_file(_note(model), private=True) as file:
        file.write(os.fsencode(path.absolute()))


def _hub_name(model: str) -> tuple[str, str | None, str | None]:
    """The repository, the revision and the file, for a `model` that is no local file."""
    hub = _HUB_NAME.fullmatch(model)
    if not hub or hub[1].endswith(".onnx") or Path(model.partition("/")[0]).exists():
        raise FusionkitError(f"There is no network file {model}. If it has moved, {ADVICE}.")
    return hub[1], hub[2], hub[3]


def _downloaded(model: str) -> Path:
    import huggingface_hub as hub

    repository, revision, file = _hub_name(model)
    try:
        if not file:
            files = hub.list_repo_files(repository, revision=revision)
            if len(graphs := [name for name in files if name.endswith(".onnx")]) != 1:
                raise FusionkitError(f"Name the file, as {model}/FILE. It has: {graphs}.")
            file = graphs[0]
        if isinstance(cached := hub.try_to_load_from_cache(repository, file, None, revision), str):
            return Path(cached)
        log.info("Downloading the network %s from Hugging Face, once.", file)
        return Path(hub.hf_hub_download(repository, file, revision=revision))
    except FusionkitError:
        raise
    except Exception as error:  # The hub's client raises several unrelated types.
        source = hub.hf_hub_url(repository, file, revision=revision) if file else "it"
        advice = f"set {VARIABLE} to the file" if model == DEFAULT else ADVICE
        raise FusionkitError(
            f"Cannot download the network from Hugging Face ({type(error).__name__}). "
            f"Download {source} yourself, and {advice}."
        ) from error
