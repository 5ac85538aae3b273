import re

import h5py
import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.case.scales import scales_for
from napari_ttis.cohort.reading import SlideFiles, SlideReader, cohort_scales
from tests.cohort.labelled import command
from tests.encoding.encoders import tissue, write_slide
from tests.files import write_embeddings


@pytest.fixture
def slides(tmp_path):
    """Only `stated` and `007` have a scale, of 0.5 µm/px."""
    (folder := tmp_path / "slides").mkdir()
    scales = {"stated": 0.5, "007": 0.5, "bare": None}
    return {
        name: write_slide(folder / f"{name}.tiff", tissue(), mpp) for name, mpp in scales.items()
    }


def table(tmp_path, text):
    (path := tmp_path / "scales.csv").write_text(text, encoding="utf-8")
    return path


def previewed(tmp_path, *arguments):
    return command("embed", *arguments, "--size", 32, "--preview", "--out", tmp_path / "out")


def test_one_number_serves_only_the_slides_that_state_no_scale(slides, tmp_path):
    done = previewed(tmp_path, tmp_path / "slides", "--mpp", 0.25)
    assert done.status == 0
    assert re.search(r"stated: \d+ patches of 32 px at 20×;", done.out)
    assert re.search(r"bare: .*\(64 px at 40×\)", done.out)
    assert "keep it (2): 007 (0.5 µm/px), stated (0.5 µm/px)" in done.out


def test_a_number_corrects_a_lone_slide_and_says_so(slides, tmp_path):
    done = previewed(tmp_path, slides["stated"], "--mpp", "0,25")
    assert "(64 px at 40×)" in done.out
    assert "replaces the stated scale of stated (0.5 µm/px)" in done.out


def test_a_number_that_could_only_be_meant_to_correct_several_is_refused(slides):
    del slides["bare"]
    with pytest.raises(ttis.InputError, match=r"stated \(0.5 µm/px\).*a table"):
        scales_for(0.25, slides)
    assert scales_for(0.499, slides).by_slide == {}


@pytest.mark.parametrize(
    "text",
    [
        "wsi,mpp\nslides/stated.tiff,0.25\n007.tiff,\nbare.tiff,1\n",
        "\ufeffSlide ID;µm/px\r\nSTATED;0,25\r\n;\r\n007;NA\r\nbare;1,0\r\n",
        "Scans\n\nMPP\tFile name\n0.25 µm\tD:\\scans\\stated.svs\n1e0\tbare\n",
        "wsi,mpp\nothers/stated.tiff,2\nslides/stated.tiff,0.25\nbare,1\nbare,1.0\n",
    ],
)
def test_a_table_corrects_the_slides_that_it_names(slides, tmp_path, text):
    assert scales_for(table(tmp_path, text), slides).by_slide == {"stated": 0.25, "bare": 1}


def test_rows_of_no_slide_are_named(slides):
    scales = scales_for({"bare": 1, "statd": 0.25}, slides)
    assert scales.notes == ("Scales given for no slide here (1): statd.",)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("wsi\nbare.tiff\n", "no column headed mpp"),
        ("wsi,mpp\nbare,40x\n", "in line 2 of .* is '40x'"),
        ("wsi,mpp\nbare,0\n", "in line 2 of .* is 0.0"),
        ("wsi,mpp\nbare,1\n,0.5\n", "line 3 of .* has no slide"),
        ("wsi,mpp\nbare,1\nbare.tiff,0.5\n", "bare both 0.5 and 1"),
        ("wsi,mpp\nother,1\n", "names none of the slides"),
        ("wsi,mpp\nbare,1\n7,1\n", "007 without its zeros"),
    ],
)
def test_a_table_that_leaves_doubt_is_refused(slides, tmp_path, text, message):
    with pytest.raises(ttis.InputError, match=message):
        scales_for(table(tmp_path, text), slides)


def test_run_gives_each_result_its_own_scale_and_follows_the_table(slides, tmp_path):
    (bags := tmp_path / "bags").mkdir()
    for name in slides:
        features = np.random.default_rng(0).normal(size=(4, 8))
        write_embeddings(
            bags / f"{name}.h5", features, [(64, 64), (128, 64), (64, 128), (128, 128)]
        )

    def scales(mpp):
        flags = ("--slides", tmp_path / "slides", "--out", tmp_path / "out", "--mpp", mpp)
        assert command("run", bags, *flags).status == 0
        return [ttis.load_result(tmp_path / "out" / f"{name}.ttis").mpp for name in slides]

    assert scales(0.25) == [0.5, 0.5, 0.25]
    assert scales(table(tmp_path, "wsi,mpp\nstated.tiff,1\n")) == [1, 0.5, None]
    assert scales(table(tmp_path, "wsi,mpp\nstated.tiff,2\n")) == [2, 0.5, None]


def test_without_the_slides_one_number_may_not_contradict_the_embeddings(tmp_path):
    with h5py.File(file := tmp_path / "a.h5", "w") as h5:
        h5["features"], h5["coords"] = np.eye(2), [(0, 0), (256, 0)]
        h5["coords"].attrs.update(
            patch_size=256, patch_size_level0=256, level0_magnification=20, target_magnification=20
        )

    def read(mpp):
        reader = SlideReader(scales=cohort_scales(mpp, ["a", "b"], None))
        return reader.read(SlideFiles(file, None, None))

    read(0.46)
    read({"a": 0.25})
    with pytest.raises(ttis.InputError, match=r"about 0\.5 µm/px, but --mpp is 0\.25"):
        read(0.25)


def test_python_gives_a_number_a_table_or_a_dict(slides, tmp_path):
    def failed(mpp):
        return ttis.embed(tmp_path / "slides", tmp_path / "out", mpp=mpp, preview=True).failed

    assert list(failed(None)) == ["bare"]
    file = table(tmp_path, "wsi,mpp\nbare.tiff,0.5\n")
    for mpp in (0.5, np.float32(0.5), file, str(file), {"bare": 0.5}):
        assert failed(mpp) == {}
    for mpp in (True, [0.5], 0):
        with pytest.raises(ttis.InputError, match="The scale given with --mpp is"):
            failed(mpp)
