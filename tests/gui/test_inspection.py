"""The inspection pages and the canvas's tools, by mouse and keyboard."""

import numpy as np
import pytest
from qtpy.QtCore import Qt

import napari_ttis as ttis
from napari_ttis.core.records.hotspots import hotspots
from napari_ttis.palettes import AGREEMENT, ANNOTATION, INK, PREDICTION_COLOURS, VIEW_COLOURS
from tests.files import MARK, write_embeddings, write_geojson

Key, SHIFT = Qt.Key, Qt.KeyboardModifier.ShiftModifier


def centre(window):
    return window.canvas.visible_box().mean(axis=0)


def cells(table, column):
    model = table.model()
    return [model.index(line, column).data() for line in range(model.rowCount())]


def click_line(window, view, line):
    middle = view.visualRect(view.model().index(line, 0)).center()
    window.drag(view.viewport(), (middle.x(), middle.y()))


def count(pixels, colour):
    return np.count_nonzero(abs(pixels - colour).max(axis=2) < 12)


def test_a_click_inspects_a_patch_and_its_stand_in(window, case):
    result = window.run(case)
    row = int(np.flatnonzero(result.votes == 0)[3])
    window.look_at(*(result.coords[row] + 32), 1)
    window.drag(window.canvas.widget, window.middle(), window.middle(40), window.middle(80))
    assert window.inspection.focus is None  # that was a pan
    window.look_at(*(result.coords[row] + 32), 1)
    window.drag(window.canvas.widget, window.middle(25, -25))
    card = window.dock.pages["Patches"].card
    assert card.isVisible()
    assert window.fits()
    assert card.title.text() == f"Patch {row}"
    assert f"Attention {result.attention[row]:.4g}" in card.facts.text()
    assert "Class view: dropped" in card.facts.text()
    slide = ttis.open_slide(case.slide)
    around = slide.read(*(result.coords[row] - 32), 128, 128, 128 / 144)
    np.testing.assert_array_equal(window.picture(card.picture)[:30], around[:30])
    np.testing.assert_array_equal(window.picture(card.picture)[72, 72], MARK)

    kept = result.views["class"].indices
    kept = kept[result.subclusters[kept] == result.subclusters[row]]
    stand_in = kept[
        np.linalg.norm(case.bag.features[kept] - case.bag.features[row], axis=1).argmin()
    ]
    window.drag(card.stand_ins["class"], (20, 20))
    assert card.title.text() == f"Patch {stand_in}"
    assert "Class view: dropped" not in card.facts.text()
    np.testing.assert_allclose(centre(window), result.coords[stand_in] + 32)

    window.click(card.similar)
    nearest = np.linalg.norm(case.bag.features - case.bag.features[stand_in], axis=1).argsort()
    np.testing.assert_array_equal(window.dock.pages["Patches"].gallery.rows, nearest[:51])
    assert "51 picked" in window.canvas.cards.legend.text()


def test_the_gallery_and_the_hotspots_are_stepped_through(window, case):
    result = window.run(case)
    page = window.turn_to("Patches")
    window.choose(page.source, "Kept by the class view")
    rows = result.views["class"].order
    assert page.count.text() == "120 patches"
    assert count(window.picture(page.gallery), MARK) > 8 * 76**2
    assert count(window.picture(page.gallery), VIEW_COLOURS["class"]) > 8 * 25 * 5
    click_line(window, page.gallery, 2)
    np.testing.assert_allclose(centre(window), result.coords[rows[2]] + 32)
    window.qtbot.keyClick(page.gallery, Key.Key_Right)
    window.press(Key.Key_Down)
    np.testing.assert_allclose(centre(window), result.coords[rows[4]] + 32)
    assert page.gallery.currentIndex().row() == 4

    window.press(Key.Key_Escape)
    winner = int(result.probabilities.argmax())
    for place, spot in enumerate(hotspots(result, winner)[:3], start=1):
        window.press(Key.Key_Space)
        np.testing.assert_allclose(centre(window), result.coords[spot.row] + 32)
        assert window.canvas.tools.magnification.text() == "38×"  # at 20×, 64 px would be filled
        (mark,) = window.canvas.sketch.marks("inspection")
        assert mark.text.startswith(f"Hotspot {place} of")
        assert f"{100 * spot.test.without.max():.0f}\xa0%: " in mark.text.splitlines()[1]
        assert mark.text.splitlines()[1] in page.effect.text()
        assert mark.geometry.area == len(spot.rows) * 64**2
    window.press(Key.Key_Space, SHIFT)
    assert window.inspection.focus == hotspots(result, winner)[1].row
    near = count(window.picture(window.canvas.sketch), INK)
    window.canvas.fly_to(centre(window), 2)
    assert count(window.picture(window.canvas.sketch), INK) < near - 2000  # the text has gone
    window.click(window.dock.what_if.exclude)
    spot = hotspots(result, winner)[1]
    assert window.workspace.result.excluded.tolist() == list(spot.rows)
    np.testing.assert_allclose(window.workspace.result.probabilities, spot.test.without, atol=1e-6)


def test_the_table_sorts_and_isolates_and_the_map_lassoes(window, case):
    result = window.run(case)
    page, sizes = window.turn_to("Clusters"), np.bincount(result.clusters)
    assert window.fits()
    page.table.horizontalHeader().setSortIndicator(1, Qt.SortOrder.DescendingOrder)
    assert cells(page.table, 1) == [str(size) for size in sorted(sizes, reverse=True)]
    plain = window.picture(page.map)
    click_line(window, page.table, 0)
    assert len(page.gallery.rows) == 6
    for row in (
        np.argmax(result.clusters == sizes.argmax()),
        np.argmin(result.clusters == sizes.argmax()),
    ):
        window.look_at(*(result.coords[row] + 32), 2)
        is_paled = window.pixels()[window.middle()[::-1]].min() > 150
        assert is_paled == (result.clusters[row] != sizes.argmax())
    assert window.picture(page.map).mean() > plain.mean()  # the others fade there too

    width, height = page.map.width() // 2, page.map.height() - 1
    window.drag(page.map, (1, 1), (width, 1), (width, height), (1, height))
    expected = np.flatnonzero(page.map.places()[:, 0] < width)
    np.testing.assert_array_equal(window.workspace.display.picked, expected)
    assert not page.table.selectionModel().hasSelection()
    assert window.dock.what_if.picked.text() == f"Lassoed patches: {len(expected)}"


def test_a_spatial_cluster_opens_on_the_slide_into_its_subclusters(window, case):
    result, sketch = window.run(case), window.canvas.sketch
    window.step("Spatial clusters")
    labels = sketch.placed_labels()
    assert [int(label.text) for label, _ in labels] == list(range(6))
    assert all(result.clusters[label.row] == int(label.text) for label, _ in labels)
    window.drag(window.canvas.widget, labels[4][1])
    page, own = window.dock.pages["Clusters"], np.unique(result.subclusters[result.clusters == 4])
    assert page.isVisible()
    assert window.fits()
    assert [index.row() for index in page.table.selectionModel().selectedRows()] == [4]
    assert [int(label.text) for label, _ in sketch.placed_labels()] == own.tolist()
    for subcluster, row in zip(own, page.gallery.rows, strict=True):
        members = np.flatnonzero(result.subclusters == subcluster)
        features = case.bag.features[members]
        assert row == members[np.linalg.norm(features - features.mean(axis=0), axis=1).argmin()]
    click_line(window, page.gallery, 1)
    assert set(window.workspace.display.picked) == set(np.flatnonzero(result.subclusters == own[1]))
    window.click(page.watch)
    assert window.dock.pages["Sampling"].subcluster.value == own[1]


def test_the_sampling_is_stepped_and_played_through(window, case):
    result = window.run(case)
    page = window.turn_to("Sampling")
    assert window.fits()
    members = np.flatnonzero(result.subclusters == page.subcluster.value)
    features = case.bag.features[members]
    window.click(page.next)
    window.click(page.next)
    assert page.count.text().startswith("Pick 3 of")
    on_slide = {(one.colour, one.text): one.row for one, _ in window.canvas.sketch.placed_labels()}
    for name, view in result.views.items():
        picks = [members.searchsorted(view.starts[page.subcluster.value])]
        for _ in range(2):
            gaps = np.linalg.norm(features[:, None] - features[picks], axis=2)
            picks.append(gaps.min(axis=1).argmax())
        rows, colour = members[picks].tolist(), VIEW_COLOURS[name]
        assert [one.row for one in page.rows[name].pictures if one.isVisible()] == rows
        assert [on_slide[colour, step] for step in "123"] == rows
        x, y = page.maps[name].places[picks[0]].round().astype(int)
        assert count(window.picture(page.maps[name])[y - 7 : y + 8, x - 7 : x + 8], colour) > 40
    page.slider.setValue(page.slider.maximum() - 1)
    page.play.click()
    window.qtbot.waitUntil(lambda: page.play.text() == "Play")
    assert page.slider.value() == np.isin(members, result.views["class"].indices).sum()
    window.turn_to("Answer")
    assert "Evidence for" in window.canvas.cards.legend.text()
    assert window.workspace.display.picked is None


@pytest.mark.parametrize("side_by_side", [False, True])
def test_a_drawn_region_is_excluded_marked_and_undone(window, case, side_by_side):
    result = window.run(case)
    window.workspace.show(side_by_side=side_by_side)
    window.look_at(640, 640, 0.5)
    before, bar = window.pixels(), window.dock.what_if
    shift = (window.canvas.widget.width() + 8) // 3 * side_by_side
    window.press(Key.Key_D)
    corners = [(-96, -64), (96, -64), (96, 64), (-96, 64)]
    window.drag(window.canvas.widget, *(window.middle(x + shift, y) for x, y in corners))
    np.testing.assert_allclose(centre(window), 640)
    inside = (abs(case.bag.coords + 32 - 640) < (192, 128)).all(axis=1)
    window.click(bar.exclude)
    expected = ttis.what_if(case.bag, ttis.load_model(case.model), result, exclude=inside)
    np.testing.assert_array_equal(window.workspace.result.clusters, expected.clusters)
    winner = result.probabilities.argmax()
    pair = f"{result.probabilities[winner]:.3f} → {expected.probabilities[winner]:.3f}"
    assert pair in bar.outcome.text()
    all_patches = f"{expected.baseline.probabilities[winner]:.3f}"
    assert bar.outcome.text().endswith(
        f"{result.baseline.probabilities[winner]:.3f} → {all_patches}"
    )
    assert "hatched" in window.canvas.cards.legend.text()
    window.click(bar.afresh)
    afresh = ttis.run(case.bag, ttis.load_model(case.model), keep=~inside)
    np.testing.assert_array_equal(window.workspace.result.clusters, afresh.clusters)
    assert "run afresh" in bar.outcome.text()
    for _ in range(2):
        window.press(Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    np.testing.assert_array_equal(window.pixels(), before)
    assert not bar.isVisible()


def test_the_trust_plot_shows_the_numbers(window, case):
    result = window.run(case)
    page = window.turn_to("Trust")
    window.click(page.check)
    assert "of 20 random subsets" in page.summary.text()
    curve = ttis.deletion_curve(
        case.bag, ttis.load_model(case.model), result.evidence(), result=result
    )
    assert f"lowers the log-odds by {curve.fall['scores']:.2f}" in page.faithfulness.text()
    p = curve.probabilities[6, curve.class_index]
    at = page.deletion.point(0.3, np.log(p / (1 - p))).toPoint()
    assert count(
        window.picture(page.deletion)[at.y() - 1 : at.y() + 2, at.x() - 1 : at.x() + 2],
        PREDICTION_COLOURS["blend"],
    )
    assert page.verdict.text().startswith("The map of evidence is true to the model.")
    assert window.fits()
    plot, winner = window.picture(page.plot), result.probabilities.argmax()
    other = ttis.run(case.bag, ttis.load_model(case.model), ttis.Settings(ratio=0.1))
    at = page.plot.point(0.1, float(other.probabilities[winner])).toPoint()
    near = plot[at.y() - 1 : at.y() + 2, at.x() - 1 : at.x() + 2]
    assert count(near, PREDICTION_COLOURS["blend"])


def test_examples_are_marked_by_clicking(window, case):
    result = window.run(case)
    window.click(window.page.run_panel.guide)
    page = window.dock.pages["Guide"]
    assert page.isVisible()
    for row in (10, 20):
        window.look_at(*(result.coords[row] + 32), 1)
        window.drag(window.canvas.widget, window.middle(), modifier=SHIFT)
    window.choose(page.name, "Class 2")
    window.click(page.mark)
    window.click(page.guide)
    assert page.source.text() == "It starts from example patches (Class 2: 2)."
    assert window.fits()
    vectors = window.workspace.result.class_vectors.vectors
    np.testing.assert_allclose(vectors, [case.bag.features[[10, 20]].mean(axis=0)], atol=1e-6)


def test_keys_the_ruler_and_the_overview(window, case):
    result = window.run(case)
    canvas, tools = window.canvas, window.canvas.tools
    assert not canvas.minimap.isVisible()
    window.click(tools.steps[2])
    for key, power in zip("++++-", (5, 10, 20, 40, 20), strict=True):
        window.press(key)
        assert tools.magnification.text() == f"{power}×"
        microns = np.ptp(canvas.visible_box()[:, 0]) * 0.5
        assert microns == pytest.approx(canvas.widget.width() * 10 / power)
    window.drag(canvas.minimap, (30, 60))
    np.testing.assert_allclose(centre(window), np.array([30, 60]) * 2100 / 150)
    assert window.inspection.focus is None

    window.press("-")
    window.click(tools.tools["ruler"])
    window.drag(canvas.widget, (100, 100), (200, 150), (400, 500))
    assert canvas.sketch.marks("ruler")[0].text == "0.500 mm"

    window.press(Key.Key_Escape)
    row = np.flatnonzero(np.isin(np.arange(400), result.views["centroid"].indices))[-1]
    window.press("v")
    assert window.workspace.display.views == ("centroid",)
    window.look_at(*(result.coords[row] + 32), 2)
    np.testing.assert_array_equal(window.pixels()[window.middle(30, 30)[::-1]], MARK)
    row = np.flatnonzero(result.votes == 3)[-1]
    window.look_at(*(result.coords[row] + 32), 2)
    for key in "vvv":
        window.press(key)
    assert window.workspace.display.views == ("centroid",)
    window.step("Selection", "Agreement")
    window.press("f")
    filled = 0.7 * np.array(AGREEMENT[-1]) + 0.3 * np.array(MARK)
    np.testing.assert_allclose(window.pixels()[window.middle(30, 30)[::-1]], filled, atol=2)

    window.unfold(window.page.open_panel.classes)
    window.page.open_panel.classes.setFocus()
    window.qtbot.keyClicks(window.page.open_panel.classes, "h")
    assert not window.workspace.display.hidden


def test_annotations_are_drawn_in_place_and_their_foci_listed(window, case, tmp_path):
    result = window.run(case)
    outlines = write_geojson(tmp_path / "a.geojson", 600, 700, 100)
    window.enter(window.page.open_panel.annotations.text, outlines)
    page = window.turn_to("Foci")
    rows = np.flatnonzero((abs(case.bag.coords + 32 - (650, 750)) < 82).all(axis=1))
    assert [cells(page.table, column) for column in range(3)] == [
        ["Tumour"],
        ["0.07"],
        [str(len(rows))],
    ]
    assert (cells(page.table, 4) == ["none"]) == (result.votes[rows].sum() == 0)
    click_line(window, page.table, 0)
    np.testing.assert_allclose(centre(window), (650, 750))
    window.look_at(650, 750, 3)
    pixels = window.picture(window.canvas.widget)[60:-80]
    y, x = np.nonzero(abs(pixels - ANNOTATION).max(axis=2) < 40)
    expected = np.add(window.middle(), [[-150], [150]])
    np.testing.assert_allclose(
        [(x.min(), y.min() + 60), (x.max(), y.max() + 60)], expected, atol=1.5
    )


def test_a_correction_is_offered_and_taken_with_one_click(window, case, tmp_path):
    window.run(case)
    first = window.pixels()
    far = write_embeddings(tmp_path / "case.1.h5", case.bag.features, case.bag.coords * 4)
    window.enter(window.page.open_panel.embeddings.text, far)
    assert "smaller copy" in window.dock.error.text()
    window.click(window.dock.question.buttons["Divide by 4"])
    assert "divide by 4" in window.page.result_panel.verdict.warnings.text()
    assert not window.dock.question.isVisible()
    np.testing.assert_array_equal(window.pixels(), first)
