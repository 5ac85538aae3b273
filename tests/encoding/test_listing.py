from importlib.resources import files

import pytest
import yaml

import napari_ttis as ttis
from napari_ttis.case.slide_index import SlideIndex
from napari_ttis.core.suffixes import PYRAMIDS
from napari_ttis.encoding.listing import list_slides
from tests.cohort.labelled import command
from tests.encoding.encoders import tissue, write_slide


@pytest.mark.parametrize("suffix", [".czi", ".QPTIFF", ".vmu", ".btf", ".ome.tf8", ".ptif"])
def test_each_format_is_taken_from_a_folder_and_found_by_its_id(tmp_path, suffix):
    (slide := tmp_path / f"a.1{suffix}").touch()
    assert list_slides([tmp_path]) == ([slide], [])
    assert SlideIndex(tmp_path).find("a.1") == slide


def test_napari_offers_the_reader_for_each_pyramid():
    manifest = yaml.safe_load(files("napari_ttis").joinpath("napari.yaml").read_text("utf-8"))
    patterns = manifest["contributions"]["readers"][0]["filename_patterns"]
    assert {f"*{suffix}" for suffix in PYRAMIDS} <= set(patterns)


def test_embed_names_what_it_skips(tmp_path):
    write_slide(tmp_path / "a.qptiff", tissue())
    for name in ("z.isyntax", ".DS_Store", *(f"{number}.xml" for number in range(9))):
        (tmp_path / name).touch()
    for name in ("more", "out"):
        (tmp_path / name).mkdir()
    done = command("embed", tmp_path, "--preview", "--out", tmp_path / "out")
    assert done.out.splitlines()[:-1] == [
        "Skipped .isyntax files, which are not read as slides (1): z.isyntax.",
        "Skipped .xml files, which are not read as slides (9): "
        "0.xml, 1.xml, 2.xml, 3.xml, 4.xml, ….",
        "Skipped sub-folders, which are not searched (1): more.",
    ]
    assert (tmp_path / "out/previews/a.jpg").exists()


def test_a_folder_without_slides_says_what_it_holds(tmp_path):
    (tmp_path / "batch 1").mkdir()
    with pytest.raises(ttis.InputError, match=r"holds no slides.*\n.*sub-folders.*batch 1"):
        list_slides([tmp_path])


def test_the_parts_of_a_slide_are_neither_slides_nor_skipped(tmp_path):
    (tmp_path / "a.vms").write_text("ImageFile=a-0.jpg\nMacroImage=a_macro.jpg\n")
    for name in ("a-0.jpg", "a_macro.jpg", "b.mrxs", "c.jpg"):
        (tmp_path / name).touch()
    (tmp_path / "b").mkdir()
    assert list_slides([tmp_path]) == ([tmp_path / n for n in ("a.vms", "b.mrxs", "c.jpg")], [])
