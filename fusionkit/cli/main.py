"""The `fusionkit` command."""

import atexit
import gc
import logging
import os
import sys
from concurrent.futures import BrokenExecutor
from typing import Annotated

import typer

from fusionkit import __version__
from fusionkit.cli import (
    adapt,
    compare,
    diarize,
    recordings,
    scores,
    speakers,
    systems,
    tools,
    vectors,
)
from fusionkit.cli.options import say
from fusionkit.cli.usage import use_plain_help
from fusionkit.core.errors import FusionkitError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (compare, speakers, diarize, recordings, systems, adapt, scores, vectors, tools):
    app.add_typer(group.app)
use_plain_help(app)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"fusionkit {__version__}")
        raise typer.Exit


@app.callback()
def fusionkit(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Speaker verification that weighs its classifiers by each recording's quality."""


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(
            ("Warning: " if record.levelno > logging.INFO else "") + record.getMessage(), error=True
        )


def main() -> None:
    # Collecting garbage during imports, and again at exit, took a sixth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    log = logging.getLogger("fusionkit")
    log.handlers, log.propagate = [_StandardError()], False
    log.setLevel(logging.INFO)
    try:
        app(prog_name="fusionkit")
    except (FusionkitError, OSError, MemoryError, BrokenExecutor) as error:
        if os.environ.get("FUSIONKIT_TRACEBACK"):
            raise
        if isinstance(error, MemoryError | BrokenExecutor):
            error = FusionkitError(
                "Memory ran out, or a worker was killed. Try fewer --jobs; finished work is cached."
            )
        say(f"Error: {error}", error=True)
        sys.exit(1)
