"""Which column of a score file or key is which."""

import logging
from collections.abc import Mapping
from typing import TypeAlias

from fusionkit.core.errors import FusionkitError, suggest
from fusionkit.formats.scores.numbers import MISSING
from fusionkit.formats.scores.scales import BASELESS_HEADERS, SCALE_HEADERS
from fusionkit.formats.scores.tables import LABELS, SPOOF_WORDS, TextTable, plain_name
from fusionkit.formats.text import number_in

Layout: TypeAlias = Mapping[str, list[int]]
log = logging.getLogger(__name__)

# `speaker` is the test's true speaker: the trial is a target when it equals the `claimed` one,
# which is the model unless a column gives it.
_NAMES = {
    "model": "model modelid biorefsubjectid enroll enrol enrollment enrolment enrollid enrolid "
    "claimedid reference ref known speaker1 utt1 file1 id1",
    "test": "test testid segmentid segment probekey probetemplateid probe probeid "
    "questioned recording utterance utt2 file2 id2",
    "side": "side",
    "score": "{ln} {log10} {log2} {lr} score scores similarity cosine {distance} ".format(
        **SCALE_HEADERS
    )
    + BASELESS_HEADERS,
    "label": "label targettype target istarget truth key class same",
    "speaker": "probesubjectid realid",
    "claimed": "",
    "decision": "decision",
}
_TEMPLATE_HEADERS = ("bioreftemplateid", "biorefreferenceid")
HEADER_WORDS = " ".join(_NAMES.values()).split()
_SCORE_LAYOUTS = (
    "score",
    "model test score",
    "score model test",
    "score label",
    "label score",
    "model test score label",
    "model test label score",
    "label model test score",
    "model test side score",
    "model speaker test score",
    "claimed model speaker test score",
    "model test condition label score",
    "model test score label - - - -",
)
_KEY_LAYOUTS = (
    "label",
    "model test",
    "model test label",
    "label model test",
    "model test side label",
    "model test condition label",
    "model test label condition",
)
# What each role may look like, and how unusual that is.
_MISFIT = {
    "model": {"text": 0, "side": 0, "whole": 1, "binary": 2},
    "score": {"real": 0, "whole": 1, "binary": 2},
    "label": {"word": 0, "binary": 0},
    "side": {"side": -1},
    "condition": {"text": 0},
    "-": {"real": 0, "whole": 0, "binary": 0},
}
_MISFIT |= dict.fromkeys(("test", "speaker", "claimed"), _MISFIT["model"])


def layout_of(table: TextTable, columns: str | None, *, scored: bool) -> Layout:
    """From `columns` (`score,model,test` or `model=NAME,...`), the header, or the values."""
    option = "--columns" if scored else "--key-columns"
    if (
        table.header
        and "=" not in (columns or "")
        and not {*map(plain_name, table.header)} & {*HEADER_WORDS}
    ):
        log.warning("%s: taken as a header: %.60s", table.path, " ".join(table.header))
    if columns and "=" not in columns:
        layout: Layout = _positional(columns.replace(",", " "), option)
        if len(columns.replace(",", " ").split()) != table.width:
            raise FusionkitError(f"{option} must name all {table.width} columns of {table.path}.")
        return layout
    named = _named(table, columns, option) if columns else {}
    if table.header:
        taken = {column for chosen in named.values() for column in chosen}
        named = {r: c for r, c in header_layout(table).items() if c[0] not in taken} | named
    needed = {"model", "test"} | ({"score"} if scored else set())
    without_ids = {"score", "label"} <= named.keys() or (columns and named.keys() == {"score"})
    if needed <= named.keys() or (scored and without_ids):
        layout = named
    elif columns:
        raise FusionkitError(f"{option} must name {', '.join(sorted(needed - named.keys()))}.")
    else:
        layout = _from_values(table, named, option, scored)
    if scored and not columns and kind_of(table, layout["score"][0]) == "binary":
        raise FusionkitError(
            f"{table.path}: the scores are all 0 or 1, like labels. If it is a key, pass it with "
            "--key. If they are scores, name the columns, as in --columns model,test,score."
        )
    return layout


def _role(name: str, option: str) -> str:
    role = {"enroll": "model", "enrol": "model"}.get(name.strip().lower(), name.strip().lower())
    if role not in (*_NAMES, "condition", "-"):
        raise FusionkitError(f"{option}: unknown role '{name}'. {suggest(name, _NAMES)}")
    return role


def _positional(roles: str, option: str) -> dict[str, list[int]]:
    layout: dict[str, list[int]] = {}
    for number, name in enumerate(roles.split()):
        layout.setdefault(_role(name, option), []).append(number)
    return layout


def column_named(table: TextTable, name: str) -> int:
    names = [plain_name(cell) for cell in table.header or ()]
    if table.header and name in table.header:
        return table.header.index(name)
    if plain_name(name) in names:
        return names.index(plain_name(name))
    if name.isdecimal() and 1 <= int(name) <= table.width:
        return int(name) - 1
    raise FusionkitError(
        f"{table.path} has no column '{name}'. {suggest(name, table.header or ())}"
    )


def _named(table: TextTable, columns: str, option: str) -> dict[str, list[int]]:
    pairs = (item.partition("=")[::2] for item in columns.split(","))
    return {
        _role(role, option): [column_named(table, name.strip()) for name in names.split("+")]
        for role, names in pairs
    }


def header_layout(table: TextTable) -> dict[str, list[int]]:
    names = [plain_name(cell) for cell in table.header or ()]
    layout = {}
    for role, words in _NAMES.items():
        found = [names.index(word) for word in words.split() if word in names]
        if role == "label":
            # A column called `target` or `key` may hold ids.
            found = [
                c
                for c in found
                if names[c] in ("label", "targettype") or kind_of(table, c) in _MISFIT[role]
            ]
        if found:
            layout[role] = found[:1]
    rest = set(range(table.width)) - {columns[0] for columns in layout.values()}
    if "score" not in layout and len(real := [c for c in rest if kind_of(table, c) == "real"]) == 1:
        layout["score"] = real
    # bob tells a speaker's several models apart in a column of their own.
    for column in (c for c in rest if names[c] in _TEMPLATE_HEADERS and "model" in layout):
        if table.texts(column).n_unique() > table.texts(layout["model"][0]).n_unique():
            layout |= {"claimed": layout["model"], "model": [column]}
    return layout


def kind_of(table: TextTable, column: int) -> str:
    texts = table.texts(column)
    sample = texts.gather_every(len(texts) // 2000 + 1).append(texts.head(200)).drop_nulls()
    cells = [cell.strip().lower() for cell in sample]
    given = [cell for cell in cells if cell not in MISSING]
    numeric = [cell for cell in given if number_in(cell) is not None]
    if len(numeric) > 0.7 * len(given):
        if (values := set(map(number_in, numeric))) <= {0, 1} or values == {-1, 1}:
            # The sample may have missed the few other values.
            return "binary" if texts.n_unique() <= 4 else "real"
        return "whole" if all(cell.lstrip("+-").isdecimal() for cell in numeric) else "real"
    if sum(cell in LABELS or cell in SPOOF_WORDS for cell in cells) > 0.6 * len(cells):
        return "word"
    return "side" if set(cells) <= {"a", "b"} else "text"


def _from_values(table: TextTable, named: Layout, option: str, scored: bool) -> Layout:
    kinds = [kind_of(table, column) for column in range(min(table.width, 9))]
    labelled = tuple(roles for roles in _SCORE_LAYOUTS if "label" in roles and "model" in roles)
    misfits = {}
    for roles in _SCORE_LAYOUTS if scored else _KEY_LAYOUTS + labelled:
        if len(roles.split()) == len(kinds):
            costs = [_MISFIT[r].get(kind, 99) for r, kind in zip(roles.split(), kinds, strict=True)]
            layout = _positional(roles, option)
            if sum(costs) < 90 and all(layout.get(role) == at for role, at in named.items()):
                misfits[roles] = sum(costs)
    best = [roles for roles, misfit in misfits.items() if misfit == min(misfits.values())]
    if len(best) == 1:
        return _positional(best[0], option)
    if best:
        choices = " or ".join(f"{option} {roles.replace(' ', ',')}" for roles in best)
        raise FusionkitError(f"{table.path}: the layout is ambiguous. Settle it with {choices}.")
    if scored and "word" in kinds and not {"real", "whole"} & set(kinds):
        raise FusionkitError(f"{table.path} has labels and no scores. Pass a key with --key.")
    last = "score" if scored else "label"
    example = f"model=NAME,test=NAME,{last}=NAME" if table.header else f"model,test,{last}"
    if scored and table.header and kinds[0] == "real":
        example = "score=NAME+NAME,label=NAME"
    elif scored and table.separator == "," and kinds[1:] == ["whole"]:
        example = "score, if the commas are decimal marks"
    raise FusionkitError(
        f"{table.path}: cannot tell what its {table.width} columns are. "
        f"Name them, as in {option} {example}, or say {option} matrix."
    )
