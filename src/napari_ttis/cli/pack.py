from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from napari_ttis.cli import options
from napari_ttis.cli.review import WorklistPath
from napari_ttis.core.errors import InputError

Criterion = Literal["baseline-differs", "views-differ", "low-confidence", "label-differs"]

_BLINDED = (
    "The slides have no label image or header. Text within the scanned area stays, such as writing "
    "on the glass: look at them before you send them."
)
_PLAIN = "The slides are whole, with any label image and header. --blind leaves those out."


def pack(
    worklist: WorklistPath,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    slides: options.SlideFolder = None,
    only: Annotated[Criterion | None, typer.Option(help="Pack only such slides.")] = None,
    blind: Annotated[
        bool, typer.Option("--blind", help="Code the ids, and leave out labels and headers.")
    ] = False,
) -> None:
    """Copy results and their slides into one folder, for review on another computer."""
    from napari_ttis.io.files import existing_folder
    from napari_ttis.io.slides.bare_tiff import Encoding
    from napari_ttis.review import pack as packing
    from napari_ttis.review.ordering import meets
    from napari_ttis.review.record import Record
    from napari_ttis.review.worklist import open_worklist

    if slides is not None:
        existing_folder(slides, "slides")
    opened = open_worklist(worklist)
    if only is not None:
        # A broken result stays, so that it is reported.
        items = tuple(i for i in opened.items if i.problem or meets(only, i, Record()))
        if not items:
            raise InputError(f"No slide of {worklist} meets --only {only}. Leave it out.")
        opened = replace(opened, items=items)

    def on_packed(slide_id: str, encoding: Encoding) -> None:
        typer.echo(slide_id if encoding is Encoding.COPIED else f"{slide_id}: {encoding.value}")

    packed = packing.pack(opened, out, slides=slides, blind=blind, on_packed=on_packed)
    for slide_id, reason in packed.left_out.items():
        typer.echo(f"Error: {slide_id} is left out: {reason}", err=True)
    typer.echo(f"Packed {len(packed.encodings)} of {len(opened.items)} into {out}")
    if packed.key is not None:
        typer.echo(f"The key to its codes is {packed.key}. Keep it there, and do not send it.")
    typer.echo(_BLINDED if blind else _PLAIN)
    if packed.left_out:
        raise typer.Exit(1)
