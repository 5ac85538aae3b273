"""The settings, the model's options, the Run button and the ratio's slider."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QPushButton, QSlider, QWidget

from napari_ttis.core.model.number_heads import NUMBER_HEADS, number_heads
from napari_ttis.core.records.provenance import HEAD, ModelInfo
from napari_ttis.core.records.settings import SETTINGS
from napari_ttis.gui.kit.forms import DEVICE, MPP, Field, Form
from napari_ttis.gui.kit.widgets import (
    PRIMARY,
    button,
    column_in,
    hint,
    row,
    set_tip,
    show_text,
    small_button,
    text_label,
    view_boxes,
)
from napari_ttis.models.heads import head_choices
from napari_ttis.workspace.explore.state import Workspace

_PATCH_SIZE = Field(
    "Patch size",
    "The side of a patch in the slide's full-resolution pixels.",
    float,
    decimals=1,
    unset="from the file",
)
_MPP = replace(MPP, help=f"{MPP.help} Type 0 to go back to the file's.")
_GUIDE_TIP = "Start the class view from example patches or from text."
_OPTION_TIP = "A model option. Give the value that it was trained with."
_HEAD_TIP = "How outputs become an answer. sigmoid:N explains label N of a multi-label model"


def _setting_field(name: str) -> Field:
    """The field for one of `SETTINGS` that is a number."""
    about = SETTINGS[name]
    low, high = about["low"], min(about["high"], 2**32)
    field = Field(about["label"], about["help"], about["kind"], bounds=(low, high))
    if name == "ratio":  # in percent
        return replace(field, kind=int, bounds=(100 * low + 1, 100 * high), is_slider=True)
    if name == "clusters":
        return replace(field, bounds=(low - 1, high), unset="auto")
    if field.kind is float:  # which must lie above its lower bound
        return replace(field, bounds=(low + 0.001, high), step=0.1, decimals=3)
    return field


class RatioSlider(Form):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.text, self.note = text_label(wrap=False), hint()
        self.text.setMinimumWidth(self.fontMetrics().horizontalAdvance("100 % = 00,000"))
        self.text.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.slider = self.add("ratio", _setting_field("ratio"), self.text).findChild(QSlider)
        self.add_wide(self.note)
        self.changed.connect(lambda: workspace.set_ratio(self.value("ratio") / 100))

    def refresh(self) -> None:
        workspace = self._workspace
        settings, bag, result = workspace.settings, workspace.inputs.bag, workspace.result
        self.show_values(ratio=round(100 * settings.ratio))
        patches = int(result.sampled_from.sum()) if result else len(bag) if bag else 0
        kept = f" = {settings.budget_for(patches):,}" if patches else ""
        self.text.setText(f"{100 * settings.ratio:.3g} %{kept}")
        set_tip(self.text, f"Patches kept by each view, of {patches:,}" if patches else "")
        obstacle = workspace.first.why_no_rerun("Changing the ratio")
        self.slider.setEnabled(obstacle is None)
        show_text(self.note, obstacle)


class RunPanel(Form):
    def __init__(
        self, workspace: Workspace, turn_to: Callable[[str], object] = lambda _: None
    ) -> None:
        super().__init__()
        self._workspace = workspace
        self.more, self.expert = QPushButton("More settings", checkable=True), Form()
        self.views, self.options = view_boxes(self._choose_views), ModelOptions(workspace)
        self.run = button("Run", "", workspace.run, PRIMARY)
        self.guide = small_button("Guide the class view…", _GUIDE_TIP, partial(turn_to, "Guide"))
        self.compare = small_button("Compare a second model…", "", partial(turn_to, "Models"))

        self.clusters = self.add("clusters", _setting_field("clusters"), self.more)
        self.add_wide(self.expert)
        self.add_wide(self.run, row(self.guide, self.compare))
        for name, about in SETTINGS.items():
            if name == "views":
                self.expert.add_row(about["label"], row(*self.views.values()), about["help"])
            elif name not in ("clusters", "ratio"):
                self.expert.add(name, _setting_field(name))
        self.expert.add("device", DEVICE)
        self.patch_size = self.expert.add("patch_size", _PATCH_SIZE)
        self.mpp = self.expert.add("mpp", _MPP)
        self.expert.add_wide(self.options)
        self.expert.hide()

        self.more.toggled.connect(self.expert.setVisible)
        for form in (self, self.expert):
            form.changed.connect(self._apply)

    def refresh(self) -> None:
        workspace = self._workspace
        settings, bag, result = workspace.settings, workspace.inputs.bag, workspace.result
        slide = workspace.inputs.slide
        self.clusters.setSpecialValueText(
            f"auto: {replace(settings, clusters=None).clusters_for(len(bag))}" if bag else "auto"
        )
        self.show_values(clusters=settings.clusters)
        self.expert.show_values(
            **{name: getattr(settings, name) for name in SETTINGS if name in self.expert.controls},
            patch_size=bag.patch_size if bag else None,
            mpp=slide and slide.mpp,
        )
        for name, box in self.views.items():
            box.setChecked(name in settings.views)

        self.guide.setVisible(result is not None)
        self.compare.setVisible(result is not None and result.model is not None)
        self.patch_size.setEnabled(bag is not None and bag.unit == "px")
        self.patch_size.setSuffix(f" {bag.unit if bag else 'px'}")
        self.mpp.setEnabled(slide is not None)
        model = workspace.inputs.model  # the views of a risk or a value count equally
        self.expert.controls["temperature"].setEnabled(model is None or model.info.task.has_classes)
        self.options.refresh()
        self.run.setEnabled(bag is not None)
        set_tip(self.run, "Cluster, select and predict." if bag else "Choose the embeddings first.")
        if not workspace.jobs.busy:
            guidance = workspace.inputs.guidance if "class" in settings.views else None
            outdated = result and (result.settings, result.class_vectors) != (settings, guidance)
            self.run.setText("Run with the new settings" if outdated else "Run")

    def _apply(self, name: str) -> None:
        workspace = self._workspace
        value = (self if name in self.controls else self.expert).value(name)
        match name:
            case "device":
                workspace.set_device(value)
            case "patch_size":
                workspace.files.set_patch_size(value)
            case "mpp":
                workspace.files.set_mpp(value)
            case _:
                workspace.configure(**{name: value})

    def _choose_views(self) -> None:
        chosen = [name for name, box in self.views.items() if box.isChecked()]
        self._workspace.configure(views=chosen or self._workspace.settings.views)


class ModelOptions(QWidget):
    """Fields for the settings of a training run that its weights cannot reveal."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace, self.form = workspace, Form()
        self._shown: ModelInfo | None = None
        self._values: dict[str, str] = {}
        column_in(self, self.form)

    def refresh(self) -> None:
        model = self._workspace.inputs.model
        if (info := model.info if model else None) is not self._shown:
            self.form.hide()
            self.form.deleteLater()
            self._shown, self._values, self.form = info, {}, Form()
            if model is not None and hasattr(model, "arguments"):  # one's own has no options
                self._add_fields(model)
            self.layout().addWidget(self.form)
        if not self._workspace.jobs.busy:  # a refused value must not stay on show
            self.form.show_values(**self._values)

    def _add_fields(self, model: Any) -> None:
        info, outputs = model.info, model.arguments["n_classes"]
        heads, tip = head_choices(outputs), _HEAD_TIP
        if HEAD in info.options:  # it was in doubt, so a wrong answer must be easy to undo
            heads, tip = heads + number_heads(outputs), f"{tip}, {NUMBER_HEADS}"
        allowed: dict[str, Any] = info.option_choices | {HEAD: heads}
        # The usual head is listed among the options only once it is stated.
        for name, value in (info.options | {HEAD: info.options.get(HEAD, heads[0])}).items():
            self._values[name] = text = str(value)
            field = Field(
                name,
                f"{tip}." if name == HEAD else _OPTION_TIP,
                default=text,
                choices={str(choice): str(choice) for choice in (*allowed.get(name, ()), value)},
                is_editable=not allowed.get(name),
            )
            beside = [hint("(assumed)", wrap=False)] if name in info.assumed else []
            # Choosing the value on show counts too: it is then no longer assumed.
            self.form.add(name, field, *beside).textActivated.connect(partial(self._state, name))

    def _state(self, name: str, value: str) -> None:
        self._workspace.files.revise_model(None, **{name: value})
