"""The HTML report: one file that needs nothing but a browser."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from napari_ttis import __version__
from napari_ttis.case.loading import with_its_slide
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.headline import headline
from napari_ttis.core.records.provenance import same_content
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import decimal, percent
from napari_ttis.figures.caption import THROUGH_PROFILE
from napari_ttis.figures.distribution import distribution_of
from napari_ttis.figures.report import facts, overview, pictures, review
from napari_ttis.figures.report.assistance import assistance_values
from napari_ttis.io.files import PathLike, as_path, written_atomically
from napari_ttis.io.slides.base import Slide
from napari_ttis.palettes import VIEW_COLOURS, as_hex
from napari_ttis.review.assistance import Assistance
from napari_ttis.wording.names import Names
from napari_ttis.wording.patients import patient_headline
from napari_ttis.wording.quantities import how_to_read
from napari_ttis.wording.robustness import cautions, rests_on, seed_range
from napari_ttis.wording.tissue_types import mostly_from

MAX_SLIDES = 200
SUFFIXES = (".html", ".htm")

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "css": as_hex,
    "share": lambda share: f"{100 * share:.4f}%",
    "strip": pictures.strip_uri,
    "percent": lambda share: percent(share, decimals=1),
    "exact_percent": lambda share: percent(share, is_exact=True),
    "decimal": decimal,
    "thousands": "{:,}".format,
}
_templates.globals |= {"view_colours": VIEW_COLOURS}


def write_report(
    cases: Iterable[tuple[Result, Slide | None]],
    path: PathLike,
    *,
    hide_names: bool = False,
    assistance: Assistance | None = None,
    review_tables: Mapping[str, review.Sheet] | None = None,
    review_notes: Sequence[str] = (),
    cohort: Callable[[Names], dict[str, Any]] | None = None,
    types: Callable[[Names], dict[str, Any]] | None = None,
    labels: Sequence[str | None] = (),
    class_names: Iterable[str] = (),
) -> None:
    """Write one or many slides into one file, which appears only once it is whole.

    Parameters
    ----------
    cases
        Taken one at a time. A result without its slide is shown on its thumbnail, if it has one.
    hide_names
        Number the slides, models and reviewers, and leave out all that a person typed.
    assistance
        Whether the model helped the reviewers, which leads their summary.
    review_tables, review_notes
        A review summary's tables by title, and its caveats. They come before the slides.
    cohort, types
        These give a worklist's `overview_values` and `type_values`, which come before the slides.
    labels
        The worklist's, in the order of `cases`.
    class_names
        Those of the worklist's results, some of which `cases` may lack.
    """
    file = report_path(path)
    names, entries = Names(hide_names), list[facts.SlideLine]()
    names.allow_classes(class_names)
    # The list of slides comes first but is known last, so their sections wait on disk.
    with written_atomically(file) as scratch, tempfile.TemporaryFile(dir=file.parent) as sections:
        for number, (result, slide) in enumerate(cases, 1):
            check_count(number)
            label = labels[number - 1] if labels else None
            entries.append(facts.entry(result, number, label, names))
            sections.write(_section(result, slide, entries[-1], names))
        if not entries:
            raise InputError(f"There is no result to put in {file}. Give at least one.")
        sheets = review_tables or {}
        head = _render(
            "head.html",
            entries=entries,
            assistance=assistance and assistance_values(assistance, names),
            tables={title: review.columns_of(sheet, names) for title, sheet in sheets.items()},
            review_notes=names.notes(review_notes),
            cohort=cohort and cohort(names),
            types=types and types(names),
        )
        with scratch.open("wb") as page:
            page.write(head)
            sections.seek(0)
            shutil.copyfileobj(sections, page)
            page.write(_render("foot.html", entries=entries))


def report_path(path: PathLike) -> Path:
    file = as_path(path)
    if file.suffix.lower() not in SUFFIXES:
        raise InputError(f"{file} is not a name for a web page. End it in .html.")
    return file


def check_count(slides: int) -> None:
    if slides > MAX_SLIDES:
        raise InputError(
            f"A report holds at most {MAX_SLIDES} slides, so that a browser can still open it. "
            "Split the results among several reports, or add --overview."
        )


def _section(result: Result, slide: Slide | None, entry: facts.SlideLine, names: Names) -> bytes:
    if slide and not (result.slide and same_content(result.slide.source, slide.info.source)):
        result, slide = with_its_slide(result, path=slide.path)
    if not result.can_be_overlaid:
        slide = None
    warnings = names.notes(result.warnings)
    result = names.shown(result)
    spots = pictures.hotspot_groups(result, slide)
    remarks = [note for note in result.notes if note not in warnings]
    if slide is not None and slide.is_colour_managed:
        remarks.append(THROUGH_PROFILE)
    return _render(
        "slide.html",
        entry=entry,
        result=result,
        has_slide=slide is not None,
        headline=headline(result),
        mostly_from=mostly_from(result),
        patient=result.patient and patient_headline(result),
        robustness=list(filter(None, [rests_on(result), seed_range(result)])),
        warnings=[*cautions(result), *warnings],
        remarks=remarks,
        predictors=facts.predictors(result),
        distribution=distribution_of(result),
        how_to_read=how_to_read(result),
        provenance=facts.provenance(result, names),
        overview=overview.overview(result, slide, spots) if result.can_be_overlaid else None,
        hotspots=spots,
        galleries=pictures.galleries(result, slide) if slide else [],
    )


def _render(template: str, **values: Any) -> bytes:
    text = _templates.get_template(template).render(version=__version__, **values)
    return text.encode(errors="replace")  # a file name need not be valid Unicode
