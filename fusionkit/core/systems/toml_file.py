"""The text of a system file, with overrides, and the line on which each key stands."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs
import tomli

from fusionkit.core.errors import FusionkitError
from fusionkit.core.systems.builder import MAX_DEPTH
from fusionkit.core.systems.settings import Place

MAX_BYTES = 256 * 1024


def _parse(text: str, origin: str) -> dict[str, Any]:
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        raise FusionkitError(f"{origin} is not valid TOML: {error}") from error
    except RecursionError as error:
        raise FusionkitError(f"{origin} is nested more than {MAX_DEPTH} deep.") from error


def _holds(tables: Any, place: Place) -> bool:
    for key in place:
        if not isinstance(tables, Mapping) or key not in tables:
            return False
        tables = tables[key]
    return True


@attrs.define
class TomlFile:
    """The tables of a system file, and where each came from."""

    tables: dict[str, Any]
    origin: str = "the system"
    text: str = ""
    folder: Path = Path()
    overridden: list[Place] = attrs.Factory(list)

    @classmethod
    def read(cls, path: Path) -> "TomlFile":
        if path.stat().st_size > MAX_BYTES:
            raise FusionkitError(f"{path} is larger than a system file may be (256 kB).")
        try:
            text = path.read_text("utf-8-sig")
        except UnicodeDecodeError as error:
            raise FusionkitError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
        return cls(_parse(text, str(path)), str(path), text, path.parent)

    def override(self, assignments: Iterable[str]) -> None:
        """Applies `dotted.key=value`. A value that is not TOML is taken as text."""
        for assignment in assignments:
            key, equals, text = (part.strip() for part in assignment.partition("="))
            if not equals or not key:
                raise FusionkitError(f"--set {assignment}: write it as dotted.key=value.")
            try:
                value = _parse(f"value = {text}", "--set")["value"]
            except FusionkitError:
                value = text
            *parents, last = place = tuple(key.split("."))
            table = self.tables
            for parent in parents:
                table = table.setdefault(parent, {})
                if not isinstance(table, dict):
                    raise FusionkitError(
                        f"--set {key}: '{parent}' holds {table!r}, which is not a table. "
                        "If that is a name, set the key where the name is defined."
                    )
            table[last] = value
            self.overridden.append(place)

    def _is_overridden(self, place: Place) -> bool:
        return any(place[: len(prefix)] == prefix for prefix in self.overridden)

    def folder_of(self, place: Place) -> Path:
        """Where a relative path starts: beside the file, or where the command was typed."""
        return Path() if self._is_overridden(place) else self.folder

    def locate(self, place: Place) -> str:
        dotted = ".".join(place)
        if self._is_overridden(place):
            return f"--set {dotted}"
        while place and not _holds(self.tables, place):
            place = place[:-1]
        # The parser keeps no positions. A key stands on the line from which the text holds it.
        lines = self.text.split("\n")
        mentions = [n for n, line in enumerate(lines, 1) if place and place[-1] in line][:50]
        for number in mentions:
            for end in range(number, min(number + 10, len(lines)) + 1):
                try:
                    so_far = tomli.loads("\n".join(lines[:end]))
                except tomli.TOMLDecodeError:
                    continue
                if _holds(so_far, place):
                    return f"{self.origin}, line {number}: {dotted}"
                break
        return f"{self.origin}: {dotted}"
