"""What an examiner says of a case, and the TOML file that holds it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

import attrs

from fusionkit.core.errors import FusionkitError, raise_all, suggest
from fusionkit.core.systems.toml_file import TomlFile
from fusionkit.formats.audio.selection import split_name
from fusionkit.formats.text import composed

_FIELDS = {
    "reference": "reference",
    "examiner": "examiner",
    "population": "population",
    "propositions.same": "same",
    "propositions.different": "different",
}
_RECORDINGS = "recordings."


@attrs.frozen(kw_only=True)
class Case:
    """An examiner's words for a case report. They change no figure, and any may be left out.

    `same` and `different` are the two propositions, and `population` describes the relevant
    population and its sample. `recordings` maps a recording's path or file name, or `known` or
    `questioned` for a whole side, to its description.
    """

    reference: str = ""
    examiner: str = ""
    same: str = ""
    different: str = ""
    population: str = ""
    recordings: Mapping[str, str] = attrs.Factory(dict)

    def __attrs_post_init__(self) -> None:
        if bool(self.same) != bool(self.different):
            raise FusionkitError("A case needs both propositions, `same` and `different`, or none.")

    @classmethod
    def read(cls, path: str | Path) -> "Case":
        """The case in a TOML file. Raises FusionkitError, which lists every mistake in it."""
        if not (path := Path(path)).is_file():
            raise FusionkitError(f"There is no file {path}.")
        fields, recordings, problems = {}, {}, []
        for key, value in _flat(TomlFile.read(path).tables):
            if key not in _FIELDS and not key.startswith(_RECORDINGS):
                hint = suggest(key, [*_FIELDS, "recordings.known", "recordings.questioned"])
                problems.append(f"{path}: a case has no '{key}'. {hint}")
            elif not isinstance(value, str):
                problems.append(f"{path}: {key} must be text, in quotes.")
            elif key in _FIELDS:
                fields[_FIELDS[key]] = value.strip()
            else:
                recordings[key.removeprefix(_RECORDINGS)] = value.strip()
        raise_all(problems)
        return cls(**fields, recordings=recordings)

    def descriptions(self, names: Sequence[str]) -> list[str]:
        """The description of each of these recordings. One that fits none or several is refused."""
        found = dict.fromkeys(names, "")
        for key, text in self.recordings.items():
            if key in ("known", "questioned"):
                continue
            fitting = [name for name in found if composed(name) == composed(key)]
            fitting = fitting or [name for name in found if _is_of_file(name, key)]
            if len(fitting) != 1:
                raise FusionkitError(
                    f"The case describes '{key}', which names {len(fitting) or 'none'} of the "
                    f"recordings. {suggest(key, ['known', 'questioned', *names])}"
                )
            found[fitting[0]] = text
        return [found[name] for name in names]


def _is_of_file(name: str, ending: str) -> bool:
    """Whether the recording's path, without the words that select a part, ends like this."""
    parts = PurePath(composed(ending)).parts
    return PurePath(composed(str(split_name(name)[0]))).parts[-len(parts) :] == parts


def _flat(tables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """Each value under its dotted key, so that `call.wav` needs no quotes."""
    for key, value in tables.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
