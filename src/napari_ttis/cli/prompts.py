from pathlib import Path
from typing import Annotated

import typer

from napari_ttis.cli import options
from napari_ttis.core.errors import InputError
from napari_ttis.core.suffixes import CLASS_VECTORS
from napari_ttis.encoding.presets import DEFAULT_TEXT_ENCODER
from napari_ttis.encoding.tasks import TASKS


def prompts(
    source: Annotated[
        str,
        typer.Argument(
            metavar="TASK | FILE",
            help=f"{', '.join(TASKS)}; or a text file of 'Class: description' lines.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .vectors file to write.")],
    encoder: Annotated[
        str,
        typer.Option(metavar="NAME", help="plip, musk, conch, or a CLIP- or SigLIP-style model."),
    ] = DEFAULT_TEXT_ENCODER,
    weights: options.Weights = None,
    trust_remote_code: options.RemoteCode = False,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Encode descriptions of each class as class vectors, for --class-vectors."""
    if out.suffix.lower() not in CLASS_VECTORS:
        raise InputError(f"--out is {out}. Give a name that ends in .vectors.")

    from napari_ttis.encoding.choice import Choice
    from napari_ttis.encoding.embedding import Embedder
    from napari_ttis.encoding.prompts import as_text, prompts_in, text_vectors
    from napari_ttis.io.class_vectors import save_class_vectors
    from napari_ttis.io.files import check_writable
    from napari_ttis.io.overwriting import replacing

    embedder = Embedder(Choice.of(encoder, weights, trust_remote_code), device)
    descriptions = prompts_in(source)
    with replacing(out, by="prompts", inputs=[Path(source)], overwrite=overwrite):
        check_writable(out.parent)
        vectors = text_vectors(descriptions, embedder)
        save_class_vectors(vectors, out)
    typer.echo(as_text(vectors), nl=False)
    typer.echo(f"Wrote {out}", err=True)
