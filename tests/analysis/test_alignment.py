from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_ttis as ttis
from napari_ttis.case.placement import MisfitError, misfit_of, placed
from napari_ttis.core.records.correction import Correction
from tests.files import write_embeddings, write_marked_slide

SIDE = 64
TISSUE = np.array([(x, y) for x in range(30, 52) for y in range(8, 8 + x // 3)]) * SIDE
FEATURES = np.random.default_rng(0).normal(size=(len(TISSUE), 4))


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    path = tmp_path_factory.mktemp("aligned") / "a.tiff"
    return ttis.open_slide(write_marked_slide(path, (4096, 3600), TISSUE, SIDE, 0.37, (1, 4)))


def laid(coords, size, info, correction=None):
    return placed(ttis.Bag(FEATURES[: len(coords)], coords, size), info, correction)


def complaint(coords, size, info):
    try:
        return " ".join(laid(coords, size, info).notes)
    except MisfitError as error:
        return str(error)


@pytest.mark.parametrize("share", [1, 0.5, 0.25])
def test_patches_on_the_tissue_pass_in_silence_if_some_was_left_out(slide, share):
    coords = TISSUE[: int(share * len(TISSUE))]
    bag = laid(coords, SIDE, slide.info, "auto")
    assert (bag.notes, bag.correction) == ((), None)
    np.testing.assert_array_equal(bag.coords, coords)


@pytest.mark.parametrize(
    ("coords", "size", "cause"),
    [
        (TISSUE * 4, SIDE * 4, "smaller copy"),
        (TISSUE / 2, SIDE / 2, "coarser pyramid level"),
        (TISSUE[:, ::-1], SIDE, "x and y are swapped"),
        (TISSUE[:, ::-1] * 2, SIDE * 2, "swapped, and"),
        (TISSUE * 0.37, SIDE * 0.37, "in µm"),
        (TISSUE - (1200, 300), SIDE, "as QuPath does"),
        (TISSUE + np.array([1200, 300]), SIDE, "added twice"),
    ],
)
def test_each_mix_up_is_named_and_mended_only_on_request(slide, coords, size, cause):
    info = replace(slide.info, mpp=0.37, origin=(1200, 300))  # a TIFF rounds its scale
    text = complaint(coords, size, info)
    assert cause in text
    flag = text.split("--fix-coords ")[1].split(")")[0]
    for request in ("auto", flag):
        mended = laid(coords, size, info, request)
        np.testing.assert_allclose(mended.coords, TISSUE, atol=1e-4)
        assert mended.patch_size == pytest.approx(SIDE)
        assert misfit_of(mended) is None
        assert "corrected on request" in " ".join(mended.notes)


def test_patches_on_glass_are_warned_of_and_left_where_they_are(slide):
    elsewhere = TISSUE + np.array([-1700, 1800])
    bag = laid(elsewhere, SIDE, slide.info, "auto")
    assert "100 % of the patches lie on glass. Likely cause: they belong to another" in bag.notes[0]
    np.testing.assert_array_equal(bag.coords, elsewhere)


def test_patches_that_cover_little_of_the_tissue_are_warned_of(slide):
    assert "only a part was tiled" in complaint(TISSUE[:30], SIDE, slide.info)


def test_a_correction_is_saved_with_the_result(slide, tmp_path):
    file = write_embeddings(tmp_path / "a.h5", FEATURES, TISSUE * 4)
    ttis.save_result(ttis.run(ttis.read_bag(file, slide=slide, correction="auto")), tmp_path / "r")
    result = ttis.load_result(tmp_path / "r")
    assert (str(result.correction), result.patch_size) == ("scale=0.25", SIDE)


corrections = st.builds(
    Correction,
    swap=st.booleans(),
    scale=st.sampled_from([0.125, 1, 1 / 3, 4]),
    dx=st.integers(-9999, 9999),
    dy=st.integers(-9999, 9999),
)


@given(corrections, corrections)
def test_corrections_compose_and_survive_being_typed(first, second):
    both = Correction.parse(f" {str(first.then(second)).upper().replace(',', '; ')} ")
    np.testing.assert_allclose(both.apply(TISSUE), second.apply(first.apply(TISSUE)), atol=1e-3)


@pytest.mark.parametrize("typed", ["", "rotate", "scale=0", "scale=2,scale=3", "scale=0,25", "dx="])
def test_an_unreadable_correction_is_refused(typed):
    with pytest.raises(ttis.InputError, match="correction"):
        Correction.parse(typed)


def test_the_real_quarter_scale_case(real_data):
    slide = real_data / "slides" / "C3L-03262-22_orig_1.jpg"
    file = real_data / "embeddings" / "clam" / "C3L-03262-22.h5"
    with pytest.raises(ttis.InputError, match=r"divide by 4 \(--fix-coords scale=0.25\)"):
        ttis.read_bag(file, slide=slide)
    bag = ttis.read_bag(file, slide=slide, correction="auto")
    np.testing.assert_array_equal(bag.coords * 4, ttis.read_bag(file).coords)
    assert bag.patch_size == 64


@pytest.mark.parametrize(
    ("slide", "file", "belong"),
    [
        ("pancreas.tiff", "pancreas.h5", True),
        ("C3L-01663-21.tiff", "clam/C3L-01663-21.h5", True),
        ("CMU-1-Small-Region.svs", "other/wsidata_sample.zarr.zip", True),
        ("C3L-01663-21.tiff", "clam/C3L-03262-22.h5", False),
        ("pancreas.tiff", "clam/C3L-01663-21.h5", False),
    ],
)
def test_real_pairs_pass_and_real_mismatches_do_not(real_data, slide, file, belong):
    bag = ttis.read_bag(real_data / "embeddings" / file)
    info = ttis.open_slide(real_data / "slides" / slide).info
    assert (misfit_of(replace(bag, slide=info)) is None) == belong
