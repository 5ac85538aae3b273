import json

import shapely

from napari_ttis.io.annotations import read_annotations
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
