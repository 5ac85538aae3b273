import gzip
import json
import math
import zipfile

import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely import box

import napari_ttis as ttis
from napari_ttis.io import annotations
from napari_ttis.io.annotations import find_annotations, read_annotations
from napari_ttis.io.kinds import kind_of
from tests.files import write_geojson

SQUARE = box(10, 20, 110, 70)
APERIO = "<Annotations><Annotation {}><Regions>{}</Regions></Annotation></Annotations>"


def feature(shape, **properties):
    geometry = shape if isinstance(shape, dict) else shapely.geometry.mapping(shape)
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def collection(*features, **members):
    return {"type": "FeatureCollection", "features": features, **members}


def read_json(folder, document, encoding="utf-8", **options):
    path = folder / "a.geojson"
    path.write_text(json.dumps(document, ensure_ascii=False), encoding)
    return read_annotations(path, **options)


def read_asap(folder, *outlines, decimal=".", **options):
    """Each outline is (group, shape) or (group, shape, type). Corners are stored out of order."""
    text = ""
    for group, shape, *kind in outlines:
        corners = list(enumerate(shapely.get_coordinates(shape)[:-1].tolist()))
        points = "".join(
            f'<Coordinate Order="{order}" X="{x}" Y="{y}"/>'.replace(".", decimal)
            for order, (x, y) in corners[::2] + corners[1::2]
        )
        text += f'<Annotation Type="{kind[0] if kind else "Polygon"}" PartOfGroup="{group}">'
        text += f"<Coordinates>{points}</Coordinates></Annotation>"
    path = folder / "a.XML"
    path.write_text(f"<ASAP_Annotations><Annotations>{text}</Annotations></ASAP_Annotations>")
    return read_annotations(path, **options)


@given(
    corners=st.lists(st.tuples(*[st.integers(0, 10**6)] * 2), min_size=3, max_size=14),
    origin=st.tuples(*[st.integers(0, 9000)] * 2),
    decimal=st.sampled_from(".,"),
)
def test_one_outline_lands_in_one_place_from_both_formats(
    tmp_path_factory, corners, origin, decimal
):
    folder = tmp_path_factory.mktemp("病理 é")
    shape = shapely.transform(
        shapely.MultiPoint(corners).buffer(8, 2).convex_hull, lambda p: p // 2 / 4
    )
    from_bounds = shapely.transform(shape, lambda points: points - origin)
    for read in (
        read_json(folder, collection(feature(from_bounds, name="x")), origin=origin),
        read_asap(folder, ("x", shape), decimal=decimal, origin=origin),
    ):
        ((label, geometry),) = read.regions
        assert label == "x"
        assert geometry.equals(shapely.make_valid(shape, method="structure", keep_collapsed=False))


def test_the_origin_that_an_export_states_wins(tmp_path):
    document = collection(feature(SQUARE), napari_ttis={"origin": [0, 0]})
    assert read_json(tmp_path, document, origin=(1000, 2000)).regions[0].geometry.equals(SQUARE)
    document["napari_ttis"]["origin"] = [5, 7]
    read = read_json(tmp_path, document, origin=(1000, 2000))
    assert read.regions[0].geometry.bounds == (15, 27, 115, 77)
    assert "x 5, y 7" in read.notes[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("document", "label"),
    [
        (collection(feature(SQUARE, classification={"name": "腫瘍"}, name="first")), "腫瘍"),
        ([feature(SQUARE, classification={"names": ["Tumor", "G3"]})], "Tumor: G3"),
        (feature(SQUARE, classification="Stroma"), "Stroma"),
        ({**feature(SQUARE), "properties": None, "id": "cell-block"}, "Unclassified"),
        (shapely.geometry.mapping(shapely.force_3d(SQUARE)), "Unclassified"),
    ],
)
def test_every_way_that_qupath_wraps_and_names_a_region(tmp_path, document, label, encoding):
    read = read_json(tmp_path, document, encoding)
    assert [(name, shape.equals(SQUARE)) for name, shape in read.regions] == [(label, True)]
    assert read.notes == ()


@pytest.mark.parametrize(
    ("classification", "label"),
    [
        ('{"name": "Tumor", "color": null}', "Tumor"),
        ('{ "name": "a\\/b", "color": [ 200, 0, 0 ] }', "a/b"),
        ("{'name': 'Tumor', 'color': [np.int32(200), np.int32(0), np.int32(0)]}", "Tumor"),
        ("{'color': array([200,   0,   0], dtype=int32), 'name': \"Paget's\"}", "Paget's"),
        ("{'name': None, 'names': array(['Tumor', 'G3'], dtype='<U5')}", "Tumor: G3"),
        ("{'name': np.str_('腫瘍'), 'colorRGB': -3670016}", "腫瘍"),
        ("{'name': nan, 'names': None}", "own"),
        ("{'name': __import__('os').abort()}", "own"),
        ("{odd}", "{odd}"),
        (0, "0"),
        *((missing, "own") for missing in (None, math.nan, "nan", "None", "<NA>", "", "{}", {})),
    ],
)
def test_a_classification_that_went_through_geopandas(tmp_path, classification, label):
    both = [feature(SQUARE, classification=classification, name=n) for n in ("own", math.nan)]
    labels = [region.label for region in read_json(tmp_path, both).regions]
    assert labels == [label, "Unclassified" if label == "own" else label]


def test_holes_stay_crossings_are_repaired_and_the_rest_is_counted(tmp_path):
    line = shapely.LineString([(0, 0), (5, 5)])
    read = read_json(
        tmp_path,
        [
            feature(SQUARE - box(20, 30, 30, 40)),
            feature({"type": "Polygon", "coordinates": [[[0, 0], [10, 10], [10, 0], [0, 10]]]}),
            feature(shapely.GeometryCollection([line, box(0, 0, 2, 2) | box(5, 5, 6, 6)])),
            feature(line),
            feature(shapely.Point(1, 2)),
            feature({"type": "Polygon", "coordinates": [[[0, 0], [1, 1], [2, 2], [0, 0]]]}),
            feature({"type": "Polygon", "coordinates": [[[0, 0]]]}),
            feature(SQUARE, objectType="cell"),
            feature(SQUARE, object_type="detection"),
            {**feature(SQUARE), "id": "PathTileObject"},
            {"type": "Feature", "geometry": None},
        ],
    )
    assert [region.geometry.area for region in read.regions] == [4900, 50, 5]
    assert read.notes == (
        "Left out: points, lines or shapes without an area (4).",
        "Left out: detections, cells or tiles (3).",
        "Repaired: outlines that cross themselves (1).",
    )
    assert read_json(tmp_path, collection()).notes == ("a.geojson outlines no area.",)


@pytest.mark.parametrize(
    ("tumour", "exclusion"),
    [("_0", "_2"), ("_1", "_2"), ("Tumor", "Exclusion"), ("metastases", "normal")],
)
def test_camelyon_exclusions_are_cut_from_the_tumour_alone(tmp_path, tumour, exclusion):
    island = box(20, 30, 30, 40)
    read = read_asap(
        tmp_path,
        (exclusion, island),
        (tumour, SQUARE, "Spline"),
        (tumour, box(22, 32, 24, 34)),
        ("None", SQUARE, "Rectangle"),
        (tumour, SQUARE, "PointSet"),
    )
    assert [region.label for region in read.regions] == ["Tumor", "Unclassified"]
    assert read.regions[0].geometry.equals(SQUARE - island)
    assert read.regions[1].geometry.equals(SQUARE)
    assert "exclusions (1)" in read.notes[0]


def test_normal_is_a_label_of_its_own_outside_camelyon17(tmp_path):
    read = read_asap(tmp_path, ("tumor", SQUARE), ("normal", box(20, 30, 30, 40)))
    assert [(label, shape.area) for label, shape in read.regions] == [
        ("Tumor", 5000),
        ("normal", 100),
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.geojson", "", "cannot be read as annotations"),
        ("a.geojson", json.dumps(feature(SQUARE))[:-9], "cannot be read as annotations"),
        ("a.geojson", "[" * 100_000, "cannot be read as annotations"),
        ("a.json", '{"mpp": 0.5}', "another kind of file"),
        ("a.json", json.dumps(feature(SQUARE, classification="{'name': 'Tu")), "a classification"),
        ("a.json", '{"type": "Circle"}', "not a GeoJSON geometry"),
        ("a.json", '{"type": "Polygon", "coordinates": [[[0, NaN]]]}', "non-finite"),
        ("a.xml", APERIO.format('Name="a"', '<Region Type="Polygon"/>'), "HALO"),
        ("a.xml", "<annotations/>", "<annotations> XML"),
        ("a.xml", "<ASAP_Annotations>", "cannot be read as annotations"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "ee">]><ASAP_Annotations a="&e;"/>', "DOCTYPE"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_are_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ttis.InputError, match=f"{name}.*{message}"):
        read_annotations(tmp_path / name)


def test_files_past_the_limits_are_refused(tmp_path, monkeypatch):
    with (tmp_path / "cells.geojson").open("wb") as file:
        file.truncate(annotations.MAX_BYTES + 10**6)
    with pytest.raises(ttis.InputError, match=r"101 MB.*only the annotations"):
        read_annotations(tmp_path / "cells.geojson")
    monkeypatch.setattr(annotations, "MAX_REGIONS", 2)
    with pytest.raises(ttis.InputError, match="limit of 2 regions"):
        read_json(tmp_path, [feature(SQUARE)] * 3)


def test_namesakes_are_found_in_the_usual_places(tmp_path):
    wanted = {
        "slides/a[1].2.geojson": "",
        "slides/a[1].2.svs.json": '{"type": "FeatureCollection"',
        "slides/Annotations/a[1].2.XML": "<ASAP_Annotations>",
        "lesion_annotations/a[1].2.xml": "<ASAP_Annotations>",
    }
    others = {"slides/a[1].geojson": "", "slides/a[1].2.json": "{}", "old/a[1].2.geojson": ""}
    for name, text in (wanted | others).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert find_annotations(tmp_path / "slides/a[1].2.svs") == [tmp_path / name for name in wanted]
    assert find_annotations(tmp_path / "absent/b.svs") == []


@pytest.mark.parametrize("packing", ["gz", "zip"])
def test_compressed_annotations_are_found_and_read(tmp_path, packing):
    plain = write_geojson(tmp_path / "plain.geojson", 10, 20, 30)
    path = tmp_path / f"a.1.geojson.{packing}"
    if packing == "gz":
        path.write_bytes(gzip.compress(plain.read_bytes()))
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.write(plain, "a.1.geojson")
    assert (find_annotations(tmp_path / "a.1.svs"), kind_of(path)) == ([path], "annotations")
    assert read_annotations(path).regions == read_annotations(plain).regions


def test_aperio_has_holes_islands_ellipses_and_rulers(tmp_path):
    def region(points, kind=0, negative=0):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        own = f'Type="{kind}" NegativeROA="{negative}" Text="a remark"'
        return f"<Region {own}><Vertices>{vertices}</Vertices></Region>"

    hole, island = box(20, 30, 60, 60), box(30, 40, 40, 50)
    regions = [region(SQUARE.exterior.coords), region(hole.exterior.coords, negative=1)]
    regions += [region(island.exterior.coords, kind=1), region([("200,5", 0), (240.5, 20)], kind=2)]
    regions += [region([(0, 0), (9, 9)], kind=4)]
    (file := tmp_path / "a.xml").write_text(APERIO.format('Name="Tumor"', "".join(regions)))
    read = read_annotations(file)
    labels, (outer, inner, ellipse) = zip(*read.regions, strict=True)
    assert labels == ("Tumor",) * 3
    assert outer.equals(SQUARE - hole)
    assert inner.equals(island)
    assert ellipse.bounds == pytest.approx((200.5, 0, 240.5, 20))
    assert ellipse.area == pytest.approx(math.pi * 20 * 10, rel=1e-3)
    assert read.notes == ("Left out: points, lines or shapes without an area (1).",)
    assert find_annotations(tmp_path / "a.svs") == [file]


def aperio_layer(of_layer="", attribute="", of_region="", own_attribute="", points=None):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points or SQUARE.exterior.coords)
    return f"""<Annotation {of_layer}>
        <Attributes>{attribute and f"<Attribute {attribute}/>"}</Attributes>
        <Regions>
            <RegionAttributeHeaders><AttributeHeader Id="2" Name="Class"/></RegionAttributeHeaders>
            <Region {of_region}>
                <Attributes>{own_attribute and f"<Attribute {own_attribute}/>"}</Attributes>
                <Vertices>{vertices}</Vertices>
            </Region>
        </Regions>
    </Annotation>"""


def read_aperio(folder, *layers):
    (folder / "a.xml").write_text(f"<Annotations>{''.join(layers)}</Annotations>")
    return read_annotations(folder / "a.xml")


@pytest.mark.parametrize(
    ("parts", "label"),
    [
        (('Name=""', "", 'Text=""', 'Name="1" Id="0" Value="Benign"'), "Benign"),  # BACH's A01
        (('Name=""', "", 'Text="Invasive carcinoma"', ""), "Invasive carcinoma"),  # its others
        (('Name=""', 'Name="Epithelial" Id="0" Value=""', "", ""), "Epithelial"),  # MoNuSAC
        (('Name=""', 'Name="Description" Id="0" Value=""', "", ""), "Unclassified"),  # MoNuSeg
        (("", 'Name="Description" Value="Stroma "', 'Text="a remark"', ""), "Stroma"),
        (('Name="Layer 1"', "", 'Text="a remark"', 'Name="2" Value="3"'), "3"),
        (("", "", 'Text="Tumor"', 'Name="Drawn by" Value="AB"'), "Tumor"),
        (("", "", 'Text="null"', 'Name="7" Value="0.25"'), "Unclassified"),
    ],
)
def test_aperios_class_is_found_wherever_it_was_written(parts, label, tmp_path):
    (region,) = read_aperio(tmp_path, aperio_layer(*parts)).regions
    assert region.label == label


def test_aperios_unnamed_layers_stay_apart_and_its_results_are_left_out(tmp_path):
    results = aperio_layer('Id="3" Type="3"', 'Name="Positivity" Value="0.4"', 'InputRegionId="1"')
    layers = [aperio_layer(f'Id="{number}" Name="" Type="4"') for number in (1, 2)]
    read = read_aperio(tmp_path, *layers, results)
    assert [region.label for region in read.regions] == ["Layer 1", "Layer 2"]
    assert read.notes == ("Left out: regions in layers of analysis results (1).",)


@pytest.mark.parametrize(
    ("kind", "points", "areas"),
    [
        ('Type="1"', [(20, 10), (0, 0)], [200]),
        ('Type="3"', [(0, 0), (20, 10)], []),
        ('Type="2" GeoShape="Rectangle"', [(0, 0), (20, 0), (20, 10), (0, 10)], [200]),
        ('Type="0" GeoShape="Ellipse"', [(10, 0), (20, 5), (10, 10), (0, 5)], [50 * math.pi]),
        ('Type="0" GeoShape="Points"', [(0, 0), (20, 0), (20, 10)], []),
    ],
)
def test_aperios_shapes_as_scripts_write_them(kind, points, areas, tmp_path):
    regions = read_aperio(tmp_path, aperio_layer(of_region=kind, points=points)).regions
    assert [region.geometry.area for region in regions] == pytest.approx(areas, rel=1e-3)


def test_a_remark_on_an_aperio_layer_does_not_merge_its_regions_classes(tmp_path):
    layer = aperio_layer("", 'Name="Total Area" Value="1234.5"', 'Text="Tumor"')
    region = layer[layer.index("<Region ") : layer.index("</Regions>")]
    layer = layer.replace("</Regions>", region.replace("Tumor", "Normal") + "</Regions>")
    assert [region.label for region in read_aperio(tmp_path, layer).regions] == ["Tumor", "Normal"]
