from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import napari_ttis as ttis
from napari_ttis.cli import options
from napari_ttis.core.errors import InputError
from napari_ttis.io import suffixes

if TYPE_CHECKING:
    from napari_ttis.core.result import Result
    from napari_ttis.io.slides.base import Slide

_IN_FULL = 20


def report(
    results: Annotated[
        list[Path], typer.Argument(metavar="RESULT...", help="Saved results, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .html file to write.")],
    slides: options.SlideFolder = None,
    slide: options.RenamedSlides = None,
    no_slides: Annotated[
        bool, typer.Option("--no-slides", help="Open no slide: use the results' thumbnails.")
    ] = False,
    hide_names: Annotated[
        bool, typer.Option("--hide-names", help="Call the slides Slide 1, Slide 2 and so on.")
    ] = False,
    review: Annotated[
        Path | None,
        typer.Option(metavar="WORKLIST", help="Put the summary of this worklist's reviews first."),
    ] = None,
    overview: Annotated[
        bool,
        typer.Option(
            "--overview",
            help=f"Of a worklist or study: all slides at a glance, and {_IN_FULL} in full.",
        ),
    ] = False,
) -> None:
    """Write one HTML file that shows results to someone without Python."""
    from napari_ttis.case.loading import with_its_slide
    from napari_ttis.figures.report import check_count, report_path, write_report

    if no_slides and (slides or slide):
        flag = "--slides" if slides else "--slide"
        raise InputError(f"{flag} and --no-slides contradict each other. Give one of them.")
    target = report_path(out)
    if overview and (len(results) > 1 or slide):
        raise InputError(
            "--overview takes one worklist or study, and --slides in place of --slide."
        )
    cohort: dict[str, Any] = {}
    if overview:
        files, cohort = _overview(results[0], slides, has_pictures=not no_slides)
    else:
        files = list(dict.fromkeys(file for given in results for file in _result_files(given)))
    check_count(len(files))
    slide_files = options.one_each(slide, "--slide", len(files))
    index = options.slide_index(slides)

    def cases() -> Iterator[tuple["Result", "Slide | None"]]:
        for file, path in zip(files, slide_files, strict=True):
            result = ttis.load_result(file)
            if target.exists() and target.samefile(file):
                raise InputError(f"{out} is one of the results. Write the report elsewhere.")
            if no_slides or not result.can_be_overlaid or not (result.slide or slides or path):
                yield result, None
            else:
                yield with_its_slide(result, slides=index, path=path)

    # A missing slide should stop the command now, not after minutes of drawing.
    unknown = [
        result.slide_id for result, _ in cases() if result.coords is not None and not result.slide
    ]
    write_report(
        cases(),
        target,
        hide_names=hide_names,
        **cohort,
        **(_summary(review) if review else {}),
    )
    typer.echo(f"Wrote {out}")
    if unknown and not no_slides:
        typer.echo(
            f"Warning: No tissue is shown for {', '.join(unknown)}. Give the slides' folder "
            "(--slides DIR).",
            err=True,
        )


def _overview(
    path: Path, slides: Path | None, *, has_pictures: bool
) -> tuple[list[Path], dict[str, Any]]:
    """The results to show in full, and keyword arguments for `write_report`."""
    from napari_ttis.figures.report.cohort import most_telling, overview_values
    from napari_ttis.review.overview import Overview
    from napari_ttis.review.worklist import open_worklist

    whole = Overview(open_worklist(path))
    items = (whole.items[number] for number in most_telling(whole))
    shown = [item for item in items if item.result_path and item.digest][:_IN_FULL]
    return [item.result_path for item in shown if item.result_path], {
        "cohort": partial(overview_values, whole, slides=slides, has_pictures=has_pictures),
        "labels": [item.label for item in shown],
    }


def _summary(path: Path) -> dict[str, Any]:
    """Keyword arguments for `write_report`."""
    from napari_ttis.review.summary import require_reviews, summarise
    from napari_ttis.review.worklist import open_worklist

    worklist = open_worklist(path)
    summary = summarise(worklist)
    require_reviews(summary, worklist)
    return {"review_tables": summary.tables, "review_notes": summary.notes}


def _result_files(given: Path) -> list[Path]:
    path = given.expanduser().absolute()
    if not path.is_dir():
        return [path]
    found = sorted(
        file
        for file in path.iterdir()
        if file.suffix.lower() in suffixes.RESULTS and not file.name.startswith(".")
    )
    if not found:
        raise InputError(f"{path} holds no .ttis result. Choose the --out folder of a run.")
    return found
