"""The command that the Export dialog shows names a file only while that holds the result."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.figures import exporting
from napari_ttis.figures.commands import UNSAVED, command_line
from napari_ttis.figures.options import FigureOptions
from napari_ttis.figures.subjects import subjects_for
from napari_ttis.io.results import save_result
from tests.figures.figure_cases import make_subject


def scores_of(result):
    return {"Ki-67": np.arange(result.patches, dtype=float)}


CHANGES = {
    "removed": lambda result, path: path.unlink(),
    "damaged": lambda result, path: path.write_bytes(b"no result"),
    "other classes": lambda result, path: save_result(result.with_class_names(("C", "D")), path),
    "other slide": lambda result, path: save_result(replace(result, slide_id="b"), path),
    "scores": lambda result, path: save_result(replace(result, scores=scores_of(result)), path),
}


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    return make_subject(tmp_path_factory.mktemp("commands"), (6, 5))


@pytest.fixture
def path(shown, tmp_path):
    save_result(shown.result, path := tmp_path / "a.ttis")
    return path


def command(subjects, suffix=".png"):
    return command_line(subjects, Path(f"out{suffix}"), FigureOptions(), "bounds")


def test_the_file_is_named_without_being_loaded_again(shown, path, monkeypatch):
    monkeypatch.delattr("napari_ttis.io.results.result_in")  # which any loading would need
    subjects = exporting.first_subjects(shown, path, with_other=False)
    assert command(subjects) == f"napari-ttis figure {path} --out out.png"


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_file_that_has_changed_is_not_named(shown, path, change):
    opened = exporting.first_subjects(shown, path, with_other=False)
    added = exporting.with_results([], [path])
    assert opened[0].saved_path == added[0].saved_path == path
    change(shown.result, path)
    opened_later = exporting.first_subjects(shown, path, with_other=False)
    for subjects in (opened, added, opened_later):
        assert command(subjects) == f"napari-ttis figure {UNSAVED} --out out.png"


@pytest.mark.parametrize("with_other", [False, True])
def test_no_file_holds_a_second_model(shown, path, with_other):
    compared = replace(shown, result=replace(shown.result, other=shown.result))
    subjects = exporting.first_subjects(compared, path, with_other=with_other)
    assert str(path) not in command(subjects)
    assert path in subjects[0].files


def test_no_file_holds_added_scores(shown, path):
    (subject,) = subjects_for([path], FigureOptions(), scores=[scores_of(shown.result)])
    assert list(subject.result.scores) == ["Ki-67"]
    assert subject.saved_path is None


def test_a_slide_that_the_file_does_not_lead_to_is_named(shown, path, tmp_path):
    slide = ttis.open_slide(shutil.copy(shown.slide.path, tmp_path / "moved.tiff"))
    moved = replace(shown, result=replace(shown.result, slide=slide.info), slide=slide)
    subjects = exporting.first_subjects(moved, path, with_other=False)
    assert command(subjects).endswith(f"--slide {slide.path}")
    assert command(subjects, ".csv").endswith("--out out.csv")

    save_result(replace(shown.result, slide=None), path)
    subjects = exporting.first_subjects(moved, path, with_other=False)
    assert command(subjects, ".csv").endswith(f"--slides {tmp_path}")
