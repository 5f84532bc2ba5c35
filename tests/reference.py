"""Writes the reference pages from the code: `python tests/reference.py`."""

import ast
import inspect
import textwrap
from pathlib import Path
from typing import get_args

import attrs
import typer

import fusionkit.api
import fusionkit.plugin_api
from fusionkit import Registry
from fusionkit.cli.main import app
from fusionkit.cli.usage import parameter_rows, usage_pieces
from fusionkit.workflows.plugins import in_order, settings_table

DOCS = Path(__file__).resolve().parent.parent / "docs"
NOTICE = "Generated from the code by `python tests/reference.py`."
HEADINGS = {
    "extractor": "Extractors",
    "classifier": "Classifiers",
    "quality": "Quality estimators",
    "router": "Routers",
    "fuser": "Fusers",
    "rejector": "Rejectors",
    "degradation": "Degradations",
}
API_INTRODUCTION = """Names for programs and for plugins are imported from `fusionkit`.
Calls raise `FusionkitError` for a mistake that the user can put right.
The signatures use these names:

| Name | Stands for |
| --- | --- |
| `AudioInput` | A path, a file's bytes, an open file, `(samples, rate)` or a `recording_of` |
| `ModelInput` | A `Model`, its folder, or a ready model's name |
| `SystemInput` | A `System`, a TOML file, a preset's name, or the same tables as a dictionary |
| `Array` | A NumPy array |
| `State` | A nested mapping of arrays |
| `IN_PROCESS` | A `Workspace` that works in the calling thread and writes no cache |"""
PLUGIN_VALUES = """`FRAME_RATE` is the number of frames in a second, 100.
`ENROLMENT` is the prefix, `enroll.`, of an enrolment's attributes.
`hookimpl` is pluggy's marker for a hook."""


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells) if rows else ""


def components():
    from fusionkit.testing import build

    registry, kind = Registry(), None
    yield from ("# Components", f"{NOTICE} `fusionkit plugins NAME` prints one as TOML.")
    for cls in in_order(registry):
        if registry.origins[cls].startswith("fusionkit-speaker"):
            if kind != cls.kind:
                yield f"## {HEADINGS[kind := cls.kind]}"
            yield from (f"### {cls.name}", inspect.getdoc(cls))
            label, names = (
                ("Attributes", build(cls).attributes)
                if kind == "quality"
                else ("Gives", getattr(cls, "gives", ()))
            )
            yield f"{label}: {', '.join(f'`{name}`' for name in names)}." if names else ""
            settings = settings_table(cls)
            yield table(settings.header, [[f"`{a}`", f"`{b}`", c] for a, b, c in settings.rows])


def commands(command=None, path="fusionkit"):
    if command is None:
        yield from ("# Commands", NOTICE)
        command = typer.main.get_command(app)
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, f"{path} {name}")
    if not hasattr(command, "commands"):
        yield from (f"## {path}", command.help)
        yield f"```text\n{path} {' '.join(usage_pieces(command))}\n```"
        rows = [*parameter_rows(command, "argument"), *parameter_rows(command, "option")]
        yield table(
            ["argument", "meaning", "default"],
            [[f"`{name}`", meaning, default] for name, meaning, default in rows],
        )


def definition(thing):
    """Its source as a tree, so that types and defaults keep the names that they have there."""
    return ast.parse(inspect.getsource(thing)).body[0]


def type_name(node):
    text = ast.unparse(node)
    return text if "Literal" in text else text.replace("'", "")


def is_property(function):
    return any(ast.unparse(mark).endswith("property") for mark in function.decorator_list)


def parameters(function):
    def spelled(argument, default=None, stars=""):
        hint = f": {type_name(argument.annotation)}" if argument.annotation else ""
        return stars + argument.arg + hint + (f" = {ast.unparse(default)}" if default else "")

    own = function.args
    defaults = [None] * (len(own.args) - len(own.defaults)) + own.defaults
    pieces = [*map(spelled, own.args, defaults)]
    pieces += [spelled(own.vararg, stars="*")] if own.vararg else ["*"] * bool(own.kwonlyargs)
    pieces += map(spelled, own.kwonlyargs, own.kw_defaults)
    pieces += [spelled(own.kwarg, stars="**")] if own.kwarg else []
    return [piece for piece in pieces if piece not in ("self", "cls")]


def constructor(cls, tree):
    """Its parameters: those of `__init__`, or else its fields."""
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name == "__init__":
            return parameters(node)
    if not attrs.has(cls) and not issubclass(cls, tuple):
        return []
    hints = {n.target.id: n.annotation for n in tree.body if isinstance(n, ast.AnnAssign)}
    pieces = []
    for name, found in inspect.signature(cls).parameters.items():
        if name in hints:
            pieces += ["*"] * (found.kind == found.KEYWORD_ONLY and "*" not in pieces)
            plain = isinstance(found.default, str | int | float | tuple | None)
            value = (
                ""
                if found.default is found.empty
                else f" = {found.default!r}"
                if plain
                else " = ..."
            )
            pieces.append(f"{name}: {type_name(hints[name])}{value}")
    return pieces


def call(name, pieces, returns=None, width=90):
    end = f") -> {type_name(returns)}" if returns else ")"
    if len(line := f"{name}({', '.join(pieces)}{end}") <= width:
        return line
    return "".join([f"{name}(\n", *(f"    {piece},\n" for piece in pieces), end])


def public_names(module):
    """Its functions and classes. Constants and type aliases have no docstring of their own."""
    things = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    return {
        name: thing
        for name, thing in things.items()
        if (inspect.isfunction(thing) or inspect.isclass(thing))
        and thing.__module__.startswith("fusionkit.")
    }


def result_types(things):
    """The classes that these functions return, and that no program needs to import."""
    returned = (
        thing.__annotations__.get("return") for thing in things if inspect.isfunction(thing)
    )
    inner = (part for hint in returned for part in (hint, *get_args(hint)))
    found = {cls.__name__: cls for cls in inner if inspect.isclass(cls) and attrs.has(cls)}
    public = {*fusionkit.api.__all__, *fusionkit.plugin_api.__all__}
    return {name: found[name] for name in sorted(found.keys() - public)}


def api_sections():
    programs = public_names(fusionkit.api)
    return {
        "For programs": programs,
        "Other results": result_types(programs.values()),
        "For plugins": public_names(fusionkit.plugin_api),
    }


def api():
    yield from ("# Python API", f"{NOTICE} {API_INTRODUCTION}")
    for title, things in api_sections().items():
        yield from (f"## {title}", ", ".join(f"[{name}](#{name.lower()})" for name in things))
        yield PLUGIN_VALUES if title == "For plugins" else ""
        for name, thing in things.items():
            yield f"### {name}"
            yield from entry(name, thing)


def entry(name, thing):
    tree = definition(thing)
    if isinstance(tree, ast.FunctionDef):
        yield f"```python\n{call(name, parameters(tree), tree.returns)}\n```"
    elif pieces := constructor(thing, tree):
        yield f"```python\n{call(name, pieces)}\n```"
    yield ast.get_docstring(tree)
    yield "\n".join(members(tree)) if isinstance(tree, ast.ClassDef) else ""


def members(tree):
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_"):
            if any(ast.unparse(mark).endswith(".default") for mark in node.decorator_list):
                continue
            spelled = (
                f"{node.name}: {type_name(node.returns)}"
                if is_property(node)
                else call(node.name, parameters(node), node.returns, width=1000)
            )
            text = ast.get_docstring(node)
            yield f"- `{spelled}`" + (f"\\\n{textwrap.indent(text, '  ')}" if text else "")


def pages():
    parts = {"components.md": components(), "commands.md": commands(), "api.md": api()}
    return {DOCS / name: "\n\n".join(filter(None, texts)) + "\n" for name, texts in parts.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
