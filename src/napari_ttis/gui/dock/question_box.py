"""A question for the user, with a button for each answer."""

from functools import partial

from qtpy.QtWidgets import QPushButton, QSizePolicy, QWidget

from napari_ttis.gui.kit.widgets import callout, form_in, set_tip
from napari_ttis.workspace.explore.runs import Question, Runs


class QuestionBox(QWidget):
    def __init__(self, workspace: Runs) -> None:
        super().__init__()
        self._workspace, self._form = workspace, form_in(self)
        self._shown: Question | None = None
        self.text = callout("#0a6fc2")
        self.buttons: dict[str, QPushButton] = {}
        self._form.addRow(self.text)

    def refresh(self) -> None:
        question = self._workspace.question
        self.setVisible(question is not None)
        if question is None or question is self._shown:
            return
        for button in self.buttons.values():
            self._form.takeRow(button)
            button.deleteLater()
        self._shown, self.buttons = question, {}
        self.text.setText(question.text)
        for words in question.answers:
            button = self.buttons[words] = QPushButton(words.replace("&", "&&"))
            button.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
            button.clicked.connect(partial(self._answer, words))
            set_tip(button, words)
            self._form.addRow(button)

    def _answer(self, words: str, _checked: bool = False) -> None:
        self._workspace.answer(words)
