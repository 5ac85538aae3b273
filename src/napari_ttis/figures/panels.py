"""The panels by name, and which of them a result can fill."""

import re
from typing import NamedTuple

from napari_ttis.analysis.selections import example_subcluster
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.settings import VIEWS
from napari_ttis.figures.options import (
    BARS,
    CHARTS,
    COMPARED,
    DELETION,
    HOTSPOTS,
    PATCHES,
    SAMPLING,
    VIEW_PANELS,
    FigureOptions,
    layer_names,
)
from napari_ttis.figures.subjects import Subject, is_pair
from napari_ttis.overlay.maps import MAP_KINDS, NEEDS_MODEL, Map, MapKind, Need, maps_of
from napari_ttis.wording.predictions import owner_in_words, summarise

_SLIDE_OVERVIEW = ("slide", "evidence", "clusters", "subclusters", "attention", *VIEW_PANELS)
_BELOW_HOTSPOTS = ("clusters", "subclusters", "agreement", "attention")
_USUAL_SCORES = 4
_NARROW = 110
"""In mm. Under it, the whole overview would be taller than a page."""
_NEEDS_POSITIONS = (
    Need(
        lambda result: result.coords is not None,
        "its patches have no positions",
        "Run it on embeddings that have coordinates",
    ),
    Need(
        lambda result: result.patch_size is not None,
        "its patch size is unknown",
        "Run it again with --patch-size",
    ),
)
_NEEDS_DELETION = Need(
    lambda result: result.deletion is not None,
    "it has no deletion curve, which the dock's Trust page or 'run --deletion-curve' adds",
    "In Python, run it with deletion_curve=True",
)


class Layers(NamedTuple):
    """What a panel draws over the slide."""

    map: str | None = None
    """Its name in the registry of maps."""
    views: tuple[str, ...] = ()
    annotations: bool = False


class UnavailableError(InputError):
    """This result cannot fill a panel, though another might."""

    def __init__(self, panel: str, result: Result, reason: str, remedy: str) -> None:
        super().__init__(f"There is no '{panel}' panel for {result.slide_id}: {reason}. {remedy}.")
        self.reason = reason


def chosen_panels(subjects: list[Subject], options: FigureOptions) -> tuple[str, ...]:
    """The panels asked for, which some result must be able to fill, or else the layout's own."""
    for panel in (*options.panels, PATCHES) if options.sheet else options.panels:
        refusals = [why_not(panel, subject) for subject in subjects]
        if refusals[0] and all(refusals):
            raise refusals[0]
    if not (panels := options.panels or usual_panels(subjects, options)) and not options.sheet:
        refusal = why_not(_usual(subjects, options)[0], subjects[0])
        raise InputError(f"There is nothing to draw. {refusal}")
    return tuple(dict.fromkeys(panels))


def usual_panels(subjects: list[Subject], options: FigureOptions) -> tuple[str, ...]:
    usual = _usual(subjects, options)
    if not (options.region or options.sheet):
        scores = dict.fromkeys(f"score:{name}" for s in subjects for name in s.result.scores)
        usual = (*usual, *list(scores)[:_USUAL_SCORES])
    if not any(subject.result.has_classes for subject in subjects):  # the views count equally
        usual = tuple(panel for panel in usual if panel != "weights")
    return tuple(panel for panel in usual if not all(why_not(panel, s) for s in subjects))


def panel_titles(result: Result) -> dict[str, str]:
    """The panels for a menu, including those that this result would need a model or view for."""
    maps = {}
    for kind in MAP_KINDS.values():
        own = kind.maps(result)
        if kind.whose and kind.name != "evidence":  # one line each, or they would fill the menu
            maps[kind.name] = f"Evidence in {owner_in_words(kind.whose(result))}"
            continue
        if not own and NEEDS_MODEL in kind.needs:
            maps[kind.name] = Map(result, kind, class_name="a class").title
        maps |= {each.name: each.title for each in own}
    leading = "the predicted class" if result.value is None else " or ".join(result.class_names)
    if MAP_KINDS["comparison"].maps(result):
        maps["comparison"] = f"Two models' evidence for {leading}"
        maps[COMPARED] = "Patches by the two models' evidence"
    return {
        HOTSPOTS: "Hotspots, enlarged",
        **dict.fromkeys(_SLIDE_OVERVIEW, ""),  # so that these come first
        "slide": "Slide",
        "evidence": f"Evidence for {leading}",
        **{panel: f"{view.capitalize()} view" for panel, view in VIEW_PANELS.items()},
        "views": "All views together",
        **maps,
        "annotations": "Annotations",
        PATCHES: "Patches of each view",
        SAMPLING: "Sampling in one sub-cluster",
        **{panel: panel.capitalize() for panel in BARS},
        DELETION: "Deletion test",
    }


def why_not(panel: str, subject: Subject) -> UnavailableError | None:
    """Why this subject cannot fill the panel, if it cannot."""
    try:
        if panel in BARS:
            _require(panel, subject.result, NEEDS_MODEL)
        elif panel == DELETION:
            _require(panel, subject.result, NEEDS_MODEL, _NEEDS_DELETION)
        elif panel == PATCHES:
            _require_slide(panel, subject)
        elif panel == COMPARED:
            _require_slide(panel, subject)
            _require(panel, subject.result, *MAP_KINDS["comparison"].needs)
        elif is_sampling(panel):
            _require_slide(panel, subject)
            subcluster_of(panel, subject.result)
        else:
            layers_of(panel, subject)
    except UnavailableError as refusal:
        return refusal
    return None


def is_sampling(panel: str) -> bool:
    return panel.partition(":")[0].strip() == SAMPLING


def is_hotspots(panel: str) -> bool:
    return re.split(r"[:+]", panel)[0].strip() == HOTSPOTS


def subcluster_of(panel: str, result: Result) -> int:
    """That of "sampling:12"; without a number, one in which the views differ."""
    if not (typed := panel.partition(":")[2].strip()):
        return example_subcluster(result)
    if not typed.isdecimal() or int(typed) not in result.subclusters:
        remedy = f"Its sub-clusters run from 0 to {result.subclusters.max()}"
        raise UnavailableError(panel, result, f"it has no sub-cluster '{typed}'", remedy)
    return int(typed)


def layers_of(panel: str, subject: Subject, usual_class: str = "") -> Layers:
    """Read a panel's name, such as "evidence:LUAD+views".

    Evidence for which it names no class is for `usual_class`, or else for the predicted one.
    """
    result, maps, views, annotations = subject.result, [], set[str](), False
    known = layer_names()
    panel = f"score:{own}" if (own := _score_called(panel, result)) else panel
    # A class may be called "HER2+", so a plus counts only before the name of a layer.
    for layer in re.split(rf"(?i)\s*\+\s*(?=(?:{'|'.join(known)})\s*(?:$|[+:]))", panel):
        name, _, class_name = layer.partition(":")
        name = name.strip().lower()
        name = "evidence" if name == HOTSPOTS else name
        kind = MAP_KINDS.get(name)
        if name not in known or (class_name and not (kind and kind.classes)):
            raise InputError(
                f"There is no panel called '{panel}'. Choose {HOTSPOTS}, {PATCHES}, {SAMPLING}, "
                f"{', '.join(CHARTS)}, or any of these, alone or joined by '+': {', '.join(known)}."
            )
        _require(panel, result, *_NEEDS_POSITIONS)
        if kind is not None:
            typed = class_name.strip() or (usual_class if kind.whose else "")
            maps.append(_map_of(panel, result, kind, typed).name)
        elif name == "slide":
            _require_slide(panel, subject)
        elif name == "annotations":
            annotations = True
            if subject.annotations is None:
                remedy = "Give them (--annotations FILE)"
                raise UnavailableError(panel, result, "no annotations lie beside its slide", remedy)
        elif name == "views":
            views |= set(result.views)
        elif (view := VIEW_PANELS[name]) in result.views:
            views.add(view)
        else:
            remedy = f"Its views are: {', '.join(result.views)}"
            raise UnavailableError(panel, result, f"it has no {view} view", remedy)
    if len(maps) > 1:
        raise InputError(f"The panel '{panel}' has two maps, and one would hide the other.")
    return Layers(next(iter(maps), None), tuple(v for v in VIEWS if v in views), annotations)


def panel_for(result: Result, layers: Layers) -> str:
    """The name that `layers_of` reads as these layers."""
    names = [layers.map] if layers.map and layers.map in maps_of(result) else []
    views = [f"{view}-view" for view in result.views if view in layers.views]
    names += ["views"] if len(views) == len(result.views) > 1 else views
    if layers.annotations:
        names.append("annotations")
    return "+".join(names) or "slide"


def _usual(subjects: list[Subject], options: FigureOptions) -> tuple[str, ...]:
    if options.region:
        return ("views",)
    if options.sheet:
        return (
            ("slide", "clusters", "subclusters") if options.sheet == "cluster" else (*VIEW_PANELS,)
        )
    is_narrow = options.width < _NARROW
    if is_pair(subjects):
        if why_not("comparison", subjects[0]):
            return ("evidence", "attention", "predictions")
        # In two columns, the slide fills the fourth place.
        slide = ("slide",) if is_narrow else ()
        return ("evidence", "comparison", *slide, COMPARED, "predictions")
    if len(subjects) > 1:
        return ("slide", "evidence", "subclusters", "agreement", "attention", "predictions")
    if not why_not(HOTSPOTS, subjects[0]):
        if is_narrow:
            return (HOTSPOTS, "agreement", "attention", *BARS)
        return (HOTSPOTS, *_BELOW_HOTSPOTS, *CHARTS)
    if is_narrow:
        return ("slide", "subclusters", "views", PATCHES, *BARS)
    return (*_SLIDE_OVERVIEW, PATCHES, *BARS)


def _score_called(panel: str, result: Result) -> str | None:
    """One of the user's scores may go by its name alone, unless that is a panel's."""
    named = (name for name in result.scores if name.casefold() == panel.casefold())
    return None if panel.lower() in (*layer_names(), HOTSPOTS) else next(named, None)


def _map_of(panel: str, result: Result, kind: MapKind, typed: str) -> Map:
    """The map of the class that was typed; by default of the predicted class, or else the first."""
    _require(panel, result, *kind.needs)
    maps = {each.class_name: each for each in kind.maps(result)}
    if not typed:
        summary, first = summarise(result), next(iter(maps.values()))
        return maps.get(summary.blend.prediction.class_name, first) if summary else first
    if typed in maps:
        return maps[typed]
    spellings, what = {typed.casefold()}, "class"
    if result.value is not None and tuple(maps) == result.class_names:
        spellings.add(f"{typed.casefold()} {result.task.score_name}")  # "higher" will do
        what = "evidence for"
    alike = [each for name, each in maps.items() if name.casefold() in spellings]
    if len(alike) != 1:
        remedy = f"Choose one of {', '.join(maps)}"
        raise UnavailableError(panel, result, f"it has no {what} '{typed}'", remedy)
    return alike[0]


def _require(panel: str, result: Result, *needs: Need) -> None:
    for need in needs:
        if not need.is_met(result):
            raise UnavailableError(panel, result, need.reason, need.remedy)


def _require_slide(panel: str, subject: Subject) -> None:
    _require(panel, subject.result, *_NEEDS_POSITIONS)
    if subject.slide is None:
        remedy = "Give its folder (--slides DIR)"
        raise UnavailableError(panel, subject.result, "its slide is not known", remedy)
