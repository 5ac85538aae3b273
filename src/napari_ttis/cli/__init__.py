"""The napari-ttis command. Commands import what they need late, so that --help is instant."""

import atexit
import gc
import io
import logging
import sys
from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any

import typer

from napari_ttis.cli import (
    check,
    demo,
    domain,
    embed,
    evaluate,
    export,
    figure,
    options,
    pack,
    prompts,
    report,
    review,
    run,
    summary,
    train,
    types,
    view,
)
from napari_ttis.cli.command import Command
from napari_ttis.core.errors import InputError, lacking_for_reviewers


class _FigureCommand(Command, figure.FigureCommand):
    """Check the line as for every command."""


def _exiting(command: Callable[..., Any]) -> Callable[..., None]:
    """Turn what a command gives back to Python into what the shell gets."""

    @wraps(command)
    def from_the_shell(**given: Any) -> None:
        outcome = command(**given)
        if command is evaluate.evaluate:
            typer.echo(outcome)
        if getattr(outcome, "failed", None):
            raise typer.Exit(1)

    # typer would resolve the outcome's type, which is imported late.
    from_the_shell.__annotations__ = command.__annotations__ | {"return": None}
    vars(from_the_shell)["__signature__"] = signature(command).replace(return_annotation=None)
    return from_the_shell


app = typer.Typer(
    help="Test-Time Instance Selection for whole-slide images. For research, not diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    view.view,
    run.run,
    review.review,
    summary.summary,
    pack.pack,
    figure.figure,
    report.report,
    export.export,
    embed.embed,
    prompts.prompts,
    train.train,
    domain.domain,
    evaluate.evaluate,
    types.types,
    check.check,
):
    app.command(cls=_FigureCommand if command is figure.figure else Command)(_exiting(command))


def main() -> None:
    # On its way out, Python would spend a second on searching torch's modules for garbage.
    atexit.register(gc.freeze)
    # tifffile logs a damaged file's faults, which our own message then names.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    for stream in (sys.stdout, sys.stderr):
        # Redirected on Windows, they would use a code page that lacks κ, − or a slide's name.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    try:
        app(prog_name="napari-ttis")
    except InputError as error:
        sys.exit(f"Error: {options.in_words(error)}")
    except ModuleNotFoundError as error:
        if (lacking := lacking_for_reviewers(error)) is None:
            raise
        sys.exit(f"Error: {lacking}")
    except OSError as error:
        sys.exit(
            f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}"
        )
