"""Overlays against marks drawn in the slide's own pixels, as they come out of OpenGL."""

from types import SimpleNamespace

import numpy as np
import pytest

from napari_ttis.palettes import VIEW_COLOURS
from tests.files import write_embeddings, write_marked_slide

SIDE = 250
CORNERS = np.array([(37, 91), (1100, 530), (95_003, 76_037), (97_531, 78_777)])


def edges(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


@pytest.fixture(scope="module", params=[0.2527, None], ids=["µm", "no scale"])
def marked(request, tmp_path_factory, case):
    folder = tmp_path_factory.mktemp("marked")
    return SimpleNamespace(
        slide=write_marked_slide(
            folder / "a.tiff", (100_031, 80_059), CORNERS, SIDE, request.param
        ),
        embeddings=write_embeddings(
            folder / "a.h5", case.bag.features[:4], CORNERS, patch_size_level0=SIDE
        ),
        model=case.model,
    )


def test_overlay_edges_meet_the_marks_at_every_zoom(window, marked):
    window.page.ratio.slider.setValue(100)
    window.run(marked)
    has_scale = window.workspace.result.mpp is not None
    assert window.viewer.canvas.overlays.scale_bar.visible == has_scale
    assert window.canvas.cards.pixel_bar.isVisible() != has_scale
    for overlay in (("Selection", "Agreement"), ("Sub-clusters",)):
        window.step(*overlay)
        for corner, zoom in [
            (CORNERS[0], 0.6),
            *((CORNERS[3], z) for z in (0.03, 0.07, 0.21, 0.9, 2)),
        ]:
            window.look_at(*(corner + SIDE / 2), zoom)
            shown = window.pixels()
            window.press("h")
            bare = window.pixels()
            window.press("h")
            middle, reach = np.array(bare.shape[1::-1]) / 2, SIDE * zoom / 2
            y, x = np.indices(bare.shape[:2])
            near = np.maximum(abs(x - middle[0]), abs(y - middle[1])) < reach + 20
            mark = edges(near & (bare[..., 1] < 128))
            drawn = edges(near & (abs(shown - bare).sum(axis=2) > 10))
            np.testing.assert_allclose(drawn, mark, atol=1)
            np.testing.assert_allclose(drawn, [*(middle - reach), *(middle + reach)], atol=1)


def test_edges_and_hovering_are_exact_to_one_slide_pixel(window, marked):
    window.page.ratio.slider.setValue(100)
    window.run(marked)
    window.step("Selection")
    window.look_at(*(CORNERS[3] + SIDE), 16)
    pixels = window.pixels()
    outline = edges((pixels == VIEW_COLOURS["centroid"]).all(axis=2))
    np.testing.assert_allclose(outline[2:], np.array(pixels.shape[1::-1]) / 2, atol=1)
    assert window.hover(-3, -3).startswith("Patch 3\n")
    assert window.hover(4, -3) is window.hover(-3, 4) is None


def test_side_by_side_panels_are_linked_and_each_shows_its_view(window, case):
    result = window.run(case)
    window.step("Selection", "Side by side")
    titles = [layer.name for layer in window.viewer.layers if layer.name_overlay.visible]
    assert titles == ["Centroid view", "Attention view", "Class view"]
    chosen = np.array([np.isin(np.arange(400), view.indices) for view in result.views.values()]).T
    for pattern in ([1, 0, 0], [0, 1, 1], [1, 1, 1]):
        row = np.flatnonzero((chosen == pattern).all(axis=1))[0]
        window.look_at(*(result.coords[row] + 32), 3)
        pixels = window.pixels()
        height, width, _ = pixels.shape
        for panel, colour in enumerate(VIEW_COLOURS.values()):
            top_edge = pixels[height // 2 - 96 + 4, width * (2 * panel + 1) // 6]
            assert (top_edge == colour).all() == pattern[panel]
        assert not window.canvas.cards.hover.isVisible()
        assert window.hover(width // 3, sum(pattern)).startswith(f"Patch {row}\n")
    window.step("Evidence")
    assert window.layers == ["case.1.tiff", "TTIS overlay"]
    assert not window.viewer.canvas.grid.enabled


def test_the_real_clam_case_is_drawn_on_tissue(window, real_data):
    result = window.run(
        SimpleNamespace(
            slide=real_data / "slides" / "C3L-01663-21.tiff",
            embeddings=real_data / "embeddings" / "clam" / "C3L-01663-21.h5",
            model=real_data / "checkpoints" / "clam_sb_official_demo_luad_lscc.pt",
        )
    )
    assert window.page.ratio.text.text() == "30 % = 89"
    assert window.page.result_panel.bars.probabilities["all patches"].text() == "0.711"
    assert result.patch_size == 256
    window.step("Selection", "Agreement")
    shown = window.pixels()
    window.step("Tissue")
    bare = window.pixels()
    stained = np.ptp(bare, axis=2) > 12
    assert stained[(shown != bare).any(axis=2)].mean() > 0.8 > 2 * stained.mean()


def test_naparis_transform_tool_cannot_part_the_slide_from_its_overlay(window, case):
    window.run(case)
    window.page.ratio.slider.setValue(50)  # gives the overlay new data
    window.settle()
    assert window.viewer.help == ""
    for layer in window.viewer.layers:
        window.viewer.layers.selection.active = layer
        layer.mode = "transform"
        window.drag(window.canvas.widget, *(window.middle(step, 0) for step in (0, 20, 40)))
        np.testing.assert_array_equal(layer.affine.affine_matrix, np.eye(3))
        assert layer.mode == "pan_zoom"
