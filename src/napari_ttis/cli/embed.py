from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from napari_ttis.cli import options
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress
from napari_ttis.encoding.presets import DEFAULT_ENCODER, PRESETS

if TYPE_CHECKING:
    from napari_ttis.encoding.batch import Embedded


def embed(
    slides: Annotated[
        list[Path], typer.Argument(metavar="SLIDE...", help="Slides, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where each slide's .h5 goes.")],
    encoder: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help=f"{', '.join(PRESETS)}; a timm or transformers id; or such a model's folder.",
        ),
    ] = DEFAULT_ENCODER,
    weights: options.Weights = None,
    magnification: Annotated[
        float | None, typer.Option(metavar="X", help="Of the patches.  [default: 20]")
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(metavar="PX", help="A patch's side at that magnification.  [default: 256]"),
    ] = None,
    patches_of: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="Take the patches of these embeddings: a file or folder."
        ),
    ] = None,
    mpp: options.SlideScales = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Only count the patches, and save a picture of them.")
    ] = False,
    trust_remote_code: options.RemoteCode = False,
    device: options.Device = "auto",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files that were made in another way.")
    ] = False,
    workers: options.WorkerCount = None,
    scheduler: options.Scheduler = None,
    annotations: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="Tile only inside these regions: a file, or a folder of them."
        ),
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Of those, only the regions with this label; repeat it."),
    ] = None,
) -> "Embedded":
    """Cut slides into patches, and embed them. A second run resumes.
    \f
    Parameters
    ----------
    slides : str, Path or a list of them
        Slides, or folders of them.
    out, encoder, ...
        The options of `napari-ttis embed`.

    Returns
    -------
    Embedded
        A sequence of the slides' bags, each read when it is asked for. Its `files` are their
        paths, and `failed` has the reason for each slide that has none.

    Examples
    --------
    >>> ttis.embed("a.tiff", "features", preview=True).failed
    a: ...
    {}
    """
    if patches_of and (preview or annotations or magnification is not None or size is not None):
        raise InputError(
            "--patches-of fixes the patches. Leave out --magnification, --size and --preview, and "
            "any --annotations."
        )
    if label and not annotations:
        raise InputError("--label chooses among annotations. Give --annotations.")

    from napari_ttis.case.scales import scales_for
    from napari_ttis.cohort.workers import Workers
    from napari_ttis.encoding.batch import (
        Embedded,
        EmbeddingBatch,
        embed_one,
        embeddings_by_slide,
    )
    from napari_ttis.encoding.choice import Choice
    from napari_ttis.encoding.embedding import Embedder
    from napari_ttis.encoding.listing import list_slides, skipped_in_words
    from napari_ttis.encoding.regions import AnnotationFiles
    from napari_ttis.encoding.tiling import Tiling
    from napari_ttis.io.ids import id_of

    out = out.expanduser().absolute()
    files, skipped = list_slides(slides)
    skipped = [path for path in skipped if path.absolute() != out]
    scales = scales_for(mpp, {id_of(file): file for file in files})
    for note in (*skipped_in_words(skipped), *scales.notes):
        typer.echo(note)
    choice = Choice.of(encoder, weights, trust_remote_code)
    batch = EmbeddingBatch(
        out=out,
        embedder=Embedder(choice, device, workers=workers or 1, keeps_readers=True),
        tiling=Tiling(
            magnification=Tiling.magnification if magnification is None else magnification,
            size=Tiling.size if size is None else size,
        ),
        scales=scales,
        like=embeddings_by_slide(patches_of, files) if patches_of else None,
        annotations=AnnotationFiles(annotations, files, label or ()) if annotations else None,
        overwrite=overwrite,
        only_preview=preview,
    )
    failed = {}
    with (
        options.resumable(),
        closing(batch.embedder),
        Workers(workers, scheduler, device) as pool,
        _progress_bar() as progress,
    ):
        work = partial(embed_one, progress=progress) if pool.is_serial else embed_one
        for file, outcome in pool.map(work, files, batch):
            progress("", 1)
            if not isinstance(outcome, InputError):
                typer.echo(f"{id_of(file)}: {outcome}")
            elif batch.embedder.has_failed:
                raise outcome  # and so would every other slide
            else:
                failed[id_of(file)] = str(outcome)
                typer.echo(f"Error: {id_of(file)}: {outcome}", err=True)
    done = [] if preview else [file for file in files if id_of(file) not in failed]
    return Embedded({batch.file_of(slide): slide for slide in done}, scales, failed)


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    """An empty stage hides it. A log file gets a line for each tenth instead."""
    from rich import progress
    from rich.console import Console

    console, logged = Console(stderr=True), [-1]
    columns = progress.BarColumn(), progress.TextColumn("{task.description}", markup=False)
    bar = progress.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    )
    task = bar.add_task("", total=1)

    def show(stage: str, done: float) -> None:
        tenth = int(10 * done) if stage else -1
        if console.is_terminal:
            bar.update(task, description=stage, completed=done)
            (bar.start if stage else bar.stop)()
        elif tenth > logged[0]:
            typer.echo(stage, err=True)
        logged[0] = tenth

    try:
        yield show
    finally:
        show("", 1)
