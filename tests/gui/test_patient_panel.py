import napari_ttis as ttis
from napari_ttis.core.records.headline import verdict
from tests.cohort.labelled import command
from tests.gui.test_review_dock import reviewers  # noqa: F401
from tests.workspace.test_other_slides import A, B, write_patient


def lines_of(panel):
    return [[cell.text() for cell in line] for line in panel.lines if line[0].isVisible()]


def test_the_dock_shows_the_patient_and_a_click_opens_the_other_slide(window, tmp_path):
    cases = write_patient(tmp_path)
    window.run(cases[0])
    panel = window.page.result_panel.patient
    patient = ttis.run_patient([case.embeddings for case in cases], cases[0].model)
    assert panel.title.text() == f"The patient, from 2 slides: {verdict(patient.blend)}"
    parts = patient.evidence_by_slide()
    shares = [f"{100 * part / abs(parts).sum():.0f}\xa0% of evidence" for part in parts]
    alone = [verdict(result.blend) for result in patient.slides]
    assert lines_of(panel) == [
        ["This slide", alone[0], shares[0]],
        ["01Z-00-DX2", alone[1], shares[1]],
    ]

    window.click(panel.lines[1][0])
    assert window.workspace.result.slide_id == B
    assert window.workspace.inputs.slide.path == cases[1].slide
    assert [line[0] for line in lines_of(panel)] == ["01Z-00-DX1", "This slide"]


def test_a_review_shows_the_patient_unless_it_is_blinded(reviewers, tmp_path):  # noqa: F811
    reviewer = reviewers()
    cases, out = write_patient(tmp_path), tmp_path / "out"
    command("run", tmp_path, "--model", cases[0].model, "--slides", tmp_path, "--out", out)
    reviewer.open(out)
    panel = reviewer.page.slide.patient
    assert (reviewer.name, panel.isVisible()) == (A, True)
    panel.lines[1][0].click()
    reviewer.settle()
    assert reviewer.name == B
    reviewer.page.slide.next.click()
    reviewer.settle()
    assert not panel.isVisible()

    reviewer.open(out, "Reviewer B", blind=True)
    review = reviewer.page.review
    review.go_to(A)
    reviewer.settle()
    review.slide_review.diagnose("Class 0")
    review.reveal()
    review.reveal()
    reviewer.settle()
    assert reviewer.page.slide.bars.isVisible()
    assert not reviewer.page.slide.patient.isVisible()
