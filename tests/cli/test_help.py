import ast
import re

import typer

import reference
from fusionkit.cli.main import app


def command_paths(command, path=()):
    yield path
    for name, child in getattr(command, "commands", {}).items():
        yield from command_paths(child, (*path, name))


def test_no_help_shows_a_python_type(cli):
    for path in command_paths(typer.main.get_command(app)):
        text = cli(*path, "--help").out
        assert text.startswith(" ".join(["Usage: fusionkit", *path]))
        assert not re.search(r"<\w[\w |]*>|\{\w+\}|\bNone\.", text), path


def test_help_and_the_reference_give_usage_lines_and_defaults(cli):
    page = "\n".join(filter(None, reference.commands()))
    for usage in (
        "compare MODEL KNOWN... QUESTIONED [OPTIONS]",
        "verify MODEL NAME AUDIO --speakers DIR [OPTIONS]",
    ):
        assert usage in cli(usage.split()[0], "--help").out and f"fusionkit {usage}" in page
    assert re.search(r"--seed N [^-]*Default: 0\.", cli("degrade", "--help").out)
    assert re.search(r"\| `--seed N` \| [^|]+ \| 0 \|", page)


def test_every_public_name_has_a_docstring():
    things = {
        name: thing for own in reference.api_sections().values() for name, thing in own.items()
    }
    assert not [
        name for name in things if not ast.get_docstring(reference.definition(things[name]))
    ]
