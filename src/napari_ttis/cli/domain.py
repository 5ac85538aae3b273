from pathlib import Path
from typing import Annotated

import typer

from napari_ttis.core.errors import InputError


def domain(
    embeddings: Annotated[
        list[Path],
        typer.Argument(metavar="EMBEDDINGS...", help="Those that the model was trained on."),
    ],
    model: Annotated[Path, typer.Option(metavar="FILE", help="Its checkpoint.")],
) -> None:
    """Summarise a model's training embeddings, so that an unfamiliar slide gets a warning."""
    from napari_ttis.case.bag_files import embedding_files
    from napari_ttis.core.arrays import Floats
    from napari_ttis.core.domain import LEAST_PATIENTS, domain_of
    from napari_ttis.io.checkpoints import load_model
    from napari_ttis.io.domains import save_domain
    from napari_ttis.io.embeddings import read_embeddings
    from napari_ttis.io.ids import patient_in

    info, slides = load_model(model).info, list(embedding_files(embeddings).items())

    def features_of(index: int) -> Floats:
        bag = read_embeddings(slides[index][1])
        info.check_width(bag.features.shape[1], bag.name)
        return bag.features

    found = domain_of([patient_in(name) or name for name, _ in slides], features_of)
    if found is None:
        raise InputError(f"Give the slides of at least {LEAST_PATIENTS} patients.")
    assert info.source is not None
    typer.echo(f"Wrote {save_domain(found, info.source)}. Keep it beside the checkpoint.")
