"""NIST's tables name a call and its `side`. This finds, or makes, the recording of that side."""

import re
from collections.abc import Iterable, Sequence

import attrs

from fusionkit.core.errors import FusionkitError, UnusableAudioError
from fusionkit.formats.audio.selection import channel_number
from fusionkit.formats.kaldi.audio import Listed
from fusionkit.formats.kaldi.lists import Lists
from fusionkit.formats.scores.trial_lists import Id, places_of


def with_sides(
    lists: Lists, listed: Sequence[Listed], named: Iterable[Id]
) -> tuple[list[Listed], dict[Id, str]]:
    """The recordings, and the id among them of each `(call, side)` that can be found.

    Kaldi's recipes list a side as `call7-B`. A plain `call7` becomes the side that the tables
    name, or `call7-a` and `call7-b` if they name both.
    """
    wanted = [id for id in dict.fromkeys(named) if len(id) == 2]
    if not wanted:
        return list(listed), {}
    joined = [item for item in listed if re.search(r"[-_:][abAB]$", item.id)]
    ids: dict[Id, str] = {}
    sides: dict[str, dict[int, list[Id]]] = {}
    for side in {id[1] for id in wanted}:
        own, number = [id for id in wanted if id[1] == side], channel_number(side) or 1
        recipes = [item for item in joined if channel_number(item.id[-1]) == number]
        calls: list[Id] = [(id[0],) for id in own]
        in_recipes = places_of(calls, [(item.id[:-2],) for item in recipes])
        in_plain = places_of(calls, [(item.id,) for item in listed])
        for id, recipe, plain in zip(own, in_recipes, in_plain, strict=True):
            if recipe >= 0:
                ids[id] = recipes[recipe].id
            elif plain >= 0:
                sides.setdefault(listed[plain].id, {}).setdefault(number, []).append(id)
    result = []
    for item in listed:
        if item.id not in sides:
            result.append(item)
        for number, names in sorted(sides.get(item.id, {}).items()):
            try:
                result.append(_side(item, number, is_alone=len(sides[item.id]) == 1))
                ids |= dict.fromkeys(names, result[-1].id)
            except FusionkitError as error:
                result.append(item)
                ids |= dict.fromkeys(names, item.id)
                lists.problems.append(f"{lists.folder}: side {names[0][1]} of '{item.id}': {error}")
    return result, ids


def _side(item: Listed, number: int, *, is_alone: bool) -> Listed:
    if item.side and item.side != number:
        raise FusionkitError(f"wav.scp or segments picks channel {item.side}.")
    if item.side or (is_alone and _is_one_channel(item)):
        return item
    if not item.audio:
        raise FusionkitError(f"both sides are named. List them as {item.id}-A and {item.id}-B.")
    letter = {1: "a", 2: "b"}.get(number, number)
    return attrs.evolve(item.on_channel(number), id=item.id if is_alone else f"{item.id}-{letter}")


def _is_one_channel(item: Listed) -> bool:
    """Such a file is the side itself, already split from its call."""
    try:
        return not item.audio or item.audio.check() == 1
    except UnusableAudioError:
        return True
