"""A suggested caption: what each panel shows, and how the result was made."""

from napari_ttis.analysis.comparison import (
    is_matched_by_order,
    model_titles,
    other_class,
    other_question,
)
from napari_ttis.core.model.tasks import Quantity
from napari_ttis.core.records.headline import headline
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted, listed
from napari_ttis.figures.deletion import deletion_verdict
from napari_ttis.figures.framing import extent_of
from napari_ttis.figures.lettering import printable
from napari_ttis.figures.options import DELETION, FigureOptions
from napari_ttis.figures.page import Page
from napari_ttis.figures.subjects import Subject, is_pair
from napari_ttis.wording.captions import class_order, disagreement
from napari_ttis.wording.names import Names
from napari_ttis.wording.quantities import how_to_read
from napari_ttis.wording.robustness import cautions, rests_on, seed_range
from napari_ttis.wording.tissue_types import mostly_from

THROUGH_PROFILE = "The tissue's colours are shown through the slide's ICC profile."


def caption_of(
    subjects: list[Subject],
    names: list[str],
    panels: tuple[str, ...],
    page: Page,
    options: FigureOptions,
) -> str:
    slides = listed(list(dict.fromkeys(names)))
    sentences = [f"Test-Time Instance Selection (TTIS) on {slides or 'one slide'}."]
    placed = [subject.result for subject in subjects if subject.result.can_be_overlaid]
    if options.region and placed:
        x, y, width, height = extent_of(placed[0], options.region).wanted
        sentences.append(
            f"The region of {width:,.0f} × {height:,.0f} {placed[0].unit} at x {x:,.0f}, "
            f"y {y:,.0f}; the inset shows where it lies."
        )
    allowed = Names(options.hide_names)
    abouts = [_about(subject, allowed, DELETION in panels) for subject in subjects]
    shared = [words for words in abouts[0] if all(words in about for about in abouts)]
    lettered = [f"({letter}) {words}." for letter, words in page.descriptions.items()]
    if len(subjects) == 1:
        return printable(" ".join([*sentences, *lettered, *abouts[0]]))
    if is_pair(subjects):
        first = allowed.shown(subjects[0].result)
        sentences += [*lettered, *_how_compared(first)]
        headings, everywhere = [f"{title}:" for title in model_titles(first)], "For both models:"
    else:
        shown = [words[:1].lower() + words[1:] for words in page.shared_descriptions]
        sentences.append(f"The panels show: {'; '.join(shown)}.")
        headings, everywhere = lettered, "In every row:"
    for heading, about in zip(headings, abouts, strict=True):
        sentences += [heading, *(words for words in about if words not in shared)]
    if shared:
        sentences += [everywhere, *shared]
    return printable(" ".join(sentences))


def _how_compared(result: Result) -> list[str]:
    if reason := other_question(result):
        return [f"Their evidence is not compared: {reason}."]
    sentences = ["The two models' evidence is not comparable in size."]
    if is_matched_by_order(result) and other_class(result, 0) is not None:
        sentences.append("Their classes are matched by order, and named as the first model's are.")
    return sentences


def _about(subject: Subject, names: Names, shows_deletion: bool) -> list[str]:
    result = names.shown(subject.result)
    sentences = [f"{headline(result)}.", disagreement(result), mostly_from(result)]
    sentences += [*how_to_read(result), rests_on(result), seed_range(result)]
    if shows_deletion:
        sentences.append(deletion_verdict(result))
    sentences += [*cautions(result), _patches(result), _settings(result)]
    if len(result.excluded):
        sentences.append("Excluded patches are hatched.")
    if (model := result.model) is not None:
        details = [model.name] if model.source else []
        details += [f"{name} = {value}" for name, value in model.options.items()]
        named = f" ({', '.join(details)})" if details else ""
        purpose = f"with classes {class_order(result.class_names)}"
        if isinstance(model.task, Quantity):
            purpose = f"a {model.task.kind} model"
        sentences.append(f"Model: {model.architecture}{named}, {purpose}.")
    if result.encoder:
        sentences.append(f"Encoder: {result.encoder}.")
    if result.class_source and "class" in result.views:
        sentences.append(f"The class view starts from {result.class_source}.")
    if result.can_be_overlaid and result.mpp is None:
        sentences.append("The slide's µm/px is unknown, so there is no scale bar.")
    if subject.slide is not None and subject.slide.is_colour_managed:
        sentences.append(THROUGH_PROFILE)
    sentences.append(f"Run with napari-ttis {result.version}.")
    sentences += names.notes(subject.notes)
    return list(filter(None, sentences))


def _patches(result: Result) -> str:
    size = ""
    if result.patch_size is not None:
        size = f" of {result.patch_size:,.0f} {result.unit}"
        if result.patch_microns and result.unit == "px":
            size += f" ({result.patch_microns:,.0f} µm)"
    patches = counted(int(result.sampled_from.sum()), "patch")
    kept = f"Each view kept {result.budget:,} of {patches}{size}"
    return f"{kept}, before the exclusions." if result.held else f"{kept}."


def _settings(result: Result) -> str:
    settings = result.settings
    # The temperature only weights the views.
    temperature = f"temperature {settings.temperature:g}, " if result.value is None else ""
    return (
        f"Settings: K = {result.k}, ratio {settings.ratio:g}, {temperature}seed {settings.seed}, "
        f"{counted(settings.n_init, 'k-means start')}."
    )
