import copy
import csv
import os
import shutil
import threading

import h5py
import numpy as np
import pytest
import torch

import napari_ttis as ttis
from napari_ttis.case.bag_files import embedding_files
from napari_ttis.case.scales import Scales
from napari_ttis.cohort import reading
from napari_ttis.cohort.batch import Batch, Recipe, folder, recipe
from napari_ttis.cohort.workers import Workers
from napari_ttis.core.engine import Engine
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.correction import Correction
from napari_ttis.figures.report import write_report
from napari_ttis.io import files
from napari_ttis.io.checkpoints import save_model
from tests.cases import make_bag, make_model
from tests.files import write_case, write_embeddings

ALL = {"a", "b", "c"}


class Cohort:
    def __init__(self, home):
        self.home, self.out = home, home / "out"
        (home / "features").mkdir(parents=True)
        for seed, name in enumerate(sorted(ALL)):
            self.write(name, seed)
        save_model(make_model(), home / "model.safetensors")

    def write(self, name, seed):
        bag = make_bag(60, seed=seed)
        write_embeddings(self.home / "features" / f"{name}.h5", bag.features, bag.coords)

    def model(self, **choices):
        return {None: ttis.load_model(self.home / "model.safetensors", **choices)}

    def run(self, slides=None, tell=lambda *_: None, **changes):
        """Give the slides that were computed."""
        self.outcomes = {}
        wanted = Recipe(**{"models": self.model(), "settings": ttis.Settings()} | changes)
        batch = Batch(embedding_files([self.home / "features"]), self.out, wanted, slides=slides)
        batch.run(Workers(), lambda *pair: (self.outcomes.update([pair]), tell(*pair)), print)
        return {name for name, done in self.outcomes.items() if getattr(done, "was_run", False)}

    @property
    def table(self):
        with (self.out / "predictions.csv").open(encoding="utf-8") as file:
            return {row["slide_id"]: row for row in csv.DictReader(file)}


@pytest.fixture
def cohort(tmp_path):
    return Cohort(tmp_path / "one" / "two" / "three")


def vectors(seed):
    return ClassVectors(vectors=np.random.default_rng(seed).normal(size=(2, 16)))


def test_a_second_run_reads_neither_inputs_nor_results(cohort, monkeypatch):
    assert cohort.run() == ALL
    table = (cohort.out / "predictions.csv").read_bytes()
    (cohort.out / "predictions.csv").unlink()
    for module, name in [(reading, "load_case"), (recipe, "load_result"), (folder, "load_result")]:
        monkeypatch.setattr(module, name, pytest.fail)
    assert (cohort.run(), cohort.outcomes) == (set(), {})
    assert (cohort.out / "predictions.csv").read_bytes() == table


@pytest.mark.parametrize("has_index", [True, False])
def test_each_choice_redoes_the_slides_once(cohort, has_index):
    cohort.run()
    choices = {}
    for change in [
        {"settings": ttis.Settings(ratio=0.5)},
        {"models": cohort.model(class_names=["x", "y", "z"])},
        {"models": cohort.model(options={"act": "gelu"}), "overwrite": True},
        {"guidance": vectors(0)},
        {"guidance": vectors(1)},
        {"correction": Correction(swap=True)},
        {"correction": Correction(dx=5)},
        {"patch_size": 32},
        {"patch_size": 64.0},
        {"patch_size": None, "correction": None},
        {"guidance": None},
        {"models": {}},
    ]:
        choices |= change
        for expected in (ALL, set()):
            if not has_index:
                (cohort.out / folder.INDEX).unlink()
            assert cohort.run(**choices) == expected, change
    assert cohort.run(**choices, device="cpu") == set()


def test_only_changed_inputs_are_redone(cohort):
    cohort.run()
    features = cohort.home / "features"
    before = (features / "a.h5").stat()
    cohort.write("a", seed=9)
    os.utime(features / "a.h5", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (features / "a.h5").stat().st_size == before.st_size
    (features / "b.h5").touch()
    cohort.write("d", seed=3)
    assert cohort.run() == {"a", "d"}
    expected = ttis.run(make_bag(60, seed=9), make_model())
    assert float(cohort.table["a"]["p(Class 1)"]) == expected.probabilities[1]

    (cohort.out / "b.ttis").unlink()
    shutil.copy(cohort.out / "a.ttis", cohort.out / "c.ttis")
    assert cohort.run() == {"b", "c"}
    save_model(make_model(seed=1), cohort.home / "model.safetensors")
    assert cohort.run(overwrite=True) == {*ALL, "d"}


def test_positions_kept_beside_the_features_count_as_inputs(cohort):
    bag, features = make_bag(60), cohort.home / "features"
    np.save(features / "n.npy", bag.features)
    cohort.run()
    for coords in (bag.coords, bag.coords + 64):
        np.save(features / "n_coords.npy", coords)
        assert cohort.run() == {"n"}
        np.testing.assert_array_equal(ttis.load_result(cohort.out / "n.ttis").coords, coords)

    (cohort.home / "patches").mkdir()
    with h5py.File(cohort.home / "patches" / "a.h5", "w") as file:
        file["coords"] = bag.coords
        file["coords"].attrs.update(patch_size=128, patch_level=0)
    assert cohort.run() == {"a"}
    assert ttis.load_result(cohort.out / "a.ttis").patch_size == 128


def test_a_slide_that_arrives_or_is_rescaled_is_redone(cohort, tmp_path):
    (slides := tmp_path / "slides").mkdir()
    case = write_case(cohort.home / "features", "s")
    cohort.run(slides)
    assert "No slide named s" in cohort.table["s"]["notes"]
    case.slide.rename(slides / case.slide.name)
    assert cohort.run(slides) == {"s"}
    assert "No slide" not in cohort.table["s"]["notes"]
    assert cohort.run(slides, scales=Scales({"s": 0.25})) == {"s"}
    assert ttis.load_result(cohort.out / "s.ttis").mpp == 0.25


def test_moved_inputs_are_pointed_to_but_not_redone(cohort):
    cohort.run()
    table = cohort.table
    cohort.home = shutil.copytree(cohort.home, cohort.home.with_name("elsewhere"))
    assert cohort.run() == set()
    assert ttis.load_result(cohort.out / "a.ttis").embeddings.path.is_relative_to(cohort.home)
    assert cohort.table == table


def test_a_fault_of_any_kind_fails_one_slide_and_marks_its_earlier_row(cohort, monkeypatch):
    cohort.run()

    def explainer(bag, *arguments, **keywords):
        if bag.slide_id == "a":
            raise MemoryError("12 GB")
        return Engine(bag, *arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(recipe, "Engine", explainer)
        assert cohort.run(settings=ttis.Settings(seed=1)) == {"b", "c"}
    assert "MemoryError: 12 GB" in str(cohort.outcomes["a"])
    assert [name for name, row in cohort.table.items() if "Out of date" in row["notes"]] == ["a"]
    assert cohort.run(settings=ttis.Settings(seed=1)) == {"a"}
    assert "Out of date" not in cohort.table["a"]["notes"]


def test_an_interrupted_run_never_leaves_a_table_that_contradicts_the_results(cohort):
    cohort.run()

    def interrupt(*_):
        assert not (cohort.out / "predictions.csv").exists()
        raise KeyboardInterrupt

    half = ttis.Settings(ratio=0.5)
    with pytest.raises(KeyboardInterrupt):
        cohort.run(tell=interrupt, settings=half)
    rows = [(row["kept_per_view"], "Out of date" in row["notes"]) for row in cohort.table.values()]
    assert rows == [("30", False), ("18", True), ("18", True)]
    with (cohort.out / folder.INDEX).open("a") as index:
        index.write('\n["b", ["cut sh')
    assert cohort.run(settings=half) == {"b", "c"}


def test_a_slide_computes_while_the_next_is_read_and_the_last_is_saved(cohort, monkeypatch):
    all_three, finished = threading.Barrier(3, timeout=10), []
    load_case, save_result, fold = reading.load_case, recipe.save_result, Bag._folded_rows

    def loading(*arguments, embeddings, **keywords):
        if embeddings.stem == "c":
            all_three.wait()
        return load_case(*arguments, embeddings=embeddings, **keywords)

    def computing(bag, *arguments, **keywords):
        if bag.slide_id == "b":
            assert not cohort.outcomes  # nothing is done before its file is whole
            all_three.wait()
        return Engine(bag, *arguments, **keywords)

    def saving(result, file):
        if result.slide_id == "a":
            all_three.wait()
        save_result(result, file)

    def fingerprinting(bag):
        assert threading.current_thread() is not threading.main_thread()
        return fold(bag)

    monkeypatch.setattr(reading, "load_case", loading)
    monkeypatch.setattr(recipe, "Engine", computing)
    monkeypatch.setattr(recipe, "save_result", saving)
    monkeypatch.setattr(Bag, "_folded_rows", fingerprinting)
    assert cohort.run(tell=lambda name, _: finished.append(name)) == ALL
    assert finished == ["a", "b", "c"]


def test_a_slide_is_recorded_without_waiting_for_the_next_and_outlasts_ctrl_c(cohort, monkeypatch):
    told = threading.Event()

    def computing(bag, *arguments, **keywords):
        if bag.slide_id == "b":
            assert told.wait(10)
            raise KeyboardInterrupt
        return Engine(bag, *arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(recipe, "Engine", computing)
        with pytest.raises(KeyboardInterrupt):
            cohort.run(tell=lambda *_: told.set())
    assert list(cohort.table) == ["a"]
    cohort.run()
    assert list(cohort.outcomes) == ["b", "c"]


def test_a_slide_that_cannot_be_saved_fails_alone_and_is_not_done(cohort, monkeypatch):
    def saving(result, file, save_result=recipe.save_result):
        if result.slide_id == "b":
            raise MemoryError
        save_result(result, file)

    with monkeypatch.context() as patch:
        patch.setattr(recipe, "save_result", saving)
        assert cohort.run() == set(cohort.table) == {"a", "c"}
    assert cohort.run() == {"b"}


def test_an_index_of_another_version_is_ignored_and_replaced(cohort, monkeypatch):
    cohort.run()
    table = cohort.table
    monkeypatch.setattr(folder, "_INDEX_VERSION", 0)
    assert (cohort.run(), set(cohort.outcomes)) == (set(), ALL)
    assert (cohort.run(), set(cohort.outcomes)) == (set(), set())
    assert cohort.table == table


def test_folders_are_listed_as_often_for_many_slides_as_for_few(cohort, tmp_path, monkeypatch):
    (slides := tmp_path / "slides" / "site").mkdir(parents=True)
    wanted, listings, scandir = Recipe(models={}, settings=ttis.Settings()), [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: (listings.append(path), scandir(path))[1])
    counts = []
    for count in (3, 300):
        files = {f"s{index}": cohort.home / "features" / f"s{index}.h5" for index in range(count)}
        for name in files:
            (slides / f"{name}.svs").touch()
        cohort.out.mkdir(exist_ok=True)
        listings.clear()
        assert len(Batch(files, cohort.out, wanted, slides=slides.parent).unfinished) == count
        counts.append(sum(map(os.path.isdir, listings)))
    assert 0 < counts[0] == counts[1]


def test_an_out_of_date_mark_stays_with_its_result_until_that_is_redone(cohort, tmp_path):
    cohort.run()
    features, earlier = cohort.home / "features", (cohort.out / "a.ttis").read_bytes()
    (features / "a.h5").write_text("cut")
    cohort.run()
    (features / "a.h5").unlink()
    cohort.run()
    assert [name for name, row in cohort.table.items() if "Out of date" in row["notes"]] == ["a"]
    assert (cohort.out / "a.ttis").read_bytes() == earlier
    write_report([(ttis.load_result(cohort.out / "a.ttis"), None)], tmp_path / "report.html")
    assert "Out of date" in (tmp_path / "report.html").read_text("utf-8")

    cohort.write("a", seed=0)
    assert cohort.run() == set()
    assert "Out of date" not in cohort.table["a"]["notes"]
    assert not any("Out of date" in note for note in ttis.load_result(cohort.out / "a.ttis").notes)


def test_a_run_is_refused_while_another_writes_into_its_folder(cohort):
    def meanwhile(slide_id, _):
        if slide_id == "a":
            other = copy.copy(cohort)
            with pytest.raises(ttis.InputError, match="Another command is writing into"):
                other.run(models=cohort.model(options={"act": "gelu"}), overwrite=True)
            with pytest.raises(ttis.InputError, match="Another command is writing into"):
                other.run()

    cohort.run(tell=meanwhile)
    assert len({row["model_id"] for row in cohort.table.values()}) == 1
    assert cohort.run(models=cohort.model(options={"act": "gelu"}), overwrite=True) == ALL


def test_a_run_stops_when_its_folder_is_gone(cohort):
    with pytest.raises(ttis.InputError, match=r"Cannot write .*b\.ttis"):
        cohort.run(tell=lambda *_: shutil.rmtree(cohort.out))
    assert list(cohort.outcomes) == ["a"]


def test_a_change_between_a_large_checkpoints_samples_is_noticed(cohort, monkeypatch):
    monkeypatch.setattr(files, "_SAMPLE_BYTES", 4)
    cohort.run()
    path, earlier = cohort.home / "model.safetensors", ttis.load_result(cohort.out / "a.ttis")
    model = make_model()
    with torch.no_grad():
        min(model.parameters(), key=torch.numel)[0] += 1
    save_model(model, path)
    assert files.source_of(path).fingerprint == earlier.model.source.fingerprint
    with pytest.raises(ttis.InputError, match="another model"):
        cohort.run()
    assert cohort.run(overwrite=True) == ALL
