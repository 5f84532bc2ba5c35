"""What the systems in score files are called, and which trained system each one is."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import attrs

from fusionkit.core.errors import FusionkitError, examples

ScoreFiles: TypeAlias = Sequence[str | Path] | Mapping[str, str | Path] | str | Path


@attrs.frozen
class ScoreFile:
    """A file, and its system's name: as the user gave it if `named`, and else from the path."""

    name: str
    path: Path
    named: bool


def score_files(given: ScoreFiles) -> list[ScoreFile]:
    """From paths, texts such as `ecapa=FILE`, or a mapping of names to paths."""
    if isinstance(given, Mapping):
        pairs = [(name, Path(path)) for name, path in given.items()]
    else:
        pairs = [*map(_parted, [given] if isinstance(given, str | Path) else given)]
    own_names = iter(_names_from([path for name, path in pairs if not name]))
    files = [
        ScoreFile(os.fsencode(name or next(own_names)).decode(errors="replace"), path, bool(name))
        for name, path in pairs
    ]
    if not files or len({file.name for file in files}) < len(files):
        raise FusionkitError("Give one or more score files, and each system a name of its own.")
    return files


def _parted(argument: str | Path) -> tuple[str, Path]:
    name, _, rest = str(argument).partition("=")
    if not rest or "/" in name or Path(argument).exists():
        return "", Path(argument)
    return name, Path(rest)


def _names_from(paths: Sequence[Path]) -> list[str]:
    """Short and distinct: the stem or file name, else with its folders, else with its place."""
    stems = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    folders = [path.resolve().parent.parts[1:] for path in paths]
    options = [stems, [path.name for path in paths]]
    options += [
        ["/".join([*own[-depth:], stem]) for own, stem in zip(folders, stems, strict=True)]
        for depth in (1, 2, 3)
    ]
    options.append([f"{stem} ({number})" for number, stem in enumerate(stems, 1)])
    return next(names for names in options if len(set(names)) == len(names))


def _words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", name.lower()))


def _own_words(names: Sequence[str]) -> list[frozenset[str]]:
    shared = frozenset.intersection(*map(_words, names))
    return [_words(name) - shared for name in names]


def trained_places(given: Mapping[str, bool], trained: Sequence[str]) -> tuple[list[int], bool]:
    """Each given system's place among the trained ones, and whether names settled them all.

    `given` says of each name whether the user chose it. A chosen name is a trained one, or part of
    one only. Files' names settle it if they are the trained ones, but for what all of them share,
    as `eval.ecapa eval.resnet` and `dev.resnet dev.ecapa` are. The rest go by order.
    """
    advice = f"Name each file, as in {' '.join(f'{name}=FILE' for name in trained)}."
    if len(given) != len(trained):
        raise FusionkitError(
            f"This fusion needs {len(trained)} score files: {examples(trained, 20)}."
        )
    places = {name: trained.index(name) for name in given if name in trained}
    for name in (name for name, chosen in given.items() if chosen and name not in places):
        found = [at for at, whole in enumerate(trained) if _words(name) <= _words(whole)]
        if len(found) != 1:
            raise FusionkitError(f"This fusion has no one system called '{name}'. {advice}")
        places[name] = found[0]
    if len(set(places.values())) < len(places):
        raise FusionkitError(f"Two files are given for one system. {advice}")
    names = [name for name in given if name not in places]
    free = [at for at in range(len(trained)) if at not in places.values()]
    settled = len(names) < 2
    if not settled:
        ours, theirs = _own_words(names), _own_words([trained[at] for at in free])
        if settled := set(ours) == set(theirs) and len(set(ours)) == len(ours):
            free = [free[theirs.index(words)] for words in ours]
        elif any(
            len(words & other) > len(words & own)
            for words, own in zip(ours, theirs, strict=True)
            for other in theirs
        ):
            raise FusionkitError(f"The files' names and their order disagree. {advice}")
    places |= zip(names, free, strict=True)
    return [places[name] for name in given], settled
