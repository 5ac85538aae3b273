import os

import pytest
import torch

from napari_ttis.case import pairing
from napari_ttis.case.pairing import embeddings_for, slides_for
from tests.io import embedding_layouts as layouts
from tests.io.embedding_layouts import ID, h5, make_tiling, pt

T = make_tiling()


@pytest.fixture
def top(tmp_path, monkeypatch):
    """A project in a home folder, above which nothing is searched."""
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def touch(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    return path


def bag(path):
    return h5(path, features=T.features, coords=T.coords)


@pytest.mark.parametrize("write", layouts.LAYOUTS)
def test_each_tools_layout_pairs_both_ways(top, write):
    slide, path = touch(top / "slides" / f"{ID}.svs"), write(top, T)
    (found,) = embeddings_for(slide)
    has_twin = write in (layouts.clam_tensor, layouts.clam_2020, layouts.mussel_tensor)
    assert (found.suffix, found.stem) == (".h5", path.stem) if has_twin else found == path
    assert slides_for(path) == [slide]


@pytest.mark.parametrize(
    ("slide", "embeddings"),
    [
        ("a.svs", "a.h5"),
        ("a.ome.tif", "a.ome.h5"),
        ("LUAD/a.SVS", "run 3/20x_512px_0px_overlap/features_conch_v15/a.h5"),
        ("DATA_DIRECTORY/a.svs", "FEATURES_DIRECTORY/h5_files/a.h5"),
        ("slides/0f3a-77b1/a.svs", "embeddings/clam/a.h5"),
        ("data/wsi/a.ndpi", "run 3/a.h5"),
        ("scanned/site 1/a.svs", "output/ctranspath-0a1b2c3d/site 1/a.h5"),
    ],
)
def test_usual_folders(top, slide, embeddings):
    slide, embeddings = touch(top / slide), bag(top / embeddings)
    assert (embeddings_for(slide), slides_for(embeddings)) == ([embeddings], [slide])


def test_ids_match_exactly(top):
    names = ("slide1", "slide10", "slide1.2", "slide1_b", "slide")
    pairs = [(touch(top / f"{name}.svs"), bag(top / f"{name}.h5")) for name in names]
    for slide, path in pairs:
        assert (embeddings_for(slide), slides_for(path)) == ([path], [slide])


def test_every_candidate_is_offered(top):
    slide = touch(top / "slides" / f"{ID}.svs")
    store = layouts.lazyslide(top, T, encoders=("uni", "virchow"))
    paths = {layouts.clam(top, T), layouts.trident(top, T), layouts.stamp(top, T)}
    paths |= {store / "tables" / "uni_tiles", store / "tables" / "virchow_tiles"}
    paths.add(pt(top / "features" / "pt_files" / f"{ID}.pt", torch.ones(24, 9)))
    assert set(embeddings_for(slide)) == paths
    copy = touch(slide.with_suffix(".tiff"))
    assert all(slides_for(path) == [slide, copy] for path in paths)


def test_by_products_are_not_candidates(top):
    slide = touch(top / "a.svs")
    h5(top / "a.h5", coords=T.coords)
    h5(top / "a_blockmap.h5", coords=T.coords, attention_scores=T.features)
    h5(top / "pooled" / "a.h5", features=T.features[0])
    pt(top / "a.pt", torch.nn.Linear(2, 2).state_dict())
    assert embeddings_for(slide) == []
    path = bag(top / "features" / "a.h5")
    for name in ("masks/a.tif", "stitches/a.jpg", "job/thumbnails/a.jpg"):
        touch(top / name)
    picture = touch(top / "features" / "a.jpg")
    assert slides_for(path) == [slide]
    slide.unlink()
    assert slides_for(path) == [picture]


def test_another_cohorts_namesake_is_not_taken(top):
    ours, theirs = touch(top / "A" / "slides" / "1.svs"), touch(top / "B" / "slides" / "1.svs")
    path = bag(top / "B" / "features" / "1.h5")
    assert embeddings_for(ours) == embeddings_for(touch(top / "C" / "1.svs")) == []
    assert slides_for(path) == [theirs]


def test_a_dicom_folder_goes_by_its_name(top):
    file, path = touch(top / "slides" / "a" / "1.2.3.dcm"), bag(top / "features" / "a.h5")
    assert embeddings_for(file) == embeddings_for(file.parent) == [path]
    assert slides_for(path) == [file.parent]


def test_the_search_is_bounded_and_tries_likely_folders_first(top, monkeypatch):
    slide, path = touch(top / "slides" / "a.svs"), bag(top / "z_features" / "x" / "y" / "a.h5")
    for index in range(100):
        (top / f"other {index}").mkdir()
    (top / "loop").symlink_to(top / "loop")
    listed, scandir = [], os.scandir
    monkeypatch.setattr(pairing, "_MOST_FOLDERS", 20)
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    assert embeddings_for(slide) == [path]
    assert len(listed) == 20


def test_a_linked_features_folder_is_offered_once(top):
    slide, path = touch(top / "slides" / "a.svs"), bag(top / "features" / "a.h5")
    (top / "latest").symlink_to(top / "features")
    assert embeddings_for(slide) == [path]


def test_real_folders(real_data):
    slide = real_data / "slides" / "C3L-01663-21.tiff"
    path = real_data / "embeddings" / "clam" / "C3L-01663-21.h5"
    assert (embeddings_for(slide), slides_for(path)) == ([path], [slide])
