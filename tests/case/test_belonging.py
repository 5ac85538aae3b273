"""Scans, tables and rows that do not belong to a slide are refused or left out."""

from io import BytesIO
from itertools import combinations

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

import napari_ttis as ttis
from napari_ttis.analysis import same_scan
from napari_ttis.analysis.same_scan import look_alike
from napari_ttis.case.scores import scores_for
from napari_ttis.io.tables import write_csv
from tests.cases import make_bag, make_model
from tests.driven import Driven
from tests.files import write_embeddings

BAG = make_bag(60, patch_size=32, slide_id="a")


def section(seed):
    """Sections of one block share their outline and stain, but not their cells."""
    cells = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(320, 320)), 2)
    pixels = np.array([190, 110, 170]) + 150 * cells[..., None]
    return pixels.clip(0, 255).astype(np.uint8)


def recompressed(pixels, quality):
    Image.fromarray(pixels).save(file := BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def test_a_result_is_drawn_on_a_copy_of_its_scan_but_on_no_other(tmp_path):
    def write(pixels):
        tifffile.imwrite(tmp_path / "a.tiff", pixels, tile=(128, 128), photometric="rgb")

    write(section(0))
    bag = ttis.read_bag(
        write_embeddings(tmp_path / "a.h5", BAG.features, BAG.coords), slide=tmp_path / "a.tiff"
    )
    ttis.save_result(ttis.run(bag, make_model()), tmp_path / "a.ttis")
    write(recompressed(section(0), 40))
    assert ttis.figure(tmp_path / "a.ttis", panels="slide", dpi=50).caption
    write(section(1))
    with pytest.raises(ttis.InputError, match="another scan"):
        ttis.figure(tmp_path / "a.ttis", panels="slide", dpi=50)

    workspace = Driven()
    workspace.open(result=tmp_path / "a.ttis", slide=tmp_path / "a.tiff")
    assert (workspace.settle().slide_id, workspace.inputs.slide) == ("a", None)
    assert "another scan" in workspace.errors[0]


@pytest.mark.slow
def test_no_two_glas_images_pass_for_each_other(real_data, monkeypatch):
    files = sorted((real_data / "glas/slides").iterdir())[::6]
    images = [ttis.open_slide(file).info.thumbnail for file in files]
    with monkeypatch.context() as patch:  # each image is filtered once, and not for every pair
        details = {id(image): same_scan._detail(image) for image in images}
        patch.setattr(same_scan, "_detail", lambda image: details[id(image)])
        assert not any(look_alike(one, other) for one, other in combinations(images, 2))
    assert all(look_alike(image, recompressed(image, 30)) for image in images)


def table(path, bag, **columns):
    rows = [{"x": x, "y": y, "v": row} | columns for row, (x, y) in enumerate(bag.coords.tolist())]
    write_csv(path, rows)
    return path


def test_a_table_of_another_slide_on_the_same_grid_is_refused(tmp_path):
    with pytest.raises(ttis.InputError, match="holds the scores of b, and none of a"):
        scores_for(BAG, table(tmp_path / "t.csv", BAG, slide_id="b"))
    assert scores_for(BAG, table(tmp_path / "t.csv", BAG, Slide="A.svs"))["v"].tolist() == [
        *range(60)
    ]
    with pytest.raises(ttis.InputError, match=r"holds the scores of b\.svs"):
        scores_for(BAG, table(tmp_path / "t.csv", BAG, Image="b.svs"))
    with h5py.File(tmp_path / "b_blockmap.h5", "w") as h5:
        h5["attention_scores"], h5["coords"] = np.ones(60), BAG.coords
    with pytest.raises(ttis.InputError, match="holds the scores of b"):
        scores_for(BAG, tmp_path / "b_blockmap.h5")


def test_a_table_of_several_slides_gives_this_ones_lines(tmp_path):
    rows = [{"slide_id": s, "patch": p, "v": ord(s)} for s in "bac" for p in range(60)]
    write_csv(tmp_path / "t.csv", rows)
    assert set(scores_for(BAG, tmp_path / "t.csv")["v"]) == {ord("a")}


def test_a_larger_or_smaller_bags_table_must_name_the_slide(tmp_path):
    part = ttis.Bag(BAG.features[:40], BAG.coords[:40], 32, slide_id="a")
    with pytest.raises(ttis.InputError, match="column headed slide_id"):
        scores_for(part, table(tmp_path / "t.csv", BAG))
    assert len(scores_for(part, table(tmp_path / "t.csv", BAG, slide_id="a"))["v"]) == 40
    write_csv(tmp_path / "t.csv", [{"patch": row, "v": 1} for row in range(40)])
    with pytest.raises(ttis.InputError, match="patches 0 to 39, but a has 60"):
        scores_for(BAG, tmp_path / "t.csv")


@pytest.mark.parametrize("place", [60, 0, 25])
@pytest.mark.parametrize("position", [0, -1, np.nan])
def test_zero_rows_change_nothing(tmp_path, place, position):
    features = np.insert(BAG.features, place, np.zeros((200, 16)), axis=0)
    coords = np.insert(BAG.coords.astype(float), place, np.full((200, 2), position), axis=0)
    expected = ttis.run(BAG, make_model())
    file = write_embeddings(tmp_path / "a.h5", features, coords)
    for bag in (file, ttis.Bag(features, coords)):
        result = ttis.run(bag, make_model())
        np.testing.assert_array_equal(result.probabilities, expected.probabilities)
        np.testing.assert_array_equal(result.coords, BAG.coords)
        assert ("numbered without them" in " ".join(result.warnings)) == (place < 60)


def test_padding_of_the_features_alone_is_left_out():
    padded = ttis.Bag(np.vstack([BAG.features, np.zeros((4, 16))]), BAG.coords, 32)
    assert padded.fingerprint() == BAG.fingerprint()


@pytest.mark.parametrize("is_filler", [True, False])
def test_other_paddings_are_left_out_too(is_filler):
    row, place = (np.full(16, -1), (0, 0)) if is_filler else (BAG.features[-1], BAG.coords[-1])
    features = np.vstack([BAG.features, np.tile(row, (30, 1))])
    coords = np.vstack([BAG.coords, np.tile(place, (30, 1))])
    assert ttis.Bag(features, coords, 32).fingerprint() == BAG.fingerprint()


def test_scores_by_row_are_refused_once_a_failed_patch_has_shifted_the_rows(tmp_path):
    features = BAG.features.copy()
    features[5:15] = 0
    bag = ttis.Bag(features, BAG.coords, 32)
    write_csv(tmp_path / "t.csv", [{"patch": 20, "v": 1}])
    with pytest.raises(ttis.InputError, match="not clear how"):
        scores_for(bag, tmp_path / "t.csv")
    assert scores_for(bag, table(tmp_path / "t.csv", BAG))["v"][4:6].tolist() == [4, 15]
