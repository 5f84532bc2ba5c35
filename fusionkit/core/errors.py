"""Errors whose message is meant for the user."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class FusionkitError(Exception):
    """Something that the user can put right. The command line prints it without a traceback."""


class UnusableAudioError(FusionkitError):
    """One recording cannot be scored. Its trials are marked, and the others go on."""


class PluginError(FusionkitError):
    """A component raised, or broke its contract."""


def raise_all(problems: Iterable[str]) -> None:
    if distinct := list(dict.fromkeys(problems)):
        raise FusionkitError("\n".join(distinct))


def examples(items: Iterable[object], most: int = 5) -> str:
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that names the nearest choice, or lists them when none is near."""
    by_lower_case = {choice.lower(): choice for choice in sorted(choices)}
    if near := difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.55):
        return f"Did you mean '{by_lower_case[near[0]]}'?"
    if not by_lower_case:
        return "There is none to choose from."
    return f"Choose from: {examples(by_lower_case.values(), 20)}."


@contextmanager
def blame(plugin: str, doing: str) -> Iterator[None]:
    """Names the plugin in any unexpected error that it raises."""
    try:
        yield
    except (FusionkitError, MemoryError):
        raise
    except Exception as error:
        raise PluginError(
            f"The plugin '{plugin}' failed while {doing}: {type(error).__name__}: {error}"
        ) from error
