import dataclasses
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.core.engine import Engine
from napari_ttis.core.explaining.completion import Wanted, complete
from tests.cases import OrderedModel, as_before_blend_evidence, make_bag, seeded
from tests.files import garble_text, truncated, write_case


def plain(value):
    if dataclasses.is_dataclass(value):
        value = vars(value)
    return {key: plain(item) for key, item in value.items()} if isinstance(value, dict) else value


def result_of(case):
    model = ttis.load_model(case.model, class_names=["<b>é", "=1+1", "病理"])
    return ttis.run(ttis.read_bag(case.embeddings, slide=case.slide), model)


def what_if():
    bag, model = make_bag(60), seeded(OrderedModel)
    result = ttis.run(bag, model)
    after = ttis.what_if(bag, model, result, keep=result.subclusters < result.subclusters.max())
    return complete(Engine(bag, model), after, Wanted(seeds=2, deletion_curve=True))


@pytest.mark.parametrize(
    "make",
    [
        result_of,
        lambda case: ttis.run(ttis.Bag(case.bag.features[:1])),
        lambda case: ttis.run(make_bag(patch_size=10.5), seeded(OrderedModel), keep=range(5, 90)),
        lambda case: what_if(),
        lambda case: ttis.run(make_bag(60), seeded(OrderedModel), evidence=False),
        lambda case: as_before_blend_evidence(result_of(case)),
    ],
    ids=["from files", "bare", "custom model on some rows", "what-if", "left out", "older"],
)
def test_a_result_comes_back_whole(tmp_path, case, make):
    result = make(case)
    ttis.save_result(result, tmp_path / "a.ttis")
    loaded = ttis.load_result(str(tmp_path / "a.ttis"))
    np.testing.assert_equal(plain(loaded), plain(result))
    assert list(loaded.views) == list(result.views)
    assert loaded.model == result.model


def test_inputs_are_found_after_the_folder_moves(tmp_path):
    (before := tmp_path / "before").mkdir()
    ttis.save_result(result_of(write_case(before)), before / "a.ttis")
    after = shutil.move(before, tmp_path / "after")
    assert ttis.load_result(after / "a.ttis").slide.source.path == after / "case.1.tiff"


def test_a_failed_save_destroys_nothing(tmp_path, case, monkeypatch):
    result, path = result_of(case), tmp_path / "a.ttis"
    with pytest.raises(ttis.InputError, match="is an input"):
        ttis.save_result(result, case.embeddings)
    with pytest.raises(ttis.InputError, match="Cannot write"):
        ttis.save_result(result, tmp_path / "absent" / "a.ttis")

    def full_disk(*args, **kwargs):
        raise OSError(28, "full")

    path.write_text("earlier")
    monkeypatch.setattr(h5py.Group, "create_dataset", full_disk)
    with pytest.raises(ttis.InputError, match="No space left"):
        ttis.save_result(result, path, overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_bad_files_are_named(tmp_path, case):
    ttis.save_result(result_of(case), newer := tmp_path / "newer.ttis")
    cut = truncated(newer, tmp_path)
    with h5py.File(newer, "a") as file:
        file.attrs["format_version"] = 6
    for path, message in [(cut, "truncated"), (newer, "Upgrade"), (case.embeddings, "not a TTIS")]:
        with pytest.raises(ttis.InputError, match=f"{path.name}.*{message}"):
            ttis.load_result(path)


def test_another_tools_damaged_file_is_refused(tmp_path):
    with h5py.File(path := tmp_path / "a.ttis", "w") as file:
        file.attrs["format"] = "another"
    garble_text(path)
    with pytest.raises(ttis.InputError, match=r"a\.ttis.*garbled"):
        ttis.load_result(path)


def test_a_changed_byte_never_changes_a_number_silently(tmp_path, case):
    result, path = result_of(case), tmp_path / "a.ttis"
    ttis.save_result(result, path)
    whole, refused = path.read_bytes(), 0
    for position in np.random.default_rng(0).integers(len(whole), size=60):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 16]) + whole[position + 1 :])
        try:
            np.testing.assert_equal(plain(ttis.load_result(path)), plain(result))
        except ttis.InputError:
            refused += 1
    assert refused > 30


def test_format_version_1_still_opens():
    result = ttis.load_result(Path(__file__).parents[1] / "fixtures" / "result-v1.ttis")
    assert (result.slide_id, result.class_names) == ("case.1", ("a", "b", "c"))
    assert (result.patches, result.k, result.patch_size, result.slide.mpp) == (400, 6, 64, 0.5)
    assert [len(view.indices) for view in result.views.values()] == [120] * 3
    assert result.probabilities == pytest.approx([0.7769455, 0.1831058, 0.0399487], abs=1e-6)
    assert result.slide.thumbnail.shape == (425, 525, 3)
    assert result.explained is result.baseline
    assert result.baseline.evidence_method == "each patch's own logit"


def test_format_version_2_still_opens():
    result = ttis.load_result(Path(__file__).parents[1] / "fixtures" / "result-v2.ttis")
    assert (len(result.clusters), result.held.subclusters.max(), result.budget) == (60, 3, 18)
    assert (result.explained.evidence_method, list(result.seeds)) == (
        "integrated gradients",
        [0, 1],
    )
    assert result.excluded.tolist() == np.flatnonzero(result.held.subclusters == 3).tolist()
    numbers = [result.probabilities[0], result.original_baseline.probabilities[0]]
    numbers += [np.nansum(result.baseline.evidence(0)), len(result.decisive.rows)]
    assert numbers == pytest.approx([0.2902323, 0.3267323, -0.1633045, 5.0], abs=1e-6)


def test_format_version_4_still_opens():
    result = ttis.load_result(Path(__file__).parents[1] / "fixtures" / "result-v4.ttis")
    numbers = [result.evidence(0).sum(), result.views["class"].evidence(0).sum()]
    numbers += [result.deletion.fall["scores"], *result.hotspots().iloc[0]]
    assert numbers == pytest.approx(
        [-0.2419146, -0.3470378, 0.7103078, 57, 64, 128, 0.507285, 0.3046306, 0.6309686], abs=1e-6
    )


def test_format_version_5_still_opens():
    result = ttis.load_result(Path(__file__).parents[1] / "fixtures" / "result-v5.ttis")
    patient = result.patient
    assert (patient.name, [slide.slide_id for slide in patient.slides]) == ("P1", ["a", "b"])
    numbers = [patient.output[0], patient.baseline[0], *patient.evidence(result.task, 0)]
    assert numbers == pytest.approx([0.6052117, 0.5720177, 0.668961, 0.687051], abs=1e-6)


def test_a_risk_of_format_version_5_still_opens():
    result = ttis.load_result(Path(__file__).parents[1] / "fixtures" / "result-v5-survival.ttis")
    assert result.probabilities is None
    numbers = [result.value, result.baseline.value, result.task.median, result.evidence().sum()]
    numbers.append(result.deletion.fall["scores"])
    assert numbers == pytest.approx([-0.317055, -0.341745, -0.9, 0.57923, 0.162345], abs=1e-6)
