import json

import shapely

import napari_ttis as ttis
from napari_ttis.io.annotations import read_annotations
from napari_ttis.io.tables import write_csv
from napari_ttis.review.findings import region_mark
from napari_ttis.review.summary import summarise
from napari_ttis.review.summary_files import write_summary
from napari_ttis.review.worklist import open_worklist
from tests.review.cases import enter, make_result

SQUARE = shapely.box(100, 50, 900, 700)


def test_regions_keep_to_what_qupath_reads_and_read_back_in_place(folder, tmp_path):
    worklist, path = open_worklist(folder), tmp_path / "s.geojson"
    region = region_mark(make_result("a"), SQUARE) | {"origin": [100, 50]}
    for subject, tag in enumerate(["artefact", ": fold\nor tear::G3", "artefact", None]):
        enter(worklist, "A", "007", "mark", subject=str(subject), tag=tag, **region)
    write_summary(summarise(worklist), path, worklist=worklist.path)

    properties = [each["properties"] for each in json.loads(path.read_bytes())["features"]]
    first, odd, again = (each["classification"] for each in properties[:3])
    assert (first, odd["name"]) == (again, "fold or tear: G3")
    assert [type(number) for number in first["color"]] == [int] * 3
    assert first["color"] != odd["color"]
    assert "classification" not in properties[3]
    assert [shape.equals(SQUARE) for _, shape in read_annotations(path).regions] == [True] * 4


def test_slides_that_only_their_folders_tell_apart_keep_their_regions_apart(tmp_path):
    ids = ["p1/HE.svs", "p2/HE.svs"]
    for number in range(2):
        ttis.save_result(make_result("HE", seed=number), tmp_path / f"{number}.ttis")
    rows = [{"slide_id": name, "result_path": f"{at}.ttis"} for at, name in enumerate(ids)]
    write_csv(tmp_path / "worklist.csv", rows)
    worklist, region = open_worklist(tmp_path), region_mark(make_result("HE"), SQUARE)
    for slide_id in ids:
        enter(worklist, "A", slide_id, "mark", subject="0", **region | {"origin": [0, 0]})
    summary = summarise(worklist)
    write_summary(summary, tmp_path / "s.geojson", worklist=worklist.path)

    assert [row[0] for row in summary.tables["Findings"][1]] == ["HE (1)", "HE (2)"]
    assert [len(read_annotations(file).regions) for file in tmp_path.glob("s-*.geojson")] == [1, 1]
