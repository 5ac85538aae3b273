"""Forms and file choosers, without a viewer."""

import subprocess
import sys

import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QLabel, QLineEdit, QWidget

import napari_ttis as ttis
from napari_ttis.core.records.settings import SETTINGS
from napari_ttis.gui.dock.run_panel import RatioSlider, RunPanel
from napari_ttis.gui.kit.files import OpenFileField, PathField
from napari_ttis.gui.kit.forms import MPP, Field, Form
from napari_ttis.gui.kit.jobs import MainThread
from napari_ttis.gui.kit.widgets import as_tip
from napari_ttis.workspace.explore.state import Workspace


def test_every_setting_has_its_own_label_help_and_bounds(qtbot):
    qtbot.addWidget(holder := QWidget())
    workspace = Workspace(MainThread(holder).post)
    qtbot.addWidget(panel := RunPanel(workspace))
    RatioSlider(workspace).setParent(panel)
    panel.refresh()
    assert workspace.settings == ttis.Settings()
    tips = {label.text(): label.toolTip() for label in panel.findChildren(QLabel)}
    for about in SETTINGS.values():
        assert tips[about["label"]] == as_tip(about["help"])

    boxes = {name: panel.expert.controls[name] for name in ("seed", "n_init", "temperature")}
    for name, box in (boxes | {"clusters": panel.clusters}).items():
        box.setValue(1e12)
        assert getattr(workspace.settings, name) == min(SETTINGS[name]["high"], 2**32)
        box.setValue(-5)
    assert workspace.settings == ttis.Settings(clusters=None, seed=0, n_init=1, temperature=0.001)
    panel.clusters.setValue(0)
    assert workspace.settings.clusters == 0


def test_a_form_keeps_text_as_text_and_is_silent_when_it_is_filled(qtbot):
    qtbot.addWidget(form := Form())
    changes = []
    form.changed.connect(changes.append)
    menu = form.add("own", Field("<b>a", "<i>b", choices={"1": "1"}, is_editable=True))
    box, label = form.add("mpp", MPP), form.findChild(QLabel)
    assert (label.text(), label.textFormat()) == ("<b>a", Qt.TextFormat.PlainText)
    assert "&lt;i&gt;b" in menu.toolTip()
    assert (form.value("mpp"), box.text()) == (None, "unknown")
    form.show_values(own="7", mpp=0.2527)
    assert (form.value("own"), form.value("mpp"), changes) == ("7", 0.2527, [])
    box.setValue(0.5)
    menu.setEditText("8")
    assert changes == ["mpp", "own"]


def test_a_path_follows_suggestions_until_one_is_typed(qtbot, tmp_path):
    qtbot.addWidget(field := PathField(is_folder=True))
    for name in "ab":
        field.suggest(tmp_path / name)
        assert field.path == tmp_path / name
    field.text.selectAll()
    with qtbot.waitSignal(field.changed):
        field.text.insert(f'"{tmp_path / "own"}"')
    field.suggest(tmp_path / "c")
    assert field.path == tmp_path / "own"


def test_a_zarr_store_is_chosen_by_the_file_that_marks_it(qtbot, tmp_path):
    (store := tmp_path / "a.zarr").mkdir()
    (store / "zarr.json").touch()
    opened = []
    qtbot.addWidget(field := OpenFileField("slide", (".zarr",), opened.append, opened.clear))
    field.browse.click()
    chooser = field.findChild(QFileDialog)
    chooser.findChild(QLineEdit, "fileNameEdit").setText(str(store / "zarr.json"))
    chooser.accept()
    assert opened == [store]


@pytest.mark.skipif(sys.platform != "linux", reason="The clash is with Mesa")
def test_triton_is_loaded_by_a_dock_and_not_by_an_import():
    code = """
import importlib.util, pathlib
import napari
import napari_ttis.gui.launch
from napari_ttis.gui.review.dock import ReviewDock

def is_loaded():
    return "libtriton" in pathlib.Path("/proc/self/maps").read_text()

assert not is_loaded()
viewer = napari.Viewer()
dock = ReviewDock(viewer)
if importlib.util.find_spec("triton"):
    assert is_loaded()
    import triton  # which crashes beside Mesa without the guard
viewer.close()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
