"""The worklist: progress, filter, order and the slides."""

from collections.abc import Callable

from qtpy.QtWidgets import QProgressBar, QWidget

from napari_ttis.gui.kit.files import ask_for_folder
from napari_ttis.gui.kit.lists import RowList
from napari_ttis.gui.kit.widgets import (
    ACCENT,
    SPACING,
    CompactMenu,
    column_in,
    row,
    text_label,
    unfocused_button,
)
from napari_ttis.workspace.review.session import Review


class ListPanel(QWidget):
    def __init__(self, review: Review, show_overview: Callable[[bool], None]) -> None:
        super().__init__()
        self._review = review
        self.bar = QProgressBar(textVisible=False, maximumHeight=6)
        self.bar.setStyleSheet(
            "QProgressBar { background: rgba(128, 128, 128, 60); border: none; padding: 0; }"
            f"QProgressBar::chunk {{ background: {ACCENT}; }}"
        )
        self.progress = text_label(wrap=False)
        self.only = CompactMenu(
            "Which slides to list.", lambda name: review.arrange(name, review.first)
        )
        self.first = CompactMenu(
            "Which slides come first.", lambda name: review.arrange(review.only, name)
        )
        self.slides = RowList(least_rows=3, stretched=0)
        self.slides.chosen.connect(lambda index: review.go_to(review.order[index]))
        self.find = unfocused_button(
            "Some slides were not found. Choose their folder…",
            "It is remembered for this worklist.",
            lambda: ask_for_folder(self, "The folder that holds the slides", review.find_slides_in),
        )
        self.overview = unfocused_button(
            "Overview",
            "All slides as a table, a confusion matrix and a map.",
            lambda: show_overview(self.overview.isChecked()),
        )
        self.overview.setCheckable(True)
        done = row(self.progress, self.bar, self.overview, stretch=[1])
        self.overview.setVisible(not review.blind)
        self._menus = row(self.only, self.first, stretch=[0, 1])
        column_in(
            self, done, self._menus, self.slides, self.find, stretch=[2], gap=SPACING
        ).addStretch()

    def refresh(self) -> None:
        review = self._review
        done, total = review.progress()
        self.bar.setRange(0, total)
        self.bar.setValue(done)
        reading = "" if review.is_whole else "; reading the rest…"
        self.progress.setText(f"{done} of {total} reviewed{reading}")
        self.only.offer({None: "All slides", **review.criteria}, review.only)
        firsts = {name: f"First: {title}" for name, title in review.criteria.items()}
        usual = "Shuffled order" if review.blind else "Worklist’s order"
        self.first.offer({None: usual, **firsts}, review.first)
        for part in (self._menus, self.overview):
            part.setEnabled(review.is_whole)
        self.find.setVisible(review.lacks_slides)
        for part in (self._menus, self.slides):  # the overview's table takes their place
            part.setVisible(not self.overview.isChecked())
        if self.overview.isChecked():
            return
        lines = map(review.line, review.order)
        self.slides.show_rows(
            ((line.name, line.status, line.problem or line.name) for line in lines),
            review.order.index(review.current) if review.current in review.order else None,
        )
