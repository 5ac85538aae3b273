"""The worklist: progress, filter, order and the slides."""

from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QProgressBar, QWidget

from napari_ttis.gui.kit.widgets import row, text_label
from napari_ttis.gui.review.parts import Menu, Rows, button, stack
from napari_ttis.workspace.review.session import Review


class ListPanel(QWidget):
    def __init__(self, review: Review) -> None:
        super().__init__()
        self._review = review
        self.bar = QProgressBar(textVisible=False, maximumHeight=6)
        self.bar.setStyleSheet(
            "QProgressBar { background: rgba(128, 128, 128, 60); border: none; padding: 0; }"
            "QProgressBar::chunk { background: #0a6fc2; }"
        )
        self.progress = text_label(wrap=False)
        self.only, self.first = Menu("Which slides to list."), Menu("Which slides come first.")
        self.only.chosen.connect(lambda name: review.arrange(name, review.first))
        self.first.chosen.connect(lambda name: review.arrange(review.only, name))
        self.slides = Rows(least_rows=3, stretched=0)
        self.slides.chosen.connect(lambda index: review.go_to(review.order[index]))
        self.find = button(
            "Some slides were not found. Choose their folder…",
            "It is remembered for this worklist.",
            self._ask_for_slides,
        )
        stack(
            self,
            row(self.progress, self.bar, stretch=[1]),
            row(self.only, self.first, stretch=[0, 1]),
            self.slides,
            self.find,
        )

    def refresh(self) -> None:
        review = self._review
        done, total = review.progress()
        self.bar.setRange(0, total)
        self.bar.setValue(done)
        self.progress.setText(f"{done} of {total} reviewed")
        self.only.offer({None: "All slides", **review.criteria}, review.only)
        firsts = {name: f"First: {title}" for name, title in review.criteria.items()}
        usual = "Shuffled order" if review.blind else "Worklist’s order"
        self.first.offer({None: usual, **firsts}, review.first)
        lines = map(review.line, review.order)
        self.slides.show_rows(
            ((line.name, line.status, line.problem or line.name) for line in lines),
            review.order.index(review.current) if review.current in review.order else None,
        )
        self.find.setVisible(review.lacks_slides)

    def _ask_for_slides(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "The folder that holds the slides"):
            self._review.find_slides_in(Path(folder))
