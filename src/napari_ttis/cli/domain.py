from pathlib import Path
from typing import Annotated

import typer

from napari_ttis.cli import options
from napari_ttis.core.errors import InputError


def domain(
    embeddings: Annotated[
        list[Path],
        typer.Argument(metavar="EMBEDDINGS...", help="Those that the model was trained on."),
    ],
    model: Annotated[Path, typer.Option(metavar="FILE", help="Its checkpoint.")],
    option: options.ModelOptions = None,
    overwrite: options.Overwrite = False,
    allow_mismatch: options.AllowMismatch = False,
) -> None:
    """Summarise a model's training embeddings, so that an unfamiliar slide gets a warning."""
    from napari_ttis.case.bag_files import embedding_files, first_bag
    from napari_ttis.cohort.features import Features
    from napari_ttis.cohort.kept_bags import HostBags
    from napari_ttis.cohort.targets import LabelledSlide
    from napari_ttis.core.model.domain import LEAST_PATIENTS
    from napari_ttis.core.model.mismatch import model_mismatches, refuse_mismatches
    from napari_ttis.io.domains import domain_file_of, save_domain
    from napari_ttis.io.ids import patient_in
    from napari_ttis.io.model_code import open_model
    from napari_ttis.io.overwriting import OverwriteError, replacing

    choices = options.model_choices(model, None, option)
    info = open_model(model, example=lambda: first_bag(embeddings), **choices).info
    slides = [
        LabelledSlide(name, patient_in(name) or name, 0, file)
        for name, file in embedding_files(embeddings).items()
    ]
    bags = HostBags()
    features = Features(slides, read=bags.read, allow_mismatch=allow_mismatch)
    info.check_width(features.width, slides[0].file.name)
    mismatches = model_mismatches(info, features.encoder, features.patch_microns)
    refuse_mismatches(mismatches, allow_mismatch)
    found = bags.domain_of(slides)
    if found is None:
        raise InputError(f"Give the slides of at least {LEAST_PATIENTS} patients.")
    if info.domain_digest not in (None, found.digest) and not overwrite:
        raise OverwriteError(f"{model} has a training domain already, from other slides.")
    assert info.source is not None
    # A file with this very domain may be written again, whoever wrote it.
    may_replace = overwrite or info.domain_digest == found.digest
    with replacing(file := domain_file_of(info.source), by="domain", overwrite=may_replace):
        save_domain(found, info.source)
    typer.echo(f"Wrote {file}. Keep it beside the checkpoint.")
