"""Random actions in the window, between which all on show is checked against fresh runs.

TTIS_STRESS_ACTIONS sets the number of actions for each seed, and TTIS_STRESS_SEEDS lists the seeds.
"""

import gc
import logging
import os
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication, QWidget

import napari_ttis as ttis
from napari_ttis.core.explaining.completion import ONLY_EVIDENCE, missing
from napari_ttis.core.records.headline import headline, placed_verdict, verdict
from napari_ttis.gui.canvas.pyramids import pyramid
from napari_ttis.gui.dialogs.export_dialog import ExportDialog
from napari_ttis.gui.kit.widgets import as_tip
from napari_ttis.wording.patients import patient_predictions
from napari_ttis.wording.predictions import in_full
from napari_ttis.workspace.explore.state import SEEDS
from napari_ttis.workspace.explore.warm_up import start_warm_up
from napari_ttis.workspace.hotspot_tour import HotspotTour
from tests.gui.impatient_user import PATIENT, ImpatientUser, write_files

ACTIONS = int(os.environ.get("TTIS_STRESS_ACTIONS", "70"))
STRESS_SEEDS = [int(seed) for seed in os.environ.get("TTIS_STRESS_SEEDS", "0,1").split(",")]
BETWEEN_CHECKS = 10


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("stress"))


def model_of(result, files):
    models = map(ttis.load_model, files.models if result.model else ())
    return next((model for model in models if model.info.has_weights_of(result.model)), None)


def fresh_run(result, files):
    """Work a result out again from the files, and check that it holds the same numbers."""
    bag, model = files.cases[result.slide_id].bag, model_of(result, files)
    fresh = ttis.run(bag, model, result.settings, keep=result.sampled_from)
    if result.held:
        fresh = ttis.what_if(bag, model, fresh, keep=result.rows)
    np.testing.assert_array_equal(result.votes, fresh.votes)
    np.testing.assert_array_equal(result.coords, bag.coords)
    for name, prediction in fresh.predictions.items():
        shown = result.predictions[name]
        np.testing.assert_array_equal(shown.output, prediction.output)
        if shown.evidence_method is not None:
            np.testing.assert_allclose(shown.evidence(0), prediction.evidence(0), atol=1e-6)
    if result.tissue_types is not None:
        saved = ttis.load_result(files.typed / f"{result.slide_id}.ttis")
        np.testing.assert_array_equal(result.tissue_types.numbers, saved.tissue_types.numbers)
    if result.patient is not None:
        assert result.slide_id in PATIENT
    if result.patient is not None and not len(result.excluded):
        bags = [files.cases[name].embeddings for name in PATIENT]
        patient = ttis.run_patient(bags, model, result.settings)
        np.testing.assert_allclose(result.patient.output, patient.blend.output, atol=1e-6)
    return fresh


def assert_dock_shows(window, result, fresh):
    dock, panel = window.dock, window.page.result_panel
    if dock.page != "Answer":
        assert dock.headline.text() == headline(result)
    elif fresh.blend is not None:
        assert panel.verdict.name.parentWidget().toolTip() == as_tip(headline(result))
        assert window.says[1] == fresh.task.number_in_words(fresh.blend.number())
        index, shown = panel.bars.shown_class.value, window.workspace.display.shown_map(result)
        for name, prediction in fresh.predictions.items():
            number = in_full(prediction, index)
            if fresh.has_classes:
                number = f"{prediction.number(index):.3f}"
            assert panel.bars.probabilities[name].text() == number
        assert panel.bars.lit == (shown and shown.whose)
        assert panel.patient.title.isVisible() == (result.patient is not None)
        if result.patient is not None:
            title = panel.patient.title.text()
            assert title.endswith(placed_verdict(patient_predictions(result)[0]))
    if (spot := window.inspection.hotspot()) is not None:
        tour = HotspotTour(fresh, window.workspace.display.evidence_class(result))
        assert window.inspection.hotspot_words()[0] == tour.label(spot.row)


def assert_second_model_keeps_up(user, result, files):
    other = fresh_run(result.other, files)
    assert result.other.slide_id == result.slide_id
    if not user.has_cancelled:
        assert not user.workspace.second.is_behind(result)
    if user.dock.page == "Models" and not user.workspace.second.is_behind(result):
        ours, theirs = user.dock.pages["Models"].verdicts.text().splitlines()
        assert ours.endswith(verdict(result.blend))
        assert theirs.endswith(verdict(other.blend))


def assert_canvas_shows(window, result, files):
    """Compare the pixels of napari's layers with those of painters that are made anew."""
    scene, display = window.canvas.scene, window.workspace.display
    if scene.slide_layer is None:  # the user has deleted it
        return
    if window.workspace.inputs.slide is not None:
        assert scene.backdrop.path == files.cases[result.slide_id].slide
    painters = replace(display, outlined=scene.is_outlined).painters(result)
    assert list(scene.painters) == list(painters)
    if len(painters) > 1:  # the layers' order is that of the panels
        assert [name for name in window.layers if name in painters] == list(painters)
    for title, painter in painters.items():
        if display.hidden:
            assert title not in window.layers or not window.viewer.layers[title].visible
        elif painter.legends():
            layer = window.viewer.layers[title]
            assert layer.visible
            wanted = pyramid(painter, scene.backdrop.size, 4)[-1]
            assert np.array_equal(layer.data[-1], wanted)
            assert [own.title for own in scene.painters[title].legends()] == [
                own.title for own in painter.legends()
            ]


def assert_shows_what_is_open(user, files):
    window, workspace = user.window, user.workspace
    inputs, result = workspace.inputs, workspace.result
    if result is None:
        assert window.says == ("", "")
        assert not any(name.startswith("Model") for name in window.layers)
        return 0
    own = files.cases[result.slide_id]
    assert inputs.slide is None or inputs.slide.path == own.slide
    assert inputs.bag is None or inputs.bag.source.path == own.embeddings
    assert inputs.model is None or inputs.model.info.has_weights_of(result.model)
    if not (user.has_cancelled or workspace.first.why_no_rerun()):
        assert missing(result, ONLY_EVIDENCE) is None
    assert_dock_shows(window, result, fresh_run(result, files))
    assert_canvas_shows(window, result, files)
    if result.other is not None:
        assert_second_model_keeps_up(user, result, files)
    return 1


def assert_exports_are_whole(user):
    """Check the files that have been written, of which a cancelled one must leave nothing."""
    for path in list(user.exports.iterdir()):
        result = user.exported[path]
        if path.suffix == ".csv":
            table, wanted = pd.read_csv(path), result.to_dataframe()
            numbers = wanted.select_dtypes("number").columns
            np.testing.assert_allclose(table[numbers], wanted[numbers], rtol=1e-4, atol=1e-7)
        elif path.suffix == ".png":
            with Image.open(path) as image:
                image.load()
        else:
            assert path.read_text("utf-8").rstrip().endswith(("}", "</svg>", "</html>"))
        path.unlink()
        user.done["files checked"] += 1
    user.exported.clear()


def settle(user):
    user.window.settle()
    if user.exported:  # a dialog that was closed may still be writing
        user.window.qtbot.waitUntil(
            lambda: all(thread.name != "ttis-job" for thread in threading.enumerate()),
            timeout=120_000,
        )
        user.window.settle()


def alive(kind):
    gc.collect()
    return sum(type(thing) is kind for thing in gc.get_objects())


def start_over(user, files):
    """Close all dialogs and files, run one slide, and count the window's widgets."""
    window = user.window
    while user.dialog is not None:
        user.dialog.close()
    user.workspace.files.close_all()
    window.settle()
    user.workspace.show(type(user.workspace.display)())
    window.run(files.cases["a"])
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    return len(user.dock.findChildren(QWidget))


@pytest.mark.parametrize("seed", STRESS_SEEDS)
def test_random_actions_leave_nothing_stale_or_leaked(
    window, files, tmp_path, seed, caplog, monkeypatch, small_overviews
):
    start_warm_up().join()
    threads, bags, results = set(threading.enumerate()), alive(ttis.Bag), alive(ttis.Result)
    user, checked = ImpatientUser(window, files, tmp_path, seed), 0
    widgets = start_over(user, files)
    with window.qtbot.capture_exceptions() as faults:
        monkeypatch.setattr(threading, "excepthook", faults.append)
        try:
            while len(user.history) < ACTIONS:
                for _ in range(BETWEEN_CHECKS):
                    user.act()
                settle(user)
                assert faults == []
                assert [one.message for one in caplog.records if one.levelno >= logging.ERROR] == []
                checked += assert_shows_what_is_open(user, files)
                assert_exports_are_whole(user)
        except BaseException:
            print(*user.history[-3 * BETWEEN_CHECKS :], sep="\n")
            raise
        finally:
            print(f"Seed {seed}: {len(user.history)} actions, {checked} checks, {dict(user.done)}")
    assert checked >= ACTIONS / BETWEEN_CHECKS / 3

    # A question's buttons wait, hidden, for the next one.
    assert start_over(user, files) - len(user.dock.question.buttons) <= widgets
    assert not user.dock.findChildren(ExportDialog)
    assert alive(ttis.Bag) - bags <= 3  # the open one, and copies for exclusions
    assert alive(ttis.Result) - results <= 8 + (SEEDS - 1)

    window.workspace.configure(seed=1)
    window.workspace.run()
    if seed % 2:
        window.viewer.close()
    else:
        window.viewer.window.remove_dock_widget(window.dock)
    window.qtbot.waitUntil(lambda: set(threading.enumerate()) <= threads, timeout=20_000)
