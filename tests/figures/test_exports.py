import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import napari_ttis as ttis
from napari_ttis.core.progress import stage
from napari_ttis.figures.exports import export_result
from napari_ttis.io.annotations import read_annotations
from tests.cases import make_bag
from tests.files import MARK

ORIGIN = (1000, 2000)
CLASSES = ("=1+1", 'é <b> "$x$"', "c")


@pytest.fixture(scope="module")
def result(case):
    """Every seventh row is excluded, and the slide has scanned bounds."""
    bag = ttis.read_bag(case.embeddings, slide=case.slide)
    model = ttis.load_model(case.model, class_names=CLASSES)
    ran = ttis.run(bag, model, ttis.Settings(clusters=3), keep=np.arange(len(bag)) % 7 > 0)
    return replace(ran, slide=replace(ran.slide, origin=ORIGIN))


def geojson(result, folder, **options):
    """The document, its tiles and its annotations, parsed as strict JSON."""
    export_result(result, folder / "a.geojson", **options)
    document = json.loads((folder / "a.geojson").read_bytes(), parse_constant=pytest.fail)
    return document, *(
        [f for f in document["features"] if f["properties"]["objectType"] == kind]
        for kind in ("tile", "annotation")
    )


def table(result, folder):
    export_result(result, folder / "a.CSV")
    with (folder / "a.CSV").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def squares(corners, size):
    return shapely.box(*corners.T, *(corners + size).T)


@pytest.mark.parametrize(("origin", "offset"), [("bounds", ORIGIN), ("canvas", (0, 0))])
def test_a_patch_read_back_lands_on_the_same_pixels(result, case, tmp_path, origin, offset):
    document, tiles, _ = geojson(result, tmp_path, origin=origin)
    assert document["napari_ttis"] == {"origin": list(offset)}
    shapes = [shapely.geometry.shape(tile["geometry"]) for tile in tiles]
    assert shapely.equals(shapes, squares(case.bag.coords - offset, 64)).all()
    left, top, right, bottom = shapes[5].bounds
    slide = ttis.open_slide(case.slide)
    assert (slide.read(left + offset[0], top + offset[1], right - left, bottom - top) == MARK).all()

    regions = dict(read_annotations(tmp_path / "a.geojson", origin=ORIGIN).regions)
    assert list(regions) == [f"Spatial cluster {i}" for i in range(3)]
    for cluster, outline in enumerate(regions.values()):
        own = case.bag.coords[result.clusters == cluster]
        assert outline.equals(shapely.union_all(squares(own, 64)))


def test_geojson_keeps_to_what_qupath_reads(result, tmp_path):
    document, tiles, _ = geojson(result, tmp_path)
    assert b"null" not in (tmp_path / "a.geojson").read_bytes()
    for feature in document["features"]:
        properties, geometry = feature["properties"], feature["geometry"]
        assert len(properties["classification"]["color"]) == 3
        assert {type(value) for value in properties["measurements"].values()} <= {int, float}
        polygons = geometry["coordinates"]
        for rings in [polygons] if geometry["type"] == "Polygon" else polygons:
            assert all(ring[0] == ring[-1] for ring in rings)
    for row, tile in enumerate(tiles):
        views = len(result.kept_by(row))
        expected = ["Dropped", "Kept by 1 view", "Kept by 2 views", "Kept by 3 views"][views]
        assert tile["properties"]["classification"]["name"] == (expected if row % 7 else "Excluded")
    assert tiles[7]["properties"]["measurements"] == {"patch": 7, "excluded": 1}


def test_both_formats_hold_the_results_numbers(result, tmp_path):
    rows, (_, tiles, _) = table(result, tmp_path), geojson(result, tmp_path)
    assert len(rows) == len(tiles) == 400
    scores = result.attention[result.clusters >= 0].astype(float)
    for index, (row, tile) in enumerate(zip(rows, tiles, strict=True)):
        place = [row.pop(name) for name in ("slide_id", "x", "y", "size", "unit")]
        assert place == ["case.1", *map(str, result.coords[index]), "64", "px"]
        numbers = {name: float(cell) for name, cell in row.items() if cell}
        assert numbers == tile["properties"]["measurements"]
        if index % 7 == 0:
            continue
        score = result.attention[index]
        shares = {
            "evidence": result.blend.logit_shares[index].astype(float),
            "evidence_all_patches": result.baseline.logit_shares[index].astype(float),
        }
        assert np.float32(numbers["attention"]) == score
        assert numbers == pytest.approx(
            {
                "patch": index,
                "excluded": 0,
                "cluster": result.clusters[index],
                "subcluster": result.subclusters[index],
                "views": len(result.kept_by(index)),
                **{f"kept_{n}": int(index in v.indices) for n, v in result.views.items()},
                **{f"start_{n}": int(index in v.starts) for n, v in result.views.items()},
                "attention": score,
                "attention_percentile": 50 * ((scores < score).mean() + (scores <= score).mean()),
                "attention_share": np.exp(score) / np.exp(scores).sum(),
                **{
                    f"{heading}({name})": share - (own.sum() - share) / 2
                    for heading, own in shares.items()
                    for name, share in zip(CLASSES, own, strict=True)
                },
            },
            rel=1e-5,
        )


@pytest.fixture(scope="module")
def plain():
    """No model and no slide."""
    return ttis.run(make_bag(40), None, ttis.Settings(clusters=1))


@given(
    cells=st.lists(st.tuples(*[st.integers(0, 7)] * 2), min_size=40, max_size=40),
    step=st.sampled_from([16, 32, 64, 80]),
    scale=st.sampled_from([1, 1 / 0.2527]),
)
def test_an_outline_is_the_union_of_its_patches(plain, tmp_path_factory, cells, step, scale):
    """Patches overlap, abut or stand apart; in whole pixels, or converted from µm."""
    corners = np.array(cells) * step
    moved = replace(plain, coords=corners * scale, patch_size=64 * scale)
    _, _, (cluster,) = geojson(moved, tmp_path_factory.getbasetemp())
    outline = shapely.geometry.shape(cluster["geometry"])
    exact = shapely.transform(shapely.union_all(squares(corners, 64)), lambda xy: xy * scale)
    assert outline.is_valid
    assert outline.symmetric_difference(exact).area <= 0.001 * exact.length
    assert outline.length == pytest.approx(exact.length, rel=1e-4)


def test_without_a_model_there_are_no_scores(plain, tmp_path):
    named = replace(plain, slide_id="=cmd|é")
    first = table(named, tmp_path)[0]
    assert first["slide_id"] == "'=cmd|é"
    assert list(first)[-3:] == ["views", "kept_centroid", "start_centroid"]
    document, tiles, _ = geojson(named, tmp_path)
    assert (document["napari_ttis"]["origin"], len(tiles)) == ([0, 0], 40)


@pytest.mark.parametrize(
    ("change", "message", "cells"),
    [
        ({"coords": None}, "no positions", {"x": None}),
        ({"patch_size": None}, "--patch-size", {"size": ""}),
        ({"unit": "µm"}, "in µm.*--slides", {"unit": "µm"}),
    ],
)
def test_what_cannot_be_placed_still_has_a_table(plain, tmp_path, change, message, cells):
    with pytest.raises(ttis.InputError, match=message):
        geojson(replace(plain, **change), tmp_path)
    assert not list(tmp_path.iterdir())
    first = table(replace(plain, **change), tmp_path)[0]
    assert {name: first.get(name) for name in cells} == cells


def test_bad_requests_are_refused(plain, tmp_path):
    for name, options, message in [
        ("a.xlsx", {}, r"End it in \.geojson or \.csv"),
        ("a.geojson", {"origin": "corner"}, "bounds or canvas"),
        ("missing/a.geojson", {}, "Cannot write"),
    ]:
        with pytest.raises(ttis.InputError, match=message):
            export_result(plain, tmp_path / name, **options)


@pytest.mark.parametrize("name", ["a.geojson", "a.csv"])
def test_a_cancelled_export_leaves_the_earlier_file(tmp_path, plain, name):
    count = 5000
    large = replace(
        plain,
        coords=np.stack(np.divmod(np.arange(count), 100), axis=1) * 64,
        clusters=np.zeros(count, int),
        subclusters=np.zeros(count, int),
    )

    def cancel_near_the_end(_, done):
        if done > 0.5:
            raise KeyboardInterrupt

    (tmp_path / name).write_text("earlier")
    with pytest.raises(KeyboardInterrupt), stage(cancel_near_the_end, "Exporting"):
        export_result(large, tmp_path / name)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
    export_result(large, tmp_path / name)
    assert (tmp_path / name).read_text().count("\n") > count
