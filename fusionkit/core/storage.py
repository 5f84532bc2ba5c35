"""Model folders: `system.toml`, `manifest.json` and arrays named by their checksums."""

import hashlib
import io
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs

from fusionkit import __version__
from fusionkit.core.components import Component, Extractor
from fusionkit.core.errors import FusionkitError, blame, raise_all
from fusionkit.core.files import atomic_file, atomic_folder, file_digest, is_vacant, write_text
from fusionkit.core.keys import digest
from fusionkit.core.loading import load_system
from fusionkit.core.model import Model
from fusionkit.core.registry import Registry
from fusionkit.core.state import State, as_state, read_state, write_state
from fusionkit.core.system import System

FORMAT = "fusionkit model"
FORMAT_VERSION = 1
MANIFEST = "manifest.json"
MAX_BYTES = 4 << 30
_MAX_MANIFEST_BYTES = 4 << 20
_CHECKSUM = re.compile(r"[0-9a-f]{64}")


def claim_model_folder(folder: Path) -> None:
    manifest = folder / MANIFEST
    if not is_vacant(folder) and not (
        manifest.is_file() and f'"format": "{FORMAT}"'.encode() in manifest.read_bytes()[:100]
    ):
        raise FusionkitError(f"{folder} exists, and is not a model. Choose a new or empty folder.")


def save_model(model: Model, folder: str | Path) -> None:
    """An earlier model there stays whole until the new manifest replaces its own."""
    folder = Path(folder)
    claim_model_folder(folder)
    if is_vacant(folder):
        with atomic_folder(folder) as partial:
            _write(model, partial)
        return
    kept = _write(model, folder)
    for path in folder.glob("*.npz"):
        if _CHECKSUM.fullmatch(path.stem) and path.stem not in kept:
            path.unlink()


def _write(model: Model, folder: Path) -> set[str]:
    system = model.system
    states = {path: model.extractors[c] for path, c in system.walk() if isinstance(c, Extractor)}
    states |= {f"classifiers.{name}": state for name, state in model.levels.items()}
    states |= {f"quality.{name}": state for name, state in model.estimators.items()}
    states |= {"back_end": model.back_end, "validation": model.validation}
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
        "system": system.tables(),
        "state_versions": {path: part.state_version for path, part in system.walk()},
        "arrays": checksums,
    }
    write_text(folder / MANIFEST, json.dumps(manifest | {"checksum": digest(manifest)}, indent=1))
    write_text(folder / "system.toml", system.toml())
    return set(checksums.values())


def load_model(
    folder: str | Path, overrides: Iterable[str] = (), registry: Registry | None = None
) -> Model:
    """`overrides` may change `decision`, and local settings such as a file's path."""
    folder, registry = Path(folder), registry or Registry()
    if not (folder / MANIFEST).is_file():
        hint = f" Did you mean {folder / 'model'}?" if (folder / "model").is_dir() else ""
        raise FusionkitError(f"{folder} is not a model: it has no {MANIFEST}.{hint}")
    try:
        manifest = _manifest(folder)
        system = load_system(manifest["system"], overrides, registry)
        if overrides and _learned(system) != _learned(
            load_system(manifest["system"], (), registry)
        ):
            raise FusionkitError(
                "On a trained model, --set can change only `decision`, paths and providers."
            )
        model = _assembled(system, manifest, _arrays(folder, manifest["arrays"]))
        return attrs.evolve(model, manifest=folder / MANIFEST)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise FusionkitError(f"The model in {folder} is damaged: {error}") from error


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


def _learned(system: System) -> list[object]:
    """The settings on which the stored states depend."""

    def settled(field: "attrs.Attribute[Any]", _: object) -> bool:
        return not field.metadata.get("local")

    return [(path, c.name, attrs.asdict(c, filter=settled)) for path, c in system.walk()]


def _assembled(system: System, manifest: dict[str, Any], states: dict[str, State]) -> Model:
    extractors = {}
    raise_all(system.unmet_needs())
    for path, part in system.walk():
        stored = manifest["state_versions"][path]
        if stored != part.state_version:
            states[path] = _migrated(part, states.get(path), stored)
        if path in states:
            with blame(part.name, "checking its stored state"):
                part.verify(states[path])
        if isinstance(part, Extractor):
            extractors[part] = states[path]
    return Model(
        system,
        states["back_end"],
        extractors,
        {name: states[f"classifiers.{name}"] for name in system.classifiers},
        {name: states[f"quality.{name}"] for name in system.quality},
        states["validation"],
        manifest["id"],
    )


def _migrated(part: Component, state: State | None, stored: int) -> State:
    older = stored < part.state_version
    if older and state is not None and (migrated := part.migrate(state, stored)) is not None:
        return as_state(migrated)
    raise FusionkitError(
        f"The model holds version {stored} of the plugin '{part.name}', and the installed "
        f"one reads version {part.state_version}. "
        + ("Train it again." if older else "Upgrade the plugin.")
    )
