import json

import h5py
import numpy as np
import pytest
import shapely
from PIL import Image

import napari_ttis as ttis
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.encoding.regions import AnnotationFiles
from napari_ttis.encoding.tiling import patches_of
from napari_ttis.palettes import ANNOTATION
from tests.cohort.labelled import command
from tests.encoding.encoders import needs_extra, tissue, write_regions, write_slide
from tests.io import slide_files

RING = shapely.box(64, 64, 256, 256) - shapely.box(128, 128, 192, 192)
IN_RING = {(x, y) for x in (64, 128, 192) for y in (64, 128, 192)} - {(128, 128)}
# It covers 40 of one patch's 64 columns, and 20 of the next one's.
STRIP = shapely.box(344, 256, 404, 320)


@pytest.fixture
def drawn(tmp_path):
    return write_regions(tmp_path / "drawn/a.1.geojson", Tumor=RING, Stroma=STRIP)


@pytest.fixture
def embed(slide, drawn, tiny, tmp_path):
    def embed(slides=slide, **options):
        options = {"annotations": drawn.parent, "size": 64, "device": "cpu"} | options
        return ttis.embed(slides, tmp_path / "out", encoder=str(tiny), **options)

    return embed


def corners(bag):
    return set(map(tuple, bag.coords.tolist()))


@needs_extra
def test_only_patches_mostly_inside_are_embedded_and_the_file_says_so(embed):
    done = embed()
    assert corners(done[0]) == IN_RING | {(320, 256)}
    with h5py.File(done.files[0]) as file:
        assert file["coords"].attrs["annotations"] == "a.1.geojson"
        assert json.loads(file["coords"].attrs["annotation_labels"]) == ["Stroma", "Tumor"]
    assert corners(embed(label="tumor", overwrite=True)[0]) == IN_RING


@needs_extra
def test_a_file_of_other_regions_never_passes_for_done(embed, drawn):
    embed(label="Tumor")
    assert not embed(label="Tumor").failed
    assert "in other regions" in embed(annotations=None).failed["a.1"]
    write_regions(drawn, Tumor=STRIP)
    assert "in other regions" in embed(label="Tumor").failed["a.1"]
    assert "a.1.h5 is left from an earlier run" in embed(label="Stroma").failed["a.1"]


@needs_extra
def test_a_small_region_is_not_taken_for_misplaced_patches(embed, slide, drawn):
    write_regions(drawn, Tumor=shapely.box(64, 64, 128, 128))
    file = embed(magnification=40).files[0]
    bag = ttis.read_bag(file, slide=slide, correction="auto")
    assert [note.kind for note in bag.notes] == [NoteKind.PATCHES_ENLARGED, NoteKind.ONLY_REGIONS]
    assert corners(bag) == {(x, y) for x in (64, 96) for y in (64, 96)}
    assert NoteKind.ONLY_REGIONS() in patches_of(bag, ttis.open_slide(slide)).notes


def test_a_slide_without_regions_is_named_and_not_tiled_whole(slide, drawn, tmp_path):
    for name in "bcd":
        write_slide(tmp_path / f"{name}.tiff", tissue())
    write_regions(drawn.with_name("c.geojson"), Stroma=RING)
    write_regions(drawn.with_name("d.geojson"), Tumor=shapely.box(70, 70, 80, 80))
    flags = ("--annotations", drawn.parent, "--label", "Tumor", "--size", 64, "--preview")
    done = command("embed", tmp_path, *flags, "--out", tmp_path / "out")
    assert done.status == 1
    assert "a.1: 8 patches of 64 px at 20× inside Tumor" in done.out
    b, c, d = done.err.splitlines()
    assert b.startswith("Error: b: ")
    assert "no annotations of this slide" in b
    assert "c.geojson has no region labelled Tumor" in c
    assert "No patch of tissue lies at least half inside Tumor in d.geojson" in d

    (preview,) = (tmp_path / "out/previews").iterdir()
    shown, stored = np.asarray(Image.open(preview).resize((512, 384))).astype(int), tissue()
    assert np.abs(shown[96, 96] - stored[96, 96]).max() < 8
    assert np.abs(shown[160, 160] - (0.55 * stored[160, 160] + 25)).max() < 8
    hole_edge = np.asarray(Image.open(preview)).astype(int)[375, 297:304]
    assert np.abs(hole_edge - ANNOTATION).sum(axis=1).min() < 150


def test_qupaths_regions_count_from_the_scanned_bounds(tmp_path):
    slide = ttis.open_slide(slide_files.leica(tmp_path, slide_files.pyramid(203, 150), (64, 32)))
    file = write_regions(tmp_path / "any name.geojson", Tumor=shapely.box(0, 0, 32, 32))
    area = AnnotationFiles(file, [slide.path], ()).area_on(slide)
    assert area.holds(np.array([(0, 0), (64, 32)]), 32).tolist() == [False, True]


def test_annotations_that_leave_doubt_are_refused(slide, drawn, tmp_path):
    with pytest.raises(ttis.InputError, match="no annotations named after a slide"):
        AnnotationFiles(drawn, [tmp_path / "b.svs", tmp_path / "c.svs"], ())
    drawn.with_suffix(".xml").touch()
    with pytest.raises(ttis.InputError, match="annotate one slide"):
        AnnotationFiles(drawn.parent, [slide], ()).area_on(ttis.open_slide(slide))
    with pytest.raises(ttis.InputError, match="Give --annotations"):
        ttis.embed(slide, tmp_path / "out", label="Tumor")
