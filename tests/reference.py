"""Writes the reference pages from the code: `python tests/reference.py`."""

import inspect
from pathlib import Path

import typer

from fusionkit import Registry
from fusionkit.cli.main import app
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


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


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
        names = [
            (p, p.opts[0] if p.opts[0].startswith("-") else p.name.upper()) for p in command.params
        ]
        yield table(
            ["argument", "meaning"],
            [[f"`{name}`" + " (required)" * p.required, p.help] for p, name in names],
        )


def pages():
    parts = {"components.md": components(), "commands.md": commands()}
    return {DOCS / name: "\n\n".join(filter(None, texts)) + "\n" for name, texts in parts.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
