"""A seeded, impatient user, who never waits for anything to finish."""

import gc
import random
import threading

import numpy as np
import pytest
from qtpy.QtCore import Qt

import napari_ttis as ttis
from napari_ttis.core.records.headline import headline
from napari_ttis.gui.kit.widgets import as_tip
from napari_ttis.overlay.maps import maps_of
from napari_ttis.workspace.explore.request import Request
from napari_ttis.workspace.explore.state import SEEDS
from napari_ttis.workspace.explore.warm_up import start_warm_up
from tests.files import write_case, write_geojson

KEYS = [*"hfv rd0+-", Qt.Key.Key_Escape, Qt.Key.Key_Up, Qt.Key.Key_F2, Qt.Key.Key_F4, Qt.Key.Key_F6]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stress")
    write_geojson(folder / "a.geojson", 300, 300, 200)
    return {"a": write_case(folder, "a"), "b": write_case(folder, "b", seed=1, mpp=None)}


def actions(window, cases, rng, saved):
    dock, workspace, inspection = window.dock, window.workspace, window.inspection
    panel, layers = window.page.run_panel, window.viewer.layers

    def open_case():
        own = rng.choice(list(cases.values()))
        workspace.files.open(Request(slide=own.slide, model=own.model, run=True))

    def with_result(act):
        return lambda: workspace.result and act(workspace.result)

    def rows():
        return np.array(rng.sample(range(400), 60))

    return [
        open_case,
        open_case,
        lambda: workspace.files.open_paths(rng.choice(list(cases.values())).embeddings),
        lambda: workspace.files.close(rng.choice(["slide", "bag", "model", "annotations"])),
        lambda: saved.exists() and workspace.files.open_paths(saved),
        with_result(lambda _: workspace.save_result(saved)),
        panel.run.click,
        dock.progress.cancel.click,
        lambda: [window.page.ratio.slider.setValue(rng.randint(1, 100)) for _ in range(3)],
        lambda: panel.clusters.setValue(rng.randint(0, 5)),
        lambda: len(layers) and layers.remove(rng.choice(list(layers))),
        lambda: (
            rng.random() < 0.3 and workspace.show(side_by_side=not workspace.display.side_by_side)
        ),
        lambda: dock.turn_to(rng.choice(list(dock.pages))),
        lambda: dock.turn_to(rng.choice(list(dock.pages))),
        lambda: window.qtbot.keyClick(window.canvas.widget, rng.choice(KEYS)),
        lambda: window.qtbot.keyClick(window.canvas.widget, rng.choice(KEYS)),
        with_result(lambda result: workspace.show_map(rng.choice(list(maps_of(result))))),
        with_result(lambda _: inspection.visit(rng.randrange(400))),
        with_result(lambda _: inspection.pick_rows("Picked", rows())),
        with_result(lambda _: inspection.pick_clusters("clusters", [0])),
        inspection.find_similar,
        dock.what_if.exclude.click,
        dock.what_if.undo.click,
        dock.what_if.afresh.click,
        dock.pages["Sampling"].next.click,
        dock.pages["Trust"].check.click,
    ]


def assert_shows_what_is_open(window, cases):
    inputs, result = window.workspace.inputs, window.workspace.result
    assert " failed: " not in window.dock.error.text()
    if result is None:
        assert window.says == ("", "")
        return 0
    own = cases[result.slide_id]
    model = ttis.load_model(own.model) if result.model else None
    expected = ttis.run(own.bag, model, result.settings, keep=result.sampled_from)
    if result.held:
        expected = ttis.what_if(own.bag, model, expected, keep=result.rows)
    np.testing.assert_array_equal(result.probabilities, expected.probabilities)
    np.testing.assert_array_equal(result.votes, expected.votes)
    assert inputs.slide is None or inputs.slide.path == own.slide
    assert inputs.bag is None or inputs.bag.source.path == own.embeddings
    verdict = window.page.result_panel.verdict
    if window.dock.page == "Answer":
        assert verdict.name.parentWidget().toolTip() == as_tip(headline(result))
    else:
        assert window.dock.headline.text() == headline(result)
    return 1


def alive(kind):
    gc.collect()
    return sum(type(thing) is kind for thing in gc.get_objects())


@pytest.mark.parametrize("leaving", ["dock", "window"])
def test_random_actions_leave_nothing_stale_or_leaked(window, cases, tmp_path, leaving):
    start_warm_up().join()
    rng, checked = random.Random(leaving), 0
    threads, bags, results = set(threading.enumerate()), alive(ttis.Bag), alive(ttis.Result)
    choices = actions(window, cases, rng, tmp_path / "saved.ttis")
    window.run(cases["a"])
    for _ in range(12):
        for action in rng.choices(choices, k=7):
            action()
            window.qtbot.wait(rng.choice([0, 0, 5, 30]))
        window.settle()
        checked += assert_shows_what_is_open(window, cases)
    assert checked >= 3
    window.turn_to("Answer")
    window.run(cases["a"])
    assert alive(ttis.Bag) - bags <= 3  # the open one, and copies for exclusions
    assert alive(ttis.Result) - results <= 8 + (SEEDS - 1) + len(
        window.workspace.first.before_exclusions
    )

    window.workspace.configure(seed=1)
    window.workspace.run()
    if leaving == "dock":
        window.viewer.window.remove_dock_widget(window.dock)
    else:
        window.viewer.close()
    window.qtbot.waitUntil(lambda: set(threading.enumerate()) <= threads, timeout=20_000)
