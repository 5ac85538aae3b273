"""The dock's second step: settings, and the Run button."""

from dataclasses import replace
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QComboBox,
    QDoubleSpinBox,
    QPushButton,
    QSlider,
    QWidget,
)
from superqt.utils import signals_blocked

from napari_ttis.core.settings import SETTINGS
from napari_ttis.gui.dock.model_options import ModelOptions
from napari_ttis.gui.kit.job_progress import JobProgress
from napari_ttis.gui.kit.widgets import (
    add_field,
    form_in,
    row,
    set_tip,
    show_text,
    text_label,
    view_boxes,
)
from napari_ttis.workspace.explore.state import Workspace

_AUTO = -1


class RunPanel(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.numbers = {
            name: self._number_box(name) for name in ("clusters", "seed", "n_init", "temperature")
        }
        self.numbers["clusters"].setMinimum(_AUTO)

        self.ratio = QSlider(Qt.Orientation.Horizontal, minimum=1, maximum=100)
        self.ratio.valueChanged.connect(lambda percent: workspace.set_ratio(percent / 100))
        self.ratio_text = text_label(wrap=False)
        self.ratio_text.setMinimumWidth(self.fontMetrics().horizontalAdvance("100 % = 00,000"))
        self.ratio_text.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.ratio_note = text_label(style="font-style: italic;")

        self.views = view_boxes()
        for box in self.views.values():
            box.clicked.connect(self._choose_views)
        self.device = QComboBox(editable=True)
        self.device.addItems(["auto", "cuda", "cpu"])
        self.device.currentTextChanged.connect(workspace.set_device)
        self.patch_size = QDoubleSpinBox(
            decimals=1, maximum=1e6, suffix=" px", keyboardTracking=False
        )
        self.patch_size.setSpecialValueText("from the file")
        self.patch_size.valueChanged.connect(
            lambda size: workspace.files.set_patch_size(size or None)
        )
        self.mpp = QDoubleSpinBox(decimals=4, maximum=100, singleStep=0.05, keyboardTracking=False)
        self.mpp.setSpecialValueText("unknown")
        self.mpp.valueChanged.connect(lambda mpp: workspace.files.set_mpp(mpp or None))
        self.options = ModelOptions(workspace)

        self.more, self._expert = QPushButton("More settings", checkable=True), QWidget()
        self.more.toggled.connect(self._expert.setVisible)
        self.run = QPushButton("Run")
        self.run.setStyleSheet(
            "QPushButton:enabled { background: #0a6fc2; color: white; font-weight: bold; }"
        )
        self.run.clicked.connect(lambda: workspace.run())
        self.progress = JobProgress(workspace.jobs)
        self.progress.shown.connect(self._show_busy)
        self._lay_out()

    def refresh(self) -> None:
        workspace = self._workspace
        settings, bag, result = workspace.settings, workspace.inputs.bag, workspace.result
        slide, why_no_rerun = workspace.inputs.slide, workspace.why_no_rerun("Changing the ratio")
        self.numbers["clusters"].setSpecialValueText(
            f"auto: {replace(settings, clusters=None).clusters_for(len(bag))}" if bag else "auto"
        )
        values = {box: getattr(settings, name) for name, box in self.numbers.items()}
        values[self.ratio] = round(100 * settings.ratio)
        values[self.patch_size] = (bag and bag.patch_size) or 0
        values[self.mpp] = (slide and slide.mpp) or 0
        for box, value in values.items():
            if box.value() != (value := _AUTO if value is None else value):
                with signals_blocked(box):
                    box.setValue(value)
        for name, box in self.views.items():
            box.setChecked(name in settings.views)

        patches = result.patches if result else len(bag) if bag else 0
        kept = f" = {settings.budget_for(patches):,}" if patches else ""
        self.ratio_text.setText(f"{100 * settings.ratio:.3g} %{kept}")
        set_tip(self.ratio_text, f"Patches kept by each view, of {patches:,}" if patches else "")
        self.ratio.setEnabled(why_no_rerun is None)
        show_text(self.ratio_note, why_no_rerun)

        self.patch_size.setEnabled(bag is not None and bag.unit == "px")
        self.patch_size.setSuffix(f" {bag.unit if bag else 'px'}")
        self.mpp.setEnabled(slide is not None)
        self.options.refresh()
        self.run.setEnabled(bag is not None)
        set_tip(self.run, "Cluster, select and predict." if bag else "Choose the embeddings first.")
        if not workspace.jobs.busy:
            guidance = workspace.inputs.guidance if "class" in settings.views else None
            outdated = result and (result.settings, result.class_vectors) != (settings, guidance)
            self.run.setText("Run with the new settings" if outdated else "Run")

    def _number_box(self, name: str) -> QDoubleSpinBox:
        about = SETTINGS[name]
        whole = about["kind"] is int
        box = QDoubleSpinBox(decimals=0 if whole else 3, keyboardTracking=False)
        box.setRange(about["low"] if whole else 0.001, min(about["high"], 2**32))
        box.setSingleStep(1 if whole else 0.1)
        box.valueChanged.connect(
            lambda value: self._workspace.configure(
                **{name: None if value == _AUTO else about["kind"](value)}
            )
        )
        return box

    def _lay_out(self) -> None:
        def add_setting(form: Any, name: str, field: QWidget) -> None:
            add_field(form, SETTINGS[name]["label"], field, SETTINGS[name]["help"])

        expert = form_in(self._expert)
        add_setting(expert, "views", row(*self.views.values()))
        add_setting(expert, "seed", self.numbers["seed"])
        add_field(
            expert,
            "Device",
            self.device,
            "“auto” takes a CUDA GPU if there is one. Any torch device can be typed.",
        )
        add_setting(expert, "n_init", self.numbers["n_init"])
        add_setting(expert, "temperature", self.numbers["temperature"])
        add_field(
            expert,
            "Patch size",
            self.patch_size,
            "The side of a patch in the slide's full-resolution pixels.",
        )
        add_field(expert, "µm/px", self.mpp, "The slide's scale. Type 0 to go back to the file's.")
        expert.addRow(self.options)

        form = form_in(self)
        add_setting(form, "clusters", row(self.numbers["clusters"], self.more, stretch=[0]))
        form.addRow(self._expert)
        self._expert.hide()
        add_setting(form, "ratio", row(self.ratio, self.ratio_text, stretch=[0]))
        form.addRow(self.ratio_note)
        form.addRow(row(self.run, self.progress, stretch=[0, 1]))

    def _choose_views(self) -> None:
        chosen = [name for name, box in self.views.items() if box.isChecked()]
        self._workspace.configure(views=chosen or self._workspace.settings.views)

    def _show_busy(self, busy: bool) -> None:
        self.run.setVisible(not busy)
        if not busy:
            self.refresh()
