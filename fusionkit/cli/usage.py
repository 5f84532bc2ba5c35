"""`--help` in a user's words. The command reference is written from the same rows."""

import inspect
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import typer
from typer.core import TyperCommand, TyperGroup

_VALUES = {int: "N", float: "NUMBER", Path: "PATH", str: "TEXT"}


def _value_name(hint: Any) -> str:
    if get_origin(hint) is Literal:
        return "|".join(map(str, get_args(hint)))
    if inner := get_args(hint):
        return _value_name(inner[0])
    if issubclass(hint, Enum):
        return "|".join(str(member.value) for member in hint)
    return _VALUES.get(hint, "VALUE")


def _spelling(command: Any, parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        name: str = (parameter.metavar or parameter.name.upper()).removesuffix("...")
        name += "..." * (parameter.nargs != 1)
        return name if parameter.required else f"[{name}]"
    name = ", ".join([*parameter.opts, *parameter.secondary_opts])
    if parameter.is_flag:
        return name
    hint = get_type_hints(inspect.unwrap(command.callback))[parameter.name]
    return f"{name} {parameter.metavar or _value_name(hint)}"


def _default(parameter: Any) -> str:
    if parameter.param_type_name == "option" and parameter.required:
        return "required"
    if isinstance(parameter.show_default, str):
        return parameter.show_default
    value = getattr(parameter.default, "value", parameter.default)
    return "" if value is None or value is False or parameter.required else str(value)


def parameter_rows(command: Any, kind: str) -> Iterator[tuple[str, str, str]]:
    """The spelling, the meaning and the default of each `argument` or each `option`."""
    for parameter in command.params:
        if parameter.param_type_name == kind and not parameter.hidden:
            meaning = (parameter.help or "") + " May be repeated." * parameter.multiple
            yield _spelling(command, parameter), meaning, _default(parameter)


def usage_pieces(command: Any) -> list[str]:
    """What follows the command's name: its arguments, and the options that it needs."""
    arguments = [name for name, _, _ in parameter_rows(command, "argument")]
    needed = [row[0] for row in parameter_rows(command, "option") if row[2] == "required"]
    return [*arguments, *needed, "[OPTIONS]"]


def _sections(command: Any) -> dict[str, list[tuple[str, str]]]:
    def remark(default: str) -> str:
        return {"": "", "required": " Required."}.get(default, f" Default: {default}.")

    sections: dict[str, list[tuple[str, str]]] = {}
    for name, child in getattr(command, "commands", {}).items():
        summary = " ".join((child.help or "").partition("\n\n")[0].split())
        sections.setdefault(child.rich_help_panel or "Commands", []).append((name, summary))
    for kind in ("argument", "option"):
        rows = parameter_rows(command, kind)
        sections[f"{kind.title()}s"] = [(name, text + remark(value)) for name, text, value in rows]
    sections["Options"].append(("--help", "Show this help."))
    return sections


def _write_help(command: Any, context: Any, formatter: Any) -> None:
    command.format_usage(context, formatter)
    command.format_help_text(context, formatter)
    for title, rows in _sections(command).items():
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return usage_pieces(self)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_help(self, ctx, formatter)


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_help(self, ctx, formatter)


def use_plain_help(app: typer.Typer) -> None:
    """Gives this help to the app, and to every command and group that it holds by now."""
    app.info.cls = Group
    for command in app.registered_commands:
        command.cls = Command
    for group in app.registered_groups:
        assert group.typer_instance
        use_plain_help(group.typer_instance)
