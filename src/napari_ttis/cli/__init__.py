"""The napari-ttis command. Commands import what they need late, so that --help is instant."""

import logging
import sys

import typer

from napari_ttis.cli import (
    demo,
    embed,
    evaluate,
    export,
    figure,
    pack,
    prompts,
    report,
    review,
    run,
    summary,
    train,
    view,
)
from napari_ttis.core.errors import InputError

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
    evaluate.evaluate,
):
    app.command()(command)


def main() -> None:
    # tifffile logs a damaged file's faults, which our own message then names.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        app(prog_name="napari-ttis")
    except InputError as error:
        sys.exit(f"Error: {error}")
