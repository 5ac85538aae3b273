from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_ttis.cli import options
from napari_ttis.cli.summary import OnePerson, Reviews, SeveralPeople
from napari_ttis.core.errors import InputError

if TYPE_CHECKING:
    from napari_ttis.core.records.result import Result
    from napari_ttis.io.slides.base import Slide
    from napari_ttis.review.worklist import Item, Worklist
    from napari_ttis.wording.names import Names

_IN_FULL = 20


def report(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The .html file to write.")],
    results: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[RESULT]...",
            help="Saved results, or folders of them. With --review, by default that worklist's.",
        ),
    ] = None,
    slides: options.SlideFolder = None,
    slide: options.RenamedSlides = None,
    no_slides: Annotated[
        bool, typer.Option("--no-slides", help="Open no slide: use the results' thumbnails.")
    ] = False,
    hide_names: Annotated[
        bool,
        typer.Option(
            "--hide-names",
            help="Number the slides, models and reviewers, and leave out all typed text.",
        ),
    ] = False,
    review: Annotated[
        Path | None,
        typer.Option(metavar="WORKLIST", help="Put the summary of this worklist's reviews first."),
    ] = None,
    reviews: Reviews = None,
    one_person: OnePerson = None,
    several_people: SeveralPeople = None,
    overview: Annotated[
        bool,
        typer.Option(
            "--overview",
            help=f"Of a worklist or study: all slides at a glance, and {_IN_FULL} in full.",
        ),
    ] = False,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Add this column of your table to the overview; may be repeated."
        ),
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write one HTML file that shows results to someone without Python."""
    from napari_ttis.case.loading import MissingSlideError, with_its_slide
    from napari_ttis.figures.report import MAX_SLIDES, check_count, report_path, write_report
    from napari_ttis.io.overwriting import replacing
    from napari_ttis.io.results import load_result
    from napari_ttis.review.worklist import open_worklist

    if no_slides and (slides or slide):
        flag = "--slides" if slides else "--slide"
        raise InputError(f"{flag} and --no-slides contradict each other. Give one of them.")
    if column and hide_names:
        raise InputError("--column prints typed text, which --hide-names hides. Give one of them.")
    if column and not overview:
        raise InputError("--column adds a column to the overview. Add --overview.")
    if reviews and not review:
        raise InputError("--reviews adds to the reviews of a worklist. Name it: --review WORKLIST.")
    if (one_person or several_people) and not review:
        raise InputError("--one-person and --several-people are about reviews. Add --review.")
    if not (results or review):
        raise InputError("There is nothing to report. Give results, or --review WORKLIST.")
    target = report_path(out)
    if overview and (len(results or ()) > 1 or slide):
        raise InputError(
            "--overview takes one worklist or study, and --slides in place of --slide."
        )

    reviewed = open_worklist(review) if review else None
    front: dict[str, Any] = {}
    if reviewed:
        front = _summary(reviewed, reviews or [], one_person or [], several_people or [])
    # The worklist whose slides are shown, unless the results were given one by one.
    listed = None if results else reviewed
    if results and overview:
        listed = open_worklist(results[0])
    items: list[Item] = []
    if listed is None:
        files = list(dict.fromkeys(f for given in results or () for f in _result_files(given)))
    else:
        items = [item for item in listed.items if item.digest]
        if overview or len(items) > MAX_SLIDES:
            items, front["cohort"] = _overview(listed, column or [])
        files = [item.result_path for item in items if item.result_path]
    check_count(len(files))
    slide_files = options.one_each(slide, "--slide", len(files))
    index = options.slide_index(slides)
    # Results that are given one by one go without the cohort's types, which show other slides.
    if listed is not None:
        front["types"] = _types(listed, slides, not no_slides)
    elif results and len(results) == 1:
        front["types"] = _types(results[0].expanduser(), slides, not no_slides)

    def with_slide(number: int, result: "Result") -> tuple["Result", "Slide | None"]:
        if no_slides or not result.can_be_overlaid:
            return result, None
        path = slide_files[number]
        if listed and not path:
            with suppress(MissingSlideError):
                return listed.slide_of(items[number], result, slides)
        if not (result.slide or slides or path):
            return result, None
        return with_its_slide(result, slides=index, path=path)

    def cases() -> Iterator[tuple["Result", "Slide | None"]]:
        for number, file in enumerate(files):
            yield with_slide(number, load_result(file))

    # A missing slide should stop the command now, not after minutes of drawing.
    unknown = [
        result.slide_id for result, _ in cases() if result.coords is not None and not result.slide
    ]
    with replacing(target, by="report", inputs=files, overwrite=overwrite):
        write_report(
            cases(),
            target,
            hide_names=hide_names,
            labels=[item.label for item in items],
            class_names=_class_names(reviewed) + _class_names(listed),
            **front,
        )
    typer.echo(f"Wrote {out}")
    if listed and (lost := [item.slide_id for item in listed.items if item.problem]):
        typer.echo(f"Warning: No result can be shown for {', '.join(lost)}.", err=True)
    if unknown and not no_slides:
        typer.echo(
            f"Warning: No tissue is shown for {', '.join(unknown)}. Give the slides' folder "
            "(--slides DIR).",
            err=True,
        )


def _overview(
    worklist: "Worklist", columns: list[str]
) -> tuple[list["Item"], Callable[["Names"], dict[str, Any]]]:
    """Choose the slides to show in full, and give the `cohort` of `write_report`."""
    from napari_ttis.figures.report.cohort import mistakes_first, overview_values
    from napari_ttis.review.overview import Overview

    whole = Overview(worklist)
    given = list(dict.fromkeys(map(whole.given_title, columns)))
    items = (whole.items[number] for number in mistakes_first(whole))
    shown = [item for item in items if item.digest][:_IN_FULL]
    return shown, partial(overview_values, whole, given=given)


def _types(
    cohort: "Worklist | Path", slides: Path | None, has_pictures: bool
) -> Callable[["Names"], dict[str, Any]] | None:
    """Give the `types` of `write_report`, if this worklist or folder has any."""
    from napari_ttis.figures.report.tissue_types import type_values
    from napari_ttis.io.tissue_types import TYPES_FILE
    from napari_ttis.review.tissue_types import open_tissue_types
    from napari_ttis.review.worklist import open_worklist

    if isinstance(cohort, Path) and not (cohort / TYPES_FILE).is_file():
        return None
    try:
        types = open_tissue_types(open_worklist(cohort) if isinstance(cohort, Path) else cohort)
    except InputError as error:  # the results are sound without them
        typer.echo(f"Warning: The tissue types are left out. {error}", err=True)
        return None
    if types is None:
        return None
    return partial(type_values, types, slides=slides, has_pictures=has_pictures)


def _summary(
    worklist: "Worklist", reviews: list[Path], one_person: list[str], several_people: list[str]
) -> dict[str, Any]:
    """Sum up the reviews, as keyword arguments for `write_report`."""
    from napari_ttis.review.assistance_table import ASSISTANCE
    from napari_ttis.review.summary import require_reviews, summarise

    summary = summarise(worklist, reviews, one_person=one_person, several_people=several_people)
    require_reviews(summary, worklist)
    # That table is too wide for a page, so the report lays out its numbers anew.
    tables = {title: table for title, table in summary.tables.items() if title != ASSISTANCE}
    return {
        "assistance": summary.assistance,
        "review_tables": tables,
        "review_notes": summary.notes,
    }


def _class_names(worklist: "Worklist | None") -> list[str]:
    items = worklist.items if worklist else ()
    return [name for item in items if item.digest for name in item.digest.class_names]


def _result_files(given: Path) -> list[Path]:
    from napari_ttis.review.worklist import results_in

    path = given.expanduser().absolute()
    if not path.is_dir():
        return [path]
    found = results_in(path)
    if not found:
        raise InputError(f"{path} holds no .ttis result. Choose the --out folder of a run.")
    return found
