"""The strip over the slide that follows the method, with a second line for a step's choices."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QMenu, QPushButton, QSlider, QWidget, QWidgetAction

from napari_ttis.core.records.result import Result
from napari_ttis.core.records.settings import VIEWS
from napari_ttis.gui.canvas.tools import Strip
from napari_ttis.gui.kit.widgets import row, set_tip, swatch_icon, text_label
from napari_ttis.overlay.maps import MAP_KINDS, Map
from napari_ttis.palettes import VIEW_COLOURS, Colour, type_colours
from napari_ttis.wording.captions import VIEW_STARTS
from napari_ttis.workspace.display import STEP_MAPS, Display, Step

STEP_KEYS = {step: f"F{number}" for number, step in enumerate(Step, start=1)}
_TIPS = {
    Step.TISSUE: "The slide with nothing drawn on it. H hides and shows the overlays too.",
    Step.CLUSTERS: "TTIS first groups the patches by where they lie. Click one to open it.",
    Step.SUBCLUSTERS: "It then groups each spatial cluster's patches by how they look.",
    Step.SELECTION: "From every sub-cluster, each view keeps a varied share of the patches.",
    Step.ATTENTION: "Where the model looked, for whichever class.",
    Step.EVIDENCE: "Which patches speak for a class, and which against it.",
    Step.SCORES: "Your own values for the patches.",
    Step.MODELS: "Each model's evidence on its own scale, and where the two agree.",
    Step.TYPES: "The tissue types that this slide shares with the others of its folder.",
}
_SHORT_TITLES = {
    "attention": "Percentile",
    "raw-attention": "Raw",
}
_MOST_CLASS_BUTTONS, _LONGEST_NAME = 4, 160


class _Choice(NamedTuple):
    text: str
    tip: str
    is_on: bool
    change: Callable[[Display], Display]
    colour: Colour | None = None


class Steps(Strip):
    wanted = Signal(object)
    """The user asked for this `Display`."""
    layers_wanted = Signal()

    def __init__(self, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._result: Result | None = None
        self._display = Display()
        self.buttons = {
            step: self.add(step, f"{_TIPS[step]} ({key})", partial(self.choose, step), True)
            for step, key in STEP_KEYS.items()
        }
        self.more = self.add(
            "More", "Opacity, starting patches, napari layers and further maps.", self._show_menu
        )
        self.menu = QMenu(canvas)
        self.destroyed.connect(self.menu.deleteLater)
        self.choices, self.choice_buttons = Strip(canvas), dict[str, QPushButton]()
        self._offered: list[_Choice] = []
        self.destroyed.connect(self.choices.deleteLater)

    def show_result(self, result: Result | None, display: Display) -> None:
        self._result = result = result if result is not None and result.can_be_overlaid else None
        self._display = display
        self.setVisible(result is not None)
        self._offer(self._choices_of(result) if result else [])
        for step, button in self.buttons.items() if result else ():
            button.setVisible(self._has(step))
            button.setChecked(result is not None and display.step(result) is step)
        self.adjustSize()

    def choose(self, step: Step) -> None:
        if self._has(step):
            self.wanted.emit(self._display.with_step(step))

    def _has(self, step: Step) -> bool:
        if self._result is None:
            return False
        if step is Step.MODELS:
            return self._display.with_step(step).shows_two_models(self._result)
        return step in (Step.TISSUE, Step.SELECTION) or bool(self._maps(step))

    def _maps(self, step: Step) -> list[Map]:
        assert self._result is not None
        return [each for kind in STEP_MAPS[step] for each in MAP_KINDS[kind].maps(self._result)]

    def _choices_of(self, result: Result) -> list[_Choice]:
        display, choices = self._display, list[_Choice]()
        step, shown = display.step(result), display.shown_map(result)
        if step is None or step is Step.TISSUE or display.sampling:
            return []
        if step is Step.SELECTION:
            views = None if shown or display.side_by_side else display.shown_views(result)
            for name in result.views:
                alone = partial(Display.with_views, views=(name,))
                choices.append(
                    _Choice(
                        name.capitalize(),
                        f"In each sub-cluster it starts at {VIEW_STARTS[name]}.",
                        views == (name,),
                        alone,
                        VIEW_COLOURS[name],
                    )
                )
            if len(result.views) == 1:
                return choices
            apart = partial(Display.with_views, views=VIEWS, side_by_side=True)
            agreement = partial(Display.with_map, name="agreement")
            return [
                *choices,
                _Choice(
                    "Side by side", "A linked panel for each view.", display.side_by_side, apart
                ),
                _Choice("Agreement", "How many views kept each patch.", bool(shown), agreement),
            ]
        if step is Step.TYPES:
            return self._choices_of_types(result)
        maps = self._maps(step)
        if step is Step.EVIDENCE and shown is not None:
            maps = shown.kind.maps(result)  # the dock's bars choose whose evidence it is
        if step is Step.MODELS:
            each_alone = partial(Display.with_step, step=step)
            choices.append(
                _Choice(
                    "Side by side", "A linked panel for each model.", display.two_models, each_alone
                )
            )
            one = partial(Display.with_map, name="comparison")
            agreeing = _Choice(
                "Where they agree",
                "The patches that are strong in either model.",
                not display.two_models,
                one,
            )
            return [*choices, agreeing] if maps else []
        if step is Step.SCORES:
            maps = [
                each
                for place, each in enumerate(maps)
                if place < _MOST_CLASS_BUTTONS or _is(each, shown)
            ]
        elif len(maps) > _MOST_CLASS_BUTTONS and result.probabilities is not None:
            # The likeliest classes; the menu has them all.
            ranked = result.probabilities.argsort()[::-1][:_MOST_CLASS_BUTTONS]
            maps = [each for each in maps if each.class_index in ranked or _is(each, shown)]
        for each in maps if len(maps) > 1 else ():
            name = self.fontMetrics().elidedText(
                each.class_name, Qt.TextElideMode.ElideRight, _LONGEST_NAME
            )
            change = partial(Display.with_map, name=each.name)
            text = _SHORT_TITLES.get(each.name, name if step is Step.SCORES else f"for {name}")
            colour = each.colours[0] if each.whose else None
            choices.append(_Choice(text, each.caption, _is(each, shown), change, colour))
        return choices

    def _choices_of_types(self, result: Result) -> list[_Choice]:
        """Name the type that stands out, if one does, beside the way back to all."""
        number, types = self._display.shown_type(result), result.tissue_types
        if number is None or types is None:
            return []
        title, colour = types.names.title(number), type_colours(len(types.names.given))[number]
        name = self.fontMetrics().elidedText(title, Qt.TextElideMode.ElideRight, _LONGEST_NAME)
        whole = partial(Display.with_step, step=Step.TYPES)
        return [
            _Choice("All types", "Show every type in its colour.", False, whole),
            _Choice(name, title, True, partial(Display.with_type, number=number), colour),
        ]

    def _offer(self, choices: list[_Choice]) -> None:
        if [choice.text for choice in choices] != [choice.text for choice in self._offered]:
            self.choices.clear()
            self.choice_buttons = {}
            for index, choice in enumerate(choices):
                made = self.choices.add(choice.text, "", partial(self._take, index), True)
                self.choice_buttons[choice.text] = made
        self._offered = choices
        for choice, made in zip(choices, self.choices.findChildren(QPushButton), strict=True):
            made.setChecked(choice.is_on)
            set_tip(made, choice.tip)
            if choice.colour:
                swatch_icon(made, choice.colour)
        self.choices.setVisible(bool(choices))
        self.choices.adjustSize()

    def _take(self, index: int) -> None:
        self.wanted.emit(self._offered[index].change(self._display))

    def _want(self, **changes: Any) -> None:
        self.wanted.emit(replace(self._display, hidden=False, **changes))

    def _show_menu(self) -> None:
        if (result := self._result) is None:
            return
        display, menu = self._display, self.menu
        shown = display.shown_map(result)

        def add(text: str, is_on: bool, action: Callable[[], None]) -> None:
            made = menu.addAction(text.replace("&", "&&"))
            made.setCheckable(True)
            made.setChecked(is_on)
            made.triggered.connect(lambda: action())

        menu.clear()
        for each in _maps_off_the_strip(result, shown):
            add(
                each.title, _is(each, shown), partial(self.wanted.emit, display.with_map(each.name))
            )
        menu.addSeparator()
        add("Mark starting patches", display.starts, partial(self._want, starts=not display.starts))
        menu.addAction("Add as napari layers").triggered.connect(lambda: self.layers_wanted.emit())
        menu.addSeparator()
        slider = QSlider(Qt.Orientation.Horizontal, minimum=10, maximum=100)
        slider.setValue(round(100 * display.opacity))
        slider.valueChanged.connect(lambda percent: self._want(opacity=percent / 100))
        holder = QWidgetAction(menu)
        holder.setDefaultWidget(line := row(text_label("Opacity", wrap=False), slider, stretch=[1]))
        line.layout().setContentsMargins(8, 4, 8, 4)
        menu.addAction(holder)
        menu.popup(self.more.mapToGlobal(self.more.rect().bottomLeft()))


def _maps_off_the_strip(result: Result, shown: Map | None) -> list[Map]:
    """List the maps that have no step, and those of a step with too many for its buttons."""
    evidence = shown.kind if shown and shown.whose else MAP_KINDS["evidence"]
    crowded = [kind.maps(result) for kind in (evidence, MAP_KINDS["score"])]
    in_steps = {name for names in STEP_MAPS.values() for name in names}
    stepless = [
        kind.maps(result)
        for name, kind in MAP_KINDS.items()
        if name not in in_steps and not kind.is_for_figures_only
    ]
    return [
        each
        for maps in (*stepless, *(maps for maps in crowded if len(maps) > _MOST_CLASS_BUTTONS))
        for each in maps
    ]


def _is(one: Map, shown: Map | None) -> bool:
    return shown is not None and one.name == shown.name
