"""Our canvas among napari's own layers, layer list and panels."""

import numpy as np
from napari._app_model import get_app_model
from npe2 import PluginManifest
from qtpy.QtWidgets import QDockWidget

import napari_ttis as ttis
from napari_ttis.palettes import VIEW_COLOURS
from napari_ttis.workspace.display import Step
from napari_ttis.workspace.explore.warm_up import start_warm_up
from tests.files import write_case

ADDED = [
    "Spatial clusters",
    "Sub-clusters",
    *(f"Kept by the {view} view" for view in VIEW_COLOURS),
    "Patches",
]


def test_added_layers_lie_on_the_slide_and_follow_the_result(window, case, tmp_path):
    result, layers = window.run(case), window.viewer.layers
    for _ in range(2):
        get_app_model().commands.execute_command("napari-ttis.layers").result()
    assert window.layers == ["case.1.tiff", "TTIS overlay", *ADDED]
    assert window.dock.window().findChild(QDockWidget, "layer list").isVisible()

    # The slide is dark under each patch, so the labels must cover exactly its dark pixels.
    window.press("h")
    window.look_at(*(result.coords[7] + 32), zoom=2)
    bare = window.pixels()
    clusters, kept, points = (layers[ADDED[place]] for place in (0, 2, -1))
    clusters.visible = True
    is_drawn = (window.pixels() != bare).any(axis=2)
    assert (is_drawn != (bare[..., 1] < 128))[:-50].mean() < 0.002
    middle = window.viewer.scene.camera.center[-2:]
    status = clusters.get_status(middle, world=True)["value"]
    assert f"{result.clusters[7] + 1}; cluster: {result.clusters[7]}," in status
    clusters.visible, points.visible = False, True
    assert points.get_value(middle, world=True) == 7

    points.visible, kept.visible, kept.opacity = False, True, 1
    points.features["mine"] = np.arange(400)
    row = np.setdiff1d(np.arange(400), result.views["centroid"].indices)[0]
    window.look_at(*(result.coords[row] + 32), zoom=2)
    x, y = window.middle()
    assert tuple(window.pixels()[y, x]) != VIEW_COLOURS["centroid"]
    window.page.ratio.slider.setValue(100)
    window.qtbot.waitUntil(lambda: bool(points.features["kept_centroid"].all()))
    assert tuple(window.pixels()[y, x]) == VIEW_COLOURS["centroid"]
    assert points.features["mine"].tolist() == list(range(400))

    grid = window.viewer.canvas.grid
    window.step("Selection", "Side by side")
    assert grid.actual_shape(layers) == (1, 3)
    clusters.visible = True
    window.settle()
    assert not grid.enabled
    assert kept.visible

    window.hover()
    other = write_case(tmp_path, "other", seed=1, mpp=None)
    ttis.view(other.slide, other.embeddings, viewer=window.viewer)
    window.pixels()
    assert window.layers == ["other.tiff", "TTIS overlay"]


def test_badges_and_legend_go_and_come_with_the_overlay_layer(window, case):
    window.run(case)
    canvas, layers = window.canvas, window.viewer.layers

    def shown():
        window.settle()
        return canvas.cards.legend.isVisible(), bool(canvas.sketch.placed_labels())

    window.step("Spatial clusters")
    assert shown() == (True, True)
    layers["TTIS overlay"].visible = False
    assert shown() == (False, False)
    assert canvas.steps.buttons[Step.TISSUE].isChecked()
    layers["TTIS overlay"].visible = True
    assert shown() == (True, True)

    layers.remove("TTIS overlay")
    assert shown() == (False, False)
    assert window.layers == ["case.1.tiff"]
    window.step("Spatial clusters")
    assert shown() == (True, True)
    assert layers["TTIS overlay"].visible

    layers.clear()
    assert shown() == (False, False)
    assert window.layers == []


def test_plain_napari_keeps_a_wide_canvas(make_napari_viewer, npe2pm, qtbot, case):
    npe2pm.register(PluginManifest.from_distribution("napari-ttis"))
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(900, 630)
    ttis.view(case.slide, viewer=viewer)
    qtbot.wait(50)
    start_warm_up().join()
    assert viewer.window.geometry()[2] <= 1500
    assert viewer.canvas.size[1] >= 740
