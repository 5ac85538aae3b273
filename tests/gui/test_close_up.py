"""What changes as one comes close: outlines in place of fills, and a hotspot's caption."""

import numpy as np
import shapely
from qtpy.QtCore import Qt

import napari_ttis as ttis
from napari_ttis.gui.canvas.sketch import Mark
from napari_ttis.palettes import INK
from tests.cases import make_bag

CAPTION = (
    "Hotspot 1 of 3\n" + "Without it, the rest of the slide says much the same as with it.\n" * 2
)


def test_the_zoom_decides_between_fill_and_outline(window):
    def is_filled():
        """Whether the middle of the patch in the middle of the canvas has the map's colour."""
        x, y = window.middle()
        return np.ptp(window.pixels()[y, x]) > 55

    bag = make_bag(patch_size=32)
    ttis.view(bag=bag, viewer=window.viewer)
    window.step("Spatial clusters")
    row = np.abs(bag.coords - 200).sum(axis=1).argmin()
    for span, filled in ((90, True), (100, False), (40, True)):
        window.look_at(*(bag.coords[row] + 16), zoom=span / 32)
        assert is_filled() == filled
    window.press("f")
    assert not is_filled()
    window.look_at(*(bag.coords[row] + 16), zoom=5)
    window.press("f")
    assert is_filled()
    window.press("f")
    for power in (None, 20):
        window.press("0")
        window.canvas.fly_to_patch(row, power)
        assert not is_filled()

    # Nine patches are large on screen even while all are in view.
    corners = np.indices((3, 3)).reshape(2, -1).T * 256
    ttis.view(bag=ttis.Bag(bag.features[:9], corners, 256), viewer=window.viewer)
    window.step("Spatial clusters")
    window.canvas.sketch.hide()  # its number stands in the middle
    assert is_filled()
    window.canvas.fly_to_patch(4, 20)
    assert not is_filled()


def test_a_caption_hides_neither_its_patch_nor_its_badge_and_is_not_hidden(window, case):
    result, canvas = window.run(case), window.canvas
    window.press(Qt.Key.Key_Space)
    corner = result.coords[window.inspection.focus]
    width, height = canvas.widget.width(), canvas.widget.height()
    areas = []
    for right, down in ((0, 0), (90 - width / 2, height / 2 - 120), (width / 2 - 260, 0)):
        window.look_at(*(corner + 32 - np.array([right, down]) / 2), zoom=2)
        pictures = []
        for text in ("", CAPTION.strip()):
            canvas.sketch.set_marks(
                "inspection", [Mark(shapely.box(*corner, *corner + 64), text=text)]
            )
            pictures.append(window.picture(canvas.widget))
        is_caption = (pictures[0] != pictures[1]).any(axis=2)
        areas.append((is_caption & (pictures[1] == INK).all(axis=2)).sum())
        x, y = map(int, window.middle(right, down))
        assert not is_caption[y - 64 : y + 64, x - 64 : x + 64].any()
        badges = {label.text: middle for label, middle in canvas.sketch.placed_labels()}
        x, y = badges["1"].astype(int)
        assert not is_caption[y - 8 : y + 8, x - 8 : x + 8].any()
    assert min(areas) > max(0.97 * max(areas), 10_000)
