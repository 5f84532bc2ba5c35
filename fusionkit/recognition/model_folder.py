"""Model folders: `system.toml`, `manifest.json` and arrays named by their checksums."""

import hashlib
import io
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import attrs

from fusionkit import __version__
from fusionkit.core.errors import FusionkitError, blame, examples, raise_all
from fusionkit.core.interfaces import Extractor
from fusionkit.core.registry import Registry
from fusionkit.core.state import State, as_state, digest
from fusionkit.core.systems.loading import load_system
from fusionkit.core.systems.system import System
from fusionkit.recognition.fusion import Fusion
from fusionkit.recognition.migration import from_format_1, migrated
from fusionkit.recognition.model import Model, Origin, Scorers
from fusionkit.runtime.files import atomic_file, atomic_folder, file_digest, is_vacant, write_text
from fusionkit.runtime.keys import learned_settings
from fusionkit.runtime.state_files import read_state, write_state

FORMAT = "fusionkit model"
FORMAT_VERSION = 2
MANIFEST, SYSTEM_FILE = "manifest.json", "system.toml"
MAX_BYTES = 4 << 30
_MAX_MANIFEST_BYTES = 4 << 20
ModelInput: TypeAlias = Model | str | Path
_CHECKSUM = re.compile(r"[0-9a-f]{64}")


def claim_model_folder(folder: Path, system: System) -> None:
    """Refuses a folder that holds anything but an earlier model of the system's kind."""
    if is_vacant(folder):
        return
    try:
        scores_audio = "classifiers" in json.loads((folder / MANIFEST).read_bytes())["system"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        message = f"{folder} exists, and is not a model. Choose a new or empty folder."
        raise FusionkitError(message) from error
    if scores_audio != bool(system.classifiers):
        kind = "a model for audio" if scores_audio else "a fusion of score files"
        raise FusionkitError(f"{folder} holds {kind}, which would be lost. Choose another folder.")
    if system.file and system.file.resolve() == (folder / SYSTEM_FILE).resolve():
        raise FusionkitError(
            f"{system.file} is an input, and would be replaced. Copy it out of {folder}, or "
            "choose another folder."
        )


def save_model(model: Model, folder: str | Path) -> None:
    """Writes the model's folder. An earlier model there stays whole until the new one is."""
    folder = Path(folder)
    claim_model_folder(folder, model.system)
    if is_vacant(folder):
        with atomic_folder(folder) as partial:
            _write(model, partial)
        return
    kept = _write(model, folder)
    for path in folder.glob("*.npz"):
        if _CHECKSUM.fullmatch(path.stem) and path.stem not in kept:
            path.unlink()


def _write(model: Model, folder: Path) -> set[str]:
    system, scorers = model.system, model.scorers
    states = {**(scorers.states if scorers else {}), **model.fusion.states}
    states |= {"validation": model.validation, "score_files": model.score_files}
    states["origin"] = attrs.asdict(model.origin)
    checksums = {}
    for path, state in states.items():
        write_state(buffer := io.BytesIO(), as_state(state))
        checksums[path] = hashlib.sha256(buffer.getbuffer()).hexdigest()
        with atomic_file(folder / f"{checksums[path]}.npz") as file:
            file.write(buffer.getbuffer())
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "id": model.id,
        "scorers_id": scorers and scorers.id,
        "fusion_id": model.fusion.id,
        "system": system.tables(portable=True),
        "state_versions": {path: part.state_version for path, part in system.walk()},
        "arrays": checksums,
    }
    write_text(folder / MANIFEST, json.dumps(manifest | {"checksum": digest(manifest)}, indent=1))
    write_text(folder / SYSTEM_FILE, system.toml(portable=True))
    return set(checksums.values())


def load_model(
    folder: str | Path, overrides: Iterable[str] = (), registry: Registry | None = None
) -> Model:
    """The model in a folder, or the ready model of that name, such as `general`.

    `overrides` may change `decision`, and local settings such as a file's path. Raises
    FusionkitError for a damaged model, or one whose plugins are missing.
    """
    folder, registry = Path(folder), registry or Registry()
    if not (folder / MANIFEST).is_file():
        folder = registry.models.get(str(folder), folder)
    if not (folder / MANIFEST).is_file():
        hint = f" Ready models: {examples(registry.models)}." if registry.models else ""
        if (folder / "model").is_dir():
            hint = f" Did you mean {folder / 'model'}?"
        elif str(folder) in registry.presets:
            hint = f" It is a preset, which `fusionkit train` makes into one.{hint}"
        raise FusionkitError(f"{folder} is not a model: it has no {MANIFEST}.{hint}")
    try:
        manifest = _manifest(folder)
        system = load_system(manifest["system"], overrides, registry)
        if overrides:
            _check_overrides(system, load_system(manifest["system"], (), registry))
        states = _arrays(folder, manifest["arrays"])
        if manifest["format_version"] == 1:
            from_format_1(manifest, states)
        return _assembled(system, manifest, states, folder / MANIFEST)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise FusionkitError(f"The model in {folder} is damaged: {error}") from error


def as_model(model: ModelInput) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def _manifest(folder: Path) -> dict[str, Any]:
    if (folder / MANIFEST).stat().st_size > _MAX_MANIFEST_BYTES:
        raise ValueError(f"{MANIFEST} is larger than 4 MB")
    manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
    if manifest.get("format") != FORMAT:
        raise FusionkitError(f"{folder} is not a fusionkit model.")
    if manifest["format_version"] > FORMAT_VERSION:
        raise FusionkitError(
            f"The model in {folder} is newer (format {manifest['format_version']}) than this "
            f"release reads (format {FORMAT_VERSION}). Upgrade fusionkit."
        )
    if manifest.pop("checksum") != digest(manifest):
        raise ValueError(f"{MANIFEST} does not match its checksum")
    return manifest


def _arrays(folder: Path, checksums: dict[str, str]) -> dict[str, State]:
    states, size = {}, 0
    for checksum in set(checksums.values()):
        path = folder / f"{checksum}.npz"
        if not _CHECKSUM.fullmatch(checksum) or path.resolve().parent != folder.resolve():
            raise ValueError(f"{MANIFEST} points outside the folder, to {checksum}")
        if not path.is_file():
            raise ValueError(f"{path.name} is missing")
        if (size := size + path.stat().st_size) > MAX_BYTES:
            raise FusionkitError(f"The model in {folder} is over the limit of 4 GB.")
        if file_digest(path) != checksum:
            raise ValueError(f"{path.name} does not match its checksum")
        states[checksum] = read_state(path, MAX_BYTES)
    return {path: states[checksum] for path, checksum in checksums.items()}


def _check_overrides(system: System, stored: System) -> None:
    # Nothing else is trained on what diarisation finds, so it may be switched off.
    stored = stored if system.diarisation else attrs.evolve(stored, diarisation=None)
    first, second = (learned_settings(own.scorers | own.fusion) for own in (system, stored))
    if first != second:
        raise FusionkitError(
            "On a trained model, --set can change only `decision`, paths and providers, "
            "or give `diarisation.use=none`."
        )


def _assembled(
    system: System, manifest: dict[str, Any], states: dict[str, State], file: Path
) -> Model:
    raise_all(system.unmet_needs())
    parts = dict(system.walk())
    for name, state in states.items():
        if part := parts.get(path := name.partition("@")[0]):
            states[name] = migrated(part, path, state, manifest["state_versions"])
    # Several paths may lead to one extractor, which is checked once.
    for part, state in {parts[p]: s for p, s in states.items() if p in parts}.items():
        with blame(part.name, "checking its stored state"):
            part.verify(state)
    validation, score_files = states.pop("validation"), states.pop("score_files")
    origin = Origin(**{name: value.tolist() for name, value in states.pop("origin", {}).items()})
    own = [p for p, part in parts.items() if p in system.scorers or isinstance(part, Extractor)]
    scorers = Scorers(system, {path: states.pop(path) for path in own}, manifest["scorers_id"])
    fusion = Fusion(system, states, manifest["fusion_id"])
    halves = scorers if own else None, fusion
    return Model(*halves, validation, score_files, origin, manifest["id"], file)
