"""What a newcomer sees first. A new feature adds no control to it, and it fits a laptop."""

from qtpy import QtWidgets

from napari_ttis.gui.dock.pictures import PatchPicture
from napari_ttis.workspace.explore.request import Request
from tests.cases import Planted, planted_bag
from tests.files import write_marked_slide

CONTROLS = {
    QtWidgets.QAbstractButton: lambda button: [button.text().partition(":")[0]],
    QtWidgets.QTabBar: lambda bar: [
        bar.tabText(tab) for tab in range(bar.count()) if bar.isTabVisible(tab)
    ],
    QtWidgets.QLineEdit: lambda _: ["text"],
    QtWidgets.QAbstractSpinBox: lambda _: ["number"],
    QtWidgets.QComboBox: lambda _: ["menu"],
    QtWidgets.QSlider: lambda _: ["slider"],
    QtWidgets.QAbstractItemView: lambda _: ["list"],
    PatchPicture: lambda _: ["picture"],
}


def controls_in(widget):
    """Name the visible controls, enabled or not. The parts of one do not count again."""
    for kind, names_of in CONTROLS.items():
        if isinstance(widget, kind):
            return names_of(widget)
    parts = [part for part in widget.children() if part.isWidgetType() and part.isVisible()]
    return sorted(name for part in parts for name in controls_in(part))


def assert_fits_in_both_themes(window):
    window.dock.window().resize(1366, 768 - 70)  # a title bar and a task bar
    for theme in ("light", "dark"):
        window.viewer.theme = theme
        window.settle()
        assert window.dock.window().height() == 768 - 70
        assert window.fits()


def test_the_first_screen_has_these_controls_and_no_more(window, tmp_path):
    file = ["text", "Open…", "×"]
    opening = ["Demo", "Embed…", "Saved result…", *5 * file, "text"]
    assert controls_in(window.dock) == sorted(
        [*opening, "number", "More settings", "Run", "slider"]
    )
    assert controls_in(window.canvas.widget) == []

    # As in the demo, a few patches make it a tumour.
    bag = planted_bag([3, 90, 170, 250])
    slide = write_marked_slide(tmp_path / "a.tiff", (1500, 1500), bag.coords, 64, 0.5, (1, 4))
    window.workspace.files.open(Request(slide=slide, embeddings=bag, model=Planted(), run=True))
    window.settle()
    pages = ["Answer", "Patches", "Clusters", "Sampling", "Trust"]
    files = ["▸ Files and settings", "Export…", "Save…"]
    answer = ["Show", "menu", "slider", *4 * ["picture"], "▸ Details"]
    assert controls_in(window.dock) == sorted([*pages, *files, *answer])
    steps = ["Tissue", "Spatial clusters", "Sub-clusters", "Selection", "Attention", "Evidence"]
    tools = ["Fit", "2×", "5×", "10×", "20×", "40×", "Ruler", "Draw"]
    choices = ["More", "for Normal", "for Tumour"]
    assert controls_in(window.canvas.widget) == sorted([*steps, *choices, *tools])
    assert window.fits()


def test_the_answer_for_a_real_slide_with_unnamed_classes_needs_no_scrolling(window, real_data):
    window.workspace.files.open(
        Request(
            slide=real_data / "slides/C3L-01663-21.tiff",
            embeddings=real_data / "embeddings/clam/C3L-01663-21.h5",
            model=real_data / "checkpoints/clam_sb_official_demo_luad_lscc.pt",
            run=True,
        )
    )
    window.settle()
    panel = window.page.result_panel
    assert all(
        part.isVisible() for part in (panel.classes, panel.verdict.dropped, *panel.strongest)
    )
    assert_fits_in_both_themes(window)
