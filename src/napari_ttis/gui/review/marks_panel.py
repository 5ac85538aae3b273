"""Tags and comments on patches, clusters and regions; measurements and stars."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QInputDialog, QWidget

from napari_ttis.core.words import counted
from napari_ttis.gui.kit.lists import ChoiceButtons, RowList
from napari_ttis.gui.kit.text_boxes import AutosaveBox
from napari_ttis.gui.kit.widgets import (
    SPACING,
    CompactMenu,
    column_in,
    row,
    text_label,
    unfocused_button,
)
from napari_ttis.review.findings import NO_VIEW, TARGETS, rows_of, title_of
from napari_ttis.review.log import Entry
from napari_ttis.wording.patch_facts import with_type
from napari_ttis.workspace.review.session import Review
from napari_ttis.workspace.review.slide_review import SlideReview

TAG_KEYS = "QWETAZXGB"
"""The keys that give tags. They lie under the left hand, clear of the canvas's own."""


class MarksPanel(QWidget):
    finding_wanted = Signal(object)
    star_wanted = Signal()
    meeting_wanted = Signal()

    def __init__(self, review: Review) -> None:
        super().__init__()
        self._review = review
        self.target = CompactMenu("What a click on the slide selects.")
        self.target.offer({name: f"Click a {name}" for name in TARGETS}, TARGETS[0])
        self.star = unfocused_button("S  ★", "Star this field of view (S).", self.star_wanted.emit)
        self.meeting = unfocused_button(
            "", "Show all starred fields full-screen, without names.", self.meeting_wanted.emit
        )
        self.edit = unfocused_button("Tags…", "Edit the list of tags.", self._edit_tags)
        self.selected = text_label()
        self.tags = ChoiceButtons(self.tag, height=14)
        self.comment = AutosaveBox("Comment on it (Shift+N)", lines=1)
        self.remove = unfocused_button(
            "Remove", "Remove the selected finding (Delete).", self.remove_selected
        )
        self.findings = RowList(least_rows=3, stretched=1)
        self.findings.chosen.connect(self._on_row)
        tools = row(self.target, self.star, self.meeting, self.edit, stretch=[0])
        self._words = row(self.comment, self.remove, stretch=[0])
        column_in(self, tools, self.selected, self.tags, self._words, self.findings, gap=SPACING)

    def select_patches(self, clicked: int | None) -> None:
        if (slide_review := self._review.slide_review) is not None:
            slide_review.select_patches(self.target.value, clicked)

    def tag(self, index: int) -> None:
        slide_review, tags = self._review.slide_review, self._review.journal.record.tags
        chosen = slide_review.selection if slide_review else None
        if slide_review and chosen and chosen.kind == "mark" and index < len(tags):
            slide_review.annotate(chosen, tag=tags[index])
        self.refresh()

    def remove_selected(self) -> None:
        if (slide_review := self._review.slide_review) is not None:
            self.comment.flush()
            slide_review.remove_selected()

    def refresh(self) -> None:
        review, slide_review = self._review, self._review.slide_review
        chosen, tags = slide_review.selection if slide_review else None, review.journal.record.tags
        if slide_review is not None and chosen is not None:
            self.comment.bind(
                (slide_review, chosen.subject),
                chosen.data.get("comment") or "",
                lambda text: slide_review.annotate(chosen, comment=text),
            )
        else:
            self.comment.bind(None, "", None)
        self.meeting.setText(f"Show {(stars := len(review.stars()))} ★")
        self.meeting.setEnabled(stars > 0)
        self.star.setEnabled(slide_review is not None)
        self.target.setEnabled(slide_review is not None and not slide_review.is_hidden)
        self.selected.setText(_description(slide_review, chosen))
        tag = chosen and chosen.data.get("tag")
        self.tags.offer(
            [(name, TAG_KEYS[i : i + 1]) for i, name in enumerate(tags)],
            tags.index(tag) if tag in tags else None,
        )
        self.tags.setVisible(chosen is not None and chosen.kind == "mark")
        self._words.setVisible(chosen is not None)
        findings = slide_review.work.findings if slide_review else {}
        subjects = list(findings)
        self.findings.setVisible(bool(findings))
        is_kept = chosen is not None and chosen.subject in findings
        self.remove.setEnabled(is_kept)
        self.findings.show_rows(
            map(_row_of, findings.values()),
            subjects.index(chosen.subject) if chosen and is_kept else None,
        )

    def _on_row(self, index: int) -> None:
        if (slide_review := self._review.slide_review) is not None:
            finding = list(slide_review.work.findings.values())[index]
            slide_review.select(finding.subject)
            self.finding_wanted.emit(finding)

    def _edit_tags(self) -> None:
        text, is_accepted = QInputDialog.getMultiLineText(
            self,
            "Tags",
            "One tag a line. Marks that you have made keep their tags.",
            "\n".join(self._review.journal.record.tags),
        )
        tags = list(dict.fromkeys(filter(None, map(str.strip, text.splitlines()))))
        if is_accepted and tags:
            self._review.set_tags(tags)


def _description(slide_review: SlideReview | None, chosen: Entry | None) -> str:
    if slide_review is None or chosen is None:
        click = "" if slide_review is None or slide_review.is_hidden else "click a patch, or "
        return f"To tag, {click}draw a region (D)."
    title, result = title_of(chosen), slide_review.result
    if chosen.kind != "mark" or result is None:
        return title
    if "number" in chosen.data:  # which a drawn region has not
        rows = rows_of(result, chosen.data["target"], chosen.data["number"])
        title = with_type(title, result, rows)
    kept = {view: count for view, count in chosen.data["kept"].items() if count}
    if chosen.data["target"] == "patch":
        return f"{title}, kept by {', '.join(kept) or 'no view'}"
    count = chosen.data["patches"]
    return f"{title}: {counted(count, 'patch')}, {count - kept.get(NO_VIEW, 0):,} kept"


def _row_of(finding: Entry) -> tuple[str, str, str]:
    words = ": ".join(filter(None, map(finding.data.get, ("tag", "comment"))))
    return title_of(finding), words, words
