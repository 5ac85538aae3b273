"""The napari-ttis command. Commands import what they need late, so that --help is instant."""

import logging
import pkgutil
import sys

import typer

from napari_ttis.core.errors import InputError

app = typer.Typer(
    help="Test-Time Instance Selection for whole-slide images. For research, not diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
_ORDER = (
    "demo",
    "view",
    "run",
    "review",
    "summary",
    "pack",
    "figure",
    "report",
    "export",
    "embed",
    "prompts",
    "train",
    "evaluate",
)
for name in sorted(
    {module.name for module in pkgutil.iter_modules(__path__)} & set(_ORDER), key=_ORDER.index
):
    app.command()(pkgutil.resolve_name(f"{__name__}.{name}:{name}"))


def main() -> None:
    # tifffile logs a damaged file's faults, which our own message then names.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        app(prog_name="napari-ttis")
    except InputError as error:
        sys.exit(f"Error: {error}")
