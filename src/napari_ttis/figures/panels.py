"""The panels by name, and which of them a result can fill."""

import re
from typing import NamedTuple

from napari_ttis.analysis.evidence import has_evidence
from napari_ttis.core.errors import InputError
from napari_ttis.core.result import Result
from napari_ttis.core.settings import VIEWS
from napari_ttis.figures.options import BARS, LAYERS, PATCHES, FigureOptions
from napari_ttis.figures.subjects import Subject
from napari_ttis.overlay.maps import map_titles

_VIEW_PANELS = {f"{view}-view": view for view in VIEWS}
_OF_A_CLASS = ("evidence", "similarity")
# A class may be called "HER2+", so a plus counts only before the name of a layer.
_JOINT = re.compile(rf"\s*\+\s*(?=(?:{'|'.join(LAYERS)})\s*(?:$|[+:]))", re.IGNORECASE)


class Layers(NamedTuple):
    """What a panel draws over the slide."""

    map: str | None = None
    views: tuple[str, ...] = ()
    annotations: bool = False


class UnavailableError(InputError):
    """This result cannot fill a panel, though another might."""

    def __init__(self, panel: str, result: Result, reason: str, remedy: str) -> None:
        super().__init__(f"There is no '{panel}' panel for {result.slide_id}: {reason}. {remedy}.")
        self.reason = reason


def chosen_panels(subjects: list[Subject], options: FigureOptions) -> tuple[str, ...]:
    """Those asked for, which some result must be able to fill, or else the layout's own."""
    for panel in (*options.panels, *[PATCHES] * bool(options.sheet)):
        refusals = [why_not(panel, subject) for subject in subjects]
        if refusals[0] and all(refusals):
            raise refusals[0]
    if not (panels := options.panels or usual_panels(subjects, options)) and not options.sheet:
        refusal = why_not(_usual(options, len(subjects))[0], subjects[0])
        raise InputError(f"There is nothing to draw. {refusal}")
    return tuple(dict.fromkeys(panels))


def usual_panels(subjects: list[Subject], options: FigureOptions) -> tuple[str, ...]:
    usual = _usual(options, len(subjects))
    return tuple(panel for panel in usual if not all(why_not(panel, s) for s in subjects))


def panel_titles(result: Result) -> dict[str, str]:
    """Every panel for a menu, whether this result can fill it or not."""
    maps = map_titles(result)

    def of_classes(kind: str) -> dict[str, str]:
        own = (name for name in maps if name.startswith(f"{kind} "))
        return {panel_for(result, Layers(name)): maps[name] for name in own}

    return {
        "slide": "Slide",
        "clusters": maps["clusters"],
        "subclusters": maps["subclusters"],
        **{panel: f"{view.capitalize()} view" for panel, view in _VIEW_PANELS.items()},
        "views": "All views together",
        "attention": maps.get("attention", "Attention, percentile"),
        "raw-attention": maps.get("raw attention", "Attention, raw"),
        **(of_classes("evidence") or {"evidence": "Evidence"}),
        **of_classes("similarity"),
        "agreement": maps["agreement"],
        "annotations": "Annotations",
        PATCHES: "Patches of each view",
        **{panel: panel.capitalize() for panel in BARS},
    }


def why_not(panel: str, subject: Subject) -> UnavailableError | None:
    try:
        if panel in BARS:
            _need_model(panel, subject.result)
        elif panel == PATCHES:
            need_slide(panel, subject)
        else:
            layers_of(panel, subject)
    except UnavailableError as refusal:
        return refusal
    return None


def layers_of(panel: str, subject: Subject) -> Layers:
    result, maps, views, annotations = subject.result, [], set[str](), False
    for layer in _JOINT.split(panel):
        name, _, class_name = layer.partition(":")
        name = name.strip().lower()
        if name not in LAYERS or (class_name and name not in _OF_A_CLASS):
            raise InputError(
                f"There is no panel called '{panel}'. Choose {PATCHES}, {', '.join(BARS)}, or "
                f"any of these, alone or joined by '+': {', '.join(LAYERS)}."
            )
        _need_positions(panel, result)
        if name == "slide":
            need_slide(panel, subject)
        elif name == "annotations":
            annotations = _need_annotations(panel, subject)
        elif name == "views":
            views |= set(result.views)
        elif name in _VIEW_PANELS:
            views.add(_need_view(panel, result, _VIEW_PANELS[name]))
        else:
            maps.append(_map_name(panel, result, name, class_name.strip()))
    if len(maps) > 1:
        raise InputError(f"The panel '{panel}' has two maps, and one would hide the other.")
    return Layers(next(iter(maps), None), tuple(v for v in VIEWS if v in views), annotations)


def panel_for(result: Result, layers: Layers) -> str:
    """The name that `layers_of` reads as these layers."""
    names = []
    layers = layers._replace(views=tuple(view for view in result.views if view in layers.views))
    if layers.map is not None and layers.map in map_titles(result):
        kind, _, index = layers.map.partition(" ")
        names.append(
            f"{kind}:{_classes(result, kind)[int(index)]}"
            if kind in _OF_A_CLASS
            else layers.map.replace(" ", "-")
        )
    if len(layers.views) > 1 and set(layers.views) == set(result.views):
        names.append("views")
    else:
        names += [f"{view}-view" for view in layers.views]
    return "+".join(names + ["annotations"] * layers.annotations) or "slide"


def need_slide(panel: str, subject: Subject) -> None:
    _need_positions(panel, subject.result)
    if subject.slide is None:
        remedy = "Give its folder (--slides DIR)"
        raise UnavailableError(panel, subject.result, "its slide is not known", remedy)


def _usual(options: FigureOptions, rows: int) -> tuple[str, ...]:
    if options.region:
        return ("views",)
    if options.sheet:
        return (
            ("slide", "clusters", "subclusters") if options.sheet == "cluster" else (*_VIEW_PANELS,)
        )
    if rows > 1:
        return ("slide", "subclusters", "views", "attention", "predictions")
    return ("slide", "clusters", "subclusters", *_VIEW_PANELS, PATCHES, *BARS)


def _map_name(panel: str, result: Result, name: str, class_name: str) -> str:
    if name in ("attention", "raw-attention", "evidence"):
        _need_model(panel, result)
    name = name.replace("-", " ")
    if name == "similarity" and not _classes(result, name):
        remedy = "Run it with --class-vectors"
        raise UnavailableError(panel, result, "no class vectors guided it", remedy)
    if name == "similarity" or (name == "evidence" and has_evidence(result)):
        name = f"{name} {_class_index(panel, result, _classes(result, name), class_name)}"
    if name not in map_titles(result):
        raise UnavailableError(panel, result, f"its model gives no {name}", "Leave it out")
    return name


def _classes(result: Result, kind: str) -> tuple[str, ...]:
    """Evidence is for the model's classes, and similarity to those of the class vectors."""
    if kind == "evidence":
        return result.class_names
    if result.class_vectors is None or result.class_similarity is None:
        return ()
    return tuple(map(result.class_vectors.name_of, range(result.class_similarity.shape[1])))


def _class_index(panel: str, result: Result, names: tuple[str, ...], typed: str) -> int:
    """By default the predicted class, or else the first."""
    if not typed:
        predicted = (
            result.probabilities is not None and result.class_names[result.probabilities.argmax()]
        )
        return names.index(predicted) if predicted in names else 0
    if typed in names:
        return names.index(typed)
    alike = [i for i, name in enumerate(names) if name.casefold() == typed.casefold()]
    if len(alike) != 1:
        remedy = f"Choose one of {', '.join(names)}"
        raise UnavailableError(panel, result, f"it has no class '{typed}'", remedy)
    return alike[0]


def _need_positions(panel: str, result: Result) -> None:
    if result.coords is None:
        remedy = "Run it on embeddings that have coordinates"
        raise UnavailableError(panel, result, "its patches have no positions", remedy)
    if result.patch_size is None:
        remedy = "Run it again with --patch-size"
        raise UnavailableError(panel, result, "its patch size is unknown", remedy)


def _need_model(panel: str, result: Result) -> None:
    if result.probabilities is None:
        raise UnavailableError(panel, result, "it was run without a model", "Run it with one")


def _need_view(panel: str, result: Result, view: str) -> str:
    if view not in result.views:
        remedy = f"Its views are: {', '.join(result.views)}"
        raise UnavailableError(panel, result, f"it has no {view} view", remedy)
    return view


def _need_annotations(panel: str, subject: Subject) -> bool:
    if subject.annotations is None:
        remedy = "Give them (--annotations FILE)"
        raise UnavailableError(panel, subject.result, "no annotations lie beside its slide", remedy)
    return True
