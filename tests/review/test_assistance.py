"""Whether the model helps: the statistics, the table and the sentence, on simulated reviewers."""

import base64
import html
import re
from dataclasses import replace
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.stats import beta, binomtest, permutation_test, sem, t

from napari_ttis.core.records.digest import Digest
from napari_ttis.figures.report import write_report
from napari_ttis.io.results import load_result
from napari_ttis.review.assistance import assistance_of
from napari_ttis.review.assistance_table import assistance_table
from napari_ttis.review.log import Entry, ReviewStep
from napari_ttis.review.patient_statistics import (
    gain_interval,
    mcnemar,
    share_interval,
    sign_flip_test,
)
from napari_ttis.review.patients import patients_of
from napari_ttis.review.positive_class import positive_class
from napari_ttis.review.record import Record
from napari_ttis.review.verdict import p_value, verdict
from napari_ttis.review.worklist import Item, Worklist
from tests.figures.figure_cases import OLDER_RESULT

ALONE, PREDICTION, EXPLANATION = ReviewStep
ALL = "All reviewers"
NAMES = {"N": "Normal", "T": "Tumour", "X": "Other", "?": None}
DIGEST = Digest(
    fingerprint="now",
    class_names=("Tumour", "Normal"),
    prediction="Tumour",
    probability=0.9,
    all_patches="Tumour",
    views=(),
)


def entries_of(slide_id, prediction, answers, fingerprint="now"):
    """A letter for each step's answer, or a dash to skip the step. Only a change is entered."""
    about, given = {"slide_id": slide_id, "fingerprint": fingerprint}, None
    for step, letter in zip(ReviewStep, answers, strict=False):
        if letter == "-":
            continue
        if step is not ALONE:
            yield Entry(kind="reveal", step=step, **about)
        if letter != given:
            data = {"value": NAMES[letter], "prediction": NAMES[prediction]}
            yield Entry(kind="diagnosis", step=step, data=data, **about)
        given = letter


def study(slides, patients=None, reviewers="AB"):
    """Each slide is its label, its prediction and each reviewer's answers, as "T T NTT N-T"."""
    items, records = [], {}
    for number, slide in enumerate(slides):
        label, prediction, *answers = slide.split()
        others = (("case_id", f"P{patients[number]}"),) if patients else ()
        facts = {"label": NAMES[label], "others": others, "digest": DIGEST}
        items.append(Item(slide_id=f"s{number}", result_path=None, **facts))
        for name, own in zip(reviewers, answers, strict=False):
            for entry in entries_of(f"s{number}", prediction, own):
                records.setdefault(name, Record()).add(entry)
    return Worklist(Path(), tuple(items)), records


def judged(*arguments, **options):
    return assistance_of(*study(*arguments, **options))


def cells(assistance, reviewer, *headings):
    """Give those columns of a reviewer's rows, by step."""
    columns, rows = assistance_table(assistance)
    own = [dict(zip(columns, row, strict=True)) for row in rows if row[0] == reviewer]
    return {row["Step"]: [row[heading] for heading in headings] for row in own}


@pytest.mark.parametrize(("helped", "harmed"), list(product((0, 1, 6, 40), (0, 1, 7, 700))))
def test_with_one_answer_a_patient_all_is_scipys(helped, harmed):
    gains = np.repeat([1, -1, 0], [helped, harmed, 5])
    patients = np.arange(len(gains))
    p = binomtest(helped, helped + harmed).pvalue if helped + harmed else 1
    assert mcnemar(helped, harmed) == pytest.approx(p, rel=1e-9, abs=0)
    assert sign_flip_test(gains, patients) == pytest.approx(p, rel=1e-9, abs=0)
    padded = np.r_[gains, 1, -1]
    reach = t.ppf(0.975, len(gains) - 1) * sem(padded)
    expected = np.clip(padded.mean() + np.array([-reach, reach]), -1, 1)
    assert gain_interval(gains, patients)[1:] == pytest.approx(expected)
    exact = binomtest(helped, len(gains)).proportion_ci()
    assert share_interval(gains > 0, patients)[1:] == pytest.approx(exact)


@pytest.mark.parametrize("seed", range(8))
def test_the_test_by_patient_tries_every_flip(seed):
    random = np.random.default_rng(seed)
    gains, patients = random.choice([-1, 0, 1, 1], 30), random.integers(9, size=30)
    nets = [gains[patients == patient].sum() for patient in range(9)]
    exact = permutation_test([nets], np.sum, permutation_type="samples", n_resamples=np.inf)
    assert sign_flip_test(gains, patients) == pytest.approx(exact.pvalue)


@pytest.mark.parametrize("right", [0, 3, 8])
def test_copies_of_a_patients_answer_do_not_narrow_the_interval(right):
    hits, patients = np.repeat(np.arange(8) < right, 5), np.repeat(np.arange(8), 5)
    found = share_interval(hits, patients)
    assert found[1:] == pytest.approx(binomtest(right, 8).proportion_ci(), abs=0.01)
    assert found == share_interval(hits[::-1], patients[::-1])


def test_intervals_over_patients_worked_by_hand():
    # Ten patients of six answers, of which 6, 6, 5, 5, 5, 4, 4, 4, 3 and 3 count: 45 of 60.
    sums, patients = np.array([6, 6, 5, 5, 5, 4, 4, 4, 3, 3]), np.arange(10).repeat(6)
    hits = (np.arange(6) < sums[:, None]).ravel()
    variance = 10.5 / 9 * 10 / 60**2
    count = 0.75 * 0.25 / variance * (t.ppf(0.975, 59) / t.ppf(0.975, 9)) ** 2
    found, missed = 0.75 * count, 0.25 * count
    expected = 0.75, beta.ppf(0.025, found, missed + 1), beta.ppf(0.975, found + 1, missed)
    assert share_interval(hits, patients) == pytest.approx(expected)

    residuals = np.r_[sums, 1, -1] - np.r_[[6] * 10, 1, 1] * 45 / 62
    reach = t.ppf(0.975, 9) * np.sqrt(12 / 11 * (residuals @ residuals)) / 62
    expected = 0.75, 45 / 62 - reach, 45 / 62 + reach
    assert gain_interval(hits.astype(int), patients) == pytest.approx(expected)


WORKED = [
    "T T NTT TTT",  # A is helped by the prediction
    "T T NNT NTT",  # A by the explanation, and B by the prediction
    "T N TNN TTT",  # A is swayed
    "T N NNN ?NT",  # A errs as the model does; B follows it, and then sees better
    "N N ??N NNN",
    "N T NTN NN?",  # A is swayed for one step, and B ends unsure
]


def test_a_table_worked_by_hand():
    found = judged(WORKED, patients=[1, 1, 2, 2, 3, 4])
    counts = "Answers", "Right", "Unsure", "Helped", "Harmed", "Sensitivity", "Specificity"
    assert cells(found, "A", *counts) == {
        "Alone": [6, 2, 1, None, None, 1 / 4, 1 / 2],
        "Prediction": [6, 1, 1, 1, 2, 1 / 4, 0],
        "Explanation": [6, 4, 0, 3, 1, 2 / 4, 1],
    }
    assert cells(found, ALL, *counts) == {
        "Alone": [12, 6, 2, None, None, 3 / 8, 3 / 4],
        "Prediction": [12, 6, 1, 2, 2, 4 / 8, 2 / 4],
        "Explanation": [12, 9, 1, 5, 2, 6 / 8, 3 / 4],
    }
    wrong = "Model accuracy", "Followed", "Model wrong", "Swayed", "Model wrong and right alone"
    assert cells(found, ALL, *wrong) == {
        "Alone": [0.5, 1, 6, None, None],
        "Prediction": [0.5, 4, 6, 2, 4],
        "Explanation": [0.5, 2, 6, 1, 4],
    }
    # The patients' net gains are 3, 0, 1 and -1. Six of their eight flips add up to 3 or beyond.
    tests = "Slides", "Patients", "Gain", "p McNemar", "p by patient"
    assert cells(found, ALL, *tests)["Explanation"] == pytest.approx([6, 4, 0.25, 58 / 128, 6 / 8])
    beyond = "Helped beyond prediction", "Harmed beyond prediction", "Positive class"
    assert cells(found, ALL, *beyond)["Explanation"] == [4, 1, "Tumour"]
    assert found.notes == ()


def test_confidence_and_time_are_of_the_answers_that_have_them():
    worklist, _ = study(["T T"] * 3)
    entries = []
    for slide_id, seconds in (("s0", 2), ("s1", 7), ("s2", None)):
        first, *later = entries_of(slide_id, "T", "TTT")
        entries += [first, replace(first, kind="confidence", data={"value": "low"})]
        entries += [replace(first, kind="time", data={"seconds": seconds})] if seconds else []
        entries += later
    entries.append(replace(entries[-1], kind="confidence", data={"value": "high"}))
    found = assistance_of(worklist, {"A": Record(entries)})
    assert cells(
        found, "A", "Confidence low", "Confidence high", "Timed answers", "Median seconds"
    ) == {"Alone": [3, 0, 2, 4.5], "Prediction": [3, 0, 0, None], "Explanation": [2, 1, 0, None]}


def test_unfinished_slides_are_left_out_of_every_step():
    found = judged(["T T NTT NT", "T T TT TT", "T T T"])
    headings = "Answers", "Accuracy", "Left out as unfinished"
    expected = {"Alone": [1, 0, 2], "Prediction": [1, 1, 2], "Explanation": [1, 1, 2]}
    assert cells(found, "A", *headings) == expected
    assert cells(found, "B", *headings) == {"Alone": [2, 0.5, 0], "Prediction": [2, 1, 0]}
    assert "lack a blinded answer at the last step: 4." in found.notes[0]


def test_two_answer_reviews_count_and_say_what_they_showed():
    found = judged(["T T TTT N-T"] * 6)
    assert list(cells(found, "B")) == ["Alone", "Explanation"]
    assert cells(found, ALL, "Answers", "Accuracy alone", "Helped", "From older reviews") == {
        "Alone": [12, None, None, 6],
        "Prediction": [6, 1, 0, 0],
        "Explanation": [12, 0.5, 6, 6],
    }
    assert "two-answer review: 6. The true label may have been on screen" in found.notes[0]
    assert re.match("Accuracy rose.*on screen for 6 of the 12 later answers", verdict(found))


def test_a_slide_counts_once_with_the_prediction_that_was_seen():
    worklist, _ = study(["T T"] * 2)
    lost = replace(worklist.items[1], digest=None, label="tumour")
    entries = [
        *entries_of("s0", "T", "N"),
        *entries_of("s0", "N", "TNN", fingerprint="earlier"),
        *entries_of("s1", "N", "TTT", fingerprint="earlier"),
    ]
    found = assistance_of(Worklist(Path(), (worklist.items[0], lost)), {"A": Record(entries)})
    last = cells(found, "A", "Answers", "Right", "Model accuracy", "Swayed")["Explanation"]
    assert last == [2, 1, 0, 1]


@pytest.mark.parametrize(
    ("slide", "reason"),
    [
        ("T T --T", "answered blinded"),
        ("? T NTT", "has no label"),
        ("X T NTT", "has a label that is not one of the model's classes"),
        ("T ? N-T", "has no model's prediction"),
        ("T T XTT", "was answered on a result with other classes"),
    ],
)
def test_what_cannot_be_judged_is_left_out_with_its_reason(slide, reason):
    nothing, something = judged([slide]), judged([slide, "T T NTT"])
    assert assistance_table(nothing) == (assistance_table(something)[0], [])
    assert re.fullmatch(f"There is nothing to tell .*{reason}.", verdict(nothing))
    assert cells(something, "A", "Answers")["Alone"] == [1]
    assert something.notes[0].endswith(f"{reason}: 1.")


@pytest.mark.parametrize(
    ("slides", "patients", "start"),
    [
        (["T T N"], None, "There is nothing to tell"),
        (["T T NTT"] * 5, None, "There are too few slides to tell"),
        (["T T NTT NTT"] * 20, [1, 2, 3, 4] * 5, "There are too few slides to tell"),
        (["T T TTT"] * 60, None, "There are too few slides to tell"),
        (["T T TTT"] * 100, None, "Any change that the model made to accuracy is under 5 points"),
        (["T T NTT"] * 6, None, "The model helped: on 6 slides of 6 patients, 1 reviewer was"),
        (
            ["T T NTT"] * 16 + ["T T TTT"] * 54,
            [*range(6), *[6] * 10, *[*range(6)] * 9],
            "The model seems to have helped",
        ),
        (["T N TNN"] * 6, None, "The model did harm"),
    ],
)
def test_the_sentence_claims_no_more_than_the_patients_show(slides, patients, start):
    assert verdict(judged(slides, patients)).startswith(start)


def test_rounding_keeps_a_p_on_its_side():
    written = [p_value(p) for p in (0.0004, 0.0312, 0.0498, 0.0502, 1)]
    assert written == ["<\xa00.001", "0.031", "<\xa00.05", "0.050", "1.00"]


@pytest.mark.parametrize(
    "pair",
    [
        *("Normal/Tumour", "benign/malignant", "Benign tumour/Malignant tumour", "HER2-/HER2+"),
        *(
            "no_tumor/tumor",
            "Nontumour/Tumour",
            "normal/abnormal",
            "WT/BRAF",
            "0/1",
            "other/cancer",
        ),
        *("unmutated/mutated", "MSI-L/MSI-H"),
        *("non-malignant/malignant", "benign/non-benign", "low grade/high grade"),
    ],
)
def test_sensitivity_is_for_the_disease_in_any_order(pair):
    negative, positive = pair.split("/")
    assert positive_class([negative, positive]) == positive_class([positive, negative]) == positive


def test_other_classes_go_by_their_order_and_three_have_no_sensitivity():
    assert positive_class(["LUSC", "LUAD"]) == "LUAD"
    assert positive_class(["Grade 1", "Grade 3"]) == "Grade 3"
    assert positive_class(["Normal", "Tumour", "Other"]) is None


@pytest.mark.parametrize(
    ("heading", "rows", "groups", "note"),
    [
        ("Patient ID", "a:p1 b:P1 c:7 d:7.0", "0022", None),
        ("case_id", "a:a b:a c:c", "002", None),
        ("case_id", "a:a b:b", "01", "names no patients"),
        ("MRN", "7:NA b:NA c:7 d:", "0123", "each count as one: 3"),
        ("site", "TCGA-AB-1234-01:x TCGA-AB-1234-02:y TCGA-AB-9999-01:z", "002", None),
        ("block_no", "a:1 b:1 c:2 d:2", "0123", "block_no looks like patients"),
    ],
)
def test_patients_come_from_the_table_or_the_barcodes(heading, rows, groups, note):
    pairs = (row.split(":") for row in rows.split())
    items = [Item(slide_id=s, result_path=None, others=((heading, cell),)) for s, cell in pairs]
    patients, notes = patients_of(items)
    keys = list(patients.values())
    assert "".join(str(keys.index(key)) for key in keys) == groups
    assert note in notes[-1] if note else not notes


@pytest.mark.parametrize("hide_names", [False, True])
def test_the_report_leads_with_it_and_names_stay_text(tmp_path, hide_names):
    typed = "<b>$x^2$ & Roe"
    found, path = judged(WORKED, reviewers=[ALL, typed]), tmp_path / "a.html"
    result = replace(load_result(OLDER_RESULT), coords=None, patch_size=None)
    tables = {"Answers": ([], [])}
    write_report(
        [(result, None)], path, assistance=found, review_tables=tables, hide_names=hide_names
    )
    page = path.read_text("utf-8").partition("<main>")[2]
    assert html.unescape(re.search("<p[^>]*>(.*?)</p>", page)[1]) == verdict(found)
    svg = base64.b64decode(re.search(r'svg\+xml;base64,(.*?)"', page)[1])
    texts = [text for text in ElementTree.fromstring(svg).itertext() if text.strip()]
    titles = [ALL, "Reviewer 1", "Reviewer 2"] if hide_names else [ALL, f"{ALL} (a person)", typed]
    assert [text for text in texts if text in titles] == titles
    assert list(map(html.unescape, re.findall('rowspan="3">(.*?)<', page)))[:3] == titles
    assert ("Roe" in page + svg.decode()) != hide_names
