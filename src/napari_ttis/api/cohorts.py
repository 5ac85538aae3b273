"""The public calls on a folder of results."""

import os
from pathlib import Path
from typing import Any

from napari_ttis.api.arguments import as_model, is_path, refusal
from napari_ttis.cohort.tissue_types.plan import TypeOptions
from napari_ttis.cohort.tissue_types.updating import update_types
from napari_ttis.core.progress import Progress
from napari_ttis.review.tissue_types import TissueTypes

PathLike = str | os.PathLike[str]


def tissue_types(
    folder: PathLike,
    count: int | None = None,
    *,
    seed: int | None = None,
    apply: PathLike | None = None,
    embeddings: PathLike | None = None,
    model: Any = None,
    device: str = "auto",
    allow_mismatch: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> TissueTypes:
    """Find the tissue types that a cohort's slides share, and how much each counts.

    They are saved with the results, beside types.csv and types-by-slide.csv. Types that are up to
    date are only read, and types that have names are kept.

    Parameters
    ----------
    folder : path
        A folder of results, or a study.
    count, seed : int, optional
        How many types to find, and the seed. By default they are as before, or else 12 and 0.
    apply : path, optional
        A cohort of the same encoder, whose saved types and names are to be used.
    embeddings : path, optional
        The folder of the embeddings, if they are no longer where they were at the run.
    model : torch module or path, optional
        The results' model, if it has moved or is your own. It measures the removals.
    overwrite : bool
        Replace tables that were edited, and named types by those of another count, seed or cohort.
    device, allow_mismatch, progress
        As for `run`.

    Returns
    -------
    TissueTypes
        Its `table` has a row for each type, and `by_slide` one for each slide and type.

    Raises
    ------
    InputError
        If no result has evidence and embeddings, or the embeddings are of several encoders.

    Examples
    --------
    >>> ttis.save_result(ttis.run("a.h5", "model.safetensors"), "results/a.ttis")
    >>> found = ttis.tissue_types("results", count=4).rename(1, "stroma")
    >>> found.table["name"].tolist()
    ['stroma', '', '', '']
    """
    for name, given in {
        "folder": folder,
        "apply": apply or "",
        "embeddings": embeddings or "",
    }.items():
        if not is_path(given):
            raise refusal(f"argument '{name}'", given, "a path")
    options = TypeOptions(
        count=count,
        seed=seed,
        apply=None if apply is None else Path(apply),
        embeddings=[] if embeddings is None else [Path(embeddings)],
        model=as_model(model),
        device=device,
        allow_mismatch=allow_mismatch,
        overwrite=overwrite,
    )
    return update_types(Path(folder), options, progress)
