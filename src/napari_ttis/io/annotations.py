"""Regions that someone outlined on a slide, from QuPath GeoJSON, or ASAP or Aperio XML."""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import shapely

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.suffixes import is_annotations, unpacked_name
from napari_ttis.io.aperio_labels import labels_in
from napari_ttis.io.faults import naming_faults
from napari_ttis.io.files import PathLike, existing_file, unpacked_bytes
from napari_ttis.io.ids import same_id
from napari_ttis.io.signatures import Format, format_of

MAX_BYTES = 100_000_000
MAX_REGIONS = 50_000
UNCLASSIFIED = "Unclassified"
TUMOUR = "Tumor"

_MAX_COORDINATE = 2**31
_FORMATS = "Choose GeoJSON exported from QuPath, or XML saved by ASAP or Aperio ImageScope."
_ONLY_ANNOTATIONS = "Export only the annotations, without detections or cells."
_NO_AREA, _DETECTIONS = "points, lines or shapes without an area", "detections, cells or tiles"
_ANALYSED = "regions in layers of analysis results"
_DETECTED = ("detection", "cell", "tile")
# What pandas and JSON make of a missing value, once it is text.
_MISSING = ("None", "nan", "NaN", "null", "<NA>")
_TUMOUR_GROUPS = {"_0", "_1", "tumor", "metastases"}
_APERIO_SHAPES = {"0": "Polygon", "1": "Rectangle", "2": "Ellipse"}
_APERIO_ANALYSIS = "3"
"""The type of a layer of results, which repeats the outlines that were analysed."""
_FOLDERS = ("annotations", "annotation", "lesion_annotations", "geojson", "xml", "qupath", "asap")


class Region(NamedTuple):
    label: str
    geometry: Any
    """A valid shapely Polygon or MultiPolygon, in level-0 pixels."""


@dataclass(frozen=True, eq=False)
class Annotations:
    path: Path
    regions: tuple[Region, ...]
    notes: tuple[str, ...] = ()
    """What was left out, repaired, moved or subtracted."""


def read_annotations(path: PathLike, *, origin: tuple[int, int] = (0, 0)) -> Annotations:
    """Read the outlined areas. `origin` is the slide's, since QuPath counts from there."""
    file = existing_file(path, "annotations")
    if (size := file.stat().st_size) > MAX_BYTES:
        raise InputError(
            f"{file} has {size / 1e6:,.0f} MB, but the limit for annotations is "
            f"{MAX_BYTES / 1e6:,.0f} MB. {_ONLY_ANNOTATIONS}"
        )
    found = _RegionCollector(file)
    with naming_faults(file, "annotations", [Format.JSON, Format.XML], _FORMATS):
        if len(content := unpacked_bytes(file, MAX_BYTES + 1)) > MAX_BYTES:
            raise InputError(
                f"{file} unpacks to more than {MAX_BYTES / 1e6:,.0f} MB, the limit for "
                f"annotations. {_ONLY_ANNOTATIONS}"
            )
        is_xml = unpacked_name(file).suffix.lower() == ".xml" or format_of(file) is Format.XML
        document = (_parsed_xml if is_xml else _parsed_json)(file, content)
    try:
        if is_xml and document.tag == "Annotations":
            _read_aperio(found, document)
        elif is_xml:
            _read_asap(found, document)
        else:
            _read_geojson(found, document, origin)
    except InputError:
        raise
    except Exception as error:  # any member can be missing, or of the wrong type
        raise InputError(
            f"{file} is well-formed {'XML' if is_xml else 'JSON'}, but another kind of file than "
            f"expected ({type(error).__name__}: {error}). {_FORMATS}"
        ) from error
    return found.finished()


def find_annotations(slide_path: Path) -> list[Path]:
    """Find annotation files with the slide's id, beside it or in a nearby annotations folder."""
    home = slide_path.absolute().parent
    folders = [home] + [
        folder
        for parent in (home, home.parent)
        for folder in sorted(parent.glob("*/"))
        if folder.name.lower() in _FOLDERS
    ]
    return [
        file
        for folder in dict.fromkeys(folders)
        for file in sorted(folder.glob("*"))
        if is_annotations(file) and same_id(file.name, slide_path.name) and _looks_annotated(file)
    ]


def _looks_annotated(file: Path) -> bool:
    """Whether a file holds annotations, and not a scanner's or tiler's metadata."""
    if unpacked_name(file).suffix.lower() == ".geojson":
        return file.is_file()
    try:
        start = unpacked_bytes(file, 1 << 16)
    except InputError as error:
        return isinstance(error.__cause__, PermissionError)  # so that it fails by name
    return any(sign in start for sign in (b"<ASAP_", b"<Annotations", b'"Feature'))


class _RegionCollector:
    """Collects valid regions, and keeps count of the rest."""

    def __init__(self, path: Path) -> None:
        self.path, self.repaired = path, 0
        self.regions: list[Region] = []
        self.notes: list[str] = []
        self.left_out: Counter[str] = Counter()

    def add(self, label: str, polygons: list[Any], origin: Any = (0, 0)) -> None:
        """Add a region. Each polygon is a list of rings: its outline, then its holes."""
        parts = []
        for polygon in polygons:
            rings = [self._ring(points, origin) for points in polygon]
            if rings and len(rings[0]) >= 3:
                parts.append(shapely.Polygon(rings[0], [r for r in rings[1:] if len(r) >= 3]))
        valid = shapely.make_valid(parts, method="structure", keep_collapsed=False)
        geometry = shapely.union_all(valid)
        if not geometry.area:
            self.left_out[_NO_AREA] += 1
            return
        self.repaired += not shapely.is_valid(parts).all()
        self.regions.append(Region(label, geometry))
        if len(self.regions) > MAX_REGIONS:
            raise InputError(
                f"{self.path} holds more than the limit of {MAX_REGIONS:,} regions. "
                f"{_ONLY_ANNOTATIONS}"
            )

    def _ring(self, points: Any, origin: Any) -> Any:
        ring = np.array([(x, y) for x, y, *_ in points], np.float64).reshape(-1, 2) + origin
        if not (np.abs(ring) < _MAX_COORDINATE).all():
            raise InputError(
                f"{self.path} holds non-finite (NaN, infinite) or enormous coordinates, but "
                "level-0 pixels are expected. Export the annotations again."
            )
        return ring

    def finished(self) -> Annotations:
        notes = [NoteKind.REGIONS_LEFT_OUT(what=what, count=n) for what, n in self.left_out.items()]
        if self.repaired:
            notes.append(NoteKind.REGIONS_REPAIRED(count=self.repaired))
        if not self.regions:
            notes.append(NoteKind.NO_REGIONS(file=self.path.name))
        return Annotations(self.path, tuple(self.regions), (*self.notes, *notes))


def _parsed_json(file: Path, content: bytes) -> Any:
    try:
        return json.loads(content)
    except UnicodeDecodeError as error:
        if format_of(file) is not Format.JSON:
            raise
        raise InputError(f"{file} is not in UTF-8, as GeoJSON must be. Save it so.") from error


def _read_geojson(found: _RegionCollector, document: Any, origin: tuple[int, int]) -> None:
    features = document
    if isinstance(document, dict):
        features = document["features"] if document["type"] == "FeatureCollection" else [document]
        origin = document.get("napari_ttis", {}).get("origin", origin)
    x, y = origin
    if x or y:
        found.notes.append(NoteKind.REGIONS_MOVED(x=x, y=y))
    for feature in features:
        properties = feature.get("properties") or {}
        kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
        # QuPath 0.2 wrote the kind as an id, such as PathCellObject.
        if str(kind).lower().removeprefix("path").removesuffix("object") in _DETECTED:
            found.left_out[_DETECTIONS] += 1
        elif geometry := feature["geometry"] if feature["type"] == "Feature" else feature:
            found.add(_label(properties), list(_polygons(geometry)), (x, y))


def _label(properties: dict[str, Any]) -> str:
    label = properties.get("classification")
    if isinstance(label, str) and re.match(r"""\s*\{\s*["'}]""", label):
        label = _dict_in(label)
    return _name_in(label) or _name_in(properties.get("name")) or UNCLASSIFIED


def _name_in(value: Any) -> str:
    """A class's name, with those of its parents if it is derived. Empty if there is none."""
    if isinstance(value, dict):
        return _name_in(value.get("name")) or _name_in(value.get("names"))
    if isinstance(value, list):
        return ": ".join(filter(None, map(_name_in, value)))
    return "" if str(value) in _MISSING else str(value)


def _dict_in(text: str) -> Any:
    """Parse, and never run, a dict that GeoPandas saved as JSON or as Python text."""
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        return _literal(ast.parse(text.strip(), "a classification", "eval").body)


def _literal(node: ast.expr | None) -> Any:
    """Evaluate a literal as `ast.literal_eval` does, and NumPy's `array([...])` or `np.str_()`."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Dict(keys, values):
            return dict(zip(map(_literal, keys), map(_literal, values), strict=True))
        case ast.List(items) | ast.Tuple(items):
            return list(map(_literal, items))
        case ast.Call(ast.Name("array") | ast.Attribute(ast.Name("np")), [content]):
            return _literal(content)
    return None


def _polygons(geometry: dict[str, Any]) -> Iterator[Any]:
    match geometry["type"]:
        case "Polygon":
            yield geometry["coordinates"]
        case "MultiPolygon":
            yield from geometry["coordinates"]
        case "GeometryCollection":
            for member in geometry["geometries"]:
                yield from _polygons(member)
        case "Point" | "MultiPoint" | "LineString" | "MultiLineString":
            pass
        case other:
            raise ValueError(f"{other!r} is not a GeoJSON geometry")


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        raise ValueError("it has a DOCTYPE, whose entities can expand without limit")


def _parsed_xml(file: Path, content: bytes) -> Any:
    try:
        return ElementTree.fromstring(content, ElementTree.XMLParser(target=_WithoutEntities()))
    except (ValueError, LookupError) as error:  # a DOCTYPE, or an encoding that expat lacks
        raise InputError(f"{file} is XML that is not read: {error}. {_FORMATS}") from error


def _read_asap(found: _RegionCollector, root: ElementTree.Element) -> None:
    if root.tag != "ASAP_Annotations":
        raise InputError(f"{found.path} is <{root.tag}> XML, which is not read. {_FORMATS}")
    for annotation in root.iterfind("Annotations/Annotation"):
        corners = sorted(annotation.iter("Coordinate"), key=lambda c: int(c.get("Order", 0)))
        ring = list(map(_point, corners))
        is_area = annotation.get("Type", "Polygon").lower() in ("polygon", "spline", "rectangle")
        group = annotation.get("PartOfGroup") or "None"
        found.add(UNCLASSIFIED if group == "None" else group, [[ring]] if is_area else [])
    _subtract_exclusions(found)


def _subtract_exclusions(found: _RegionCollector) -> None:
    """Cut out of each tumour the healthy islands, which CAMELYON outlines as their own group."""
    groups = {region.label.lower() for region in found.regions}
    if not groups & _TUMOUR_GROUPS:
        return
    excluding = {"_2", "exclusion"} | ({"normal"} if "metastases" in groups else set())
    islands = shapely.STRtree([shape for g, shape in found.regions if g.lower() in excluding])
    regions = []
    for group, shape in found.regions:
        if group.lower() in _TUMOUR_GROUPS:
            inside = islands.geometries[islands.query(shape, "intersects")]
            regions.append(Region(TUMOUR, shape - shapely.union_all(inside)))
        elif group.lower() not in excluding:
            regions.append(Region(group, shape))
    found.regions = [region for region in regions if region.geometry.area]
    if count := len(islands.geometries):
        found.notes.append(NoteKind.REGIONS_SUBTRACTED(count=count))


def _read_aperio(found: _RegionCollector, root: ElementTree.Element) -> None:
    """Read the layers that someone drew. The negative pen cuts holes in its own layer."""
    drawn = []
    for layer in root.iterfind("Annotation"):
        count = len(layer.findall("Regions/Region"))
        if count and layer.get("Type") == _APERIO_ANALYSIS:
            found.left_out[_ANALYSED] += count
        elif count:
            drawn.append(layer)
    for number, layer in enumerate(drawn, start=1):
        first, holes = len(found.regions), _RegionCollector(found.path)
        # Unnamed layers are still classes of their own, as PAIP's are.
        unnamed = f"Layer {layer.get('Id', number)}" if len(drawn) > 1 else UNCLASSIFIED
        for region, label in zip(layer.iterfind("Regions/Region"), labels_in(layer), strict=True):
            own = holes if region.get("NegativeROA") == "1" else found
            own.add(label or unnamed, _aperio_polygons(found.path, region))
        cuts = shapely.STRtree([hole.geometry for hole in holes.regions])
        for index, (label, shape) in enumerate(found.regions[first:], first):
            # A region that lies within a hole is an island.
            near = cuts.geometries[cuts.query(shape, "intersects")]
            cut = shapely.union_all(near[~shapely.covers(near, shape)])
            found.regions[index] = Region(label, shape - cut)
    found.regions = [region for region in found.regions if region.geometry.area]


def _aperio_polygons(file: Path, region: ElementTree.Element) -> list[Any]:
    kind = region.get("Type", "0")
    if not kind.isdigit():  # HALO's files have the same frame, but names for the shapes
        raise InputError(f"{file} has regions of the type {kind}, as HALO saves them. {_FORMATS}")
    ring = [_point(vertex) for vertex in region.iterfind("Vertices/Vertex")]
    # Scripts that export from QuPath name the shape, and put any number in Type.
    shape = region.get("GeoShape") or _APERIO_SHAPES.get(kind)
    if shape == "Ellipse" and len(ring) in (2, 4):  # by its box's corners, or its axes' ends
        turns = np.linspace(0, 2 * np.pi, 128, endpoint=False)
        circle = np.stack([np.cos(turns), np.sin(turns)], axis=1)
        return [[np.mean(ring, axis=0) + circle * np.ptp(ring, axis=0) / 2]]
    if shape == "Rectangle" and len(ring) == 2:
        return [[shapely.box(*ring[0], *ring[1]).exterior.coords]]
    return [[ring]] if shape in ("Polygon", "Area", "Geometry", "Rectangle", "Ellipse") else []


def _point(element: ElementTree.Element) -> list[float]:
    # The numbers are in the computer's locale.
    return [float(element.attrib[axis].replace(",", ".")) for axis in "XY"]
