"""LazySlide stores: a table of features for each encoder, and the tiles' outlines in parquet."""

import shutil
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.suffixes import store_of
from napari_ttis.io.embeddings.arrays import read_features
from napari_ttis.io.embeddings.named import Contents
from napari_ttis.io.embeddings.positions import Positions, number, numbers
from napari_ttis.io.faults import check_memory

Folder = Path | zipfile.Path

_BYTES_PER_OUTLINE = 500
# DuckDB would otherwise download any extension that a file calls for.
_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


def feature_tables(store: Folder) -> list[str]:
    """The tables named <encoder>_<tiles>. Those derived from them have longer names."""
    if not ((store / "tables").is_dir() and (store / "shapes").is_dir()):
        return []
    endings = tuple(f"_{tiles.name}" for tiles in (store / "shapes").iterdir())
    tables = (store / "tables").iterdir()
    return sorted(table.name for table in tables if table.is_dir() and table.name.endswith(endings))


def chosen_table(path: Path, store: Folder) -> str:
    if store_of(path) != path:
        return path.name
    tables = feature_tables(store)
    if not tables:
        raise InputError(
            f"{path} is a LazySlide store without patch embeddings. Run its feature extraction, "
            "and save the store again."
        )
    if len(tables) > 1:
        how = f"Choose one, such as {path / 'tables' / tables[0]}"
        raise InputError(
            f"{path} holds several sets of embeddings: {', '.join(tables)}. "
            f"{how if path.is_dir() else 'Unzip it, and choose one in its folder tables'}."
        )
    return tables[0]


def read_lazyslide(path: Path, root: Any, store: Folder, name: str) -> Contents:
    table = root[f"tables/{name}"]
    (tiles,) = np.ravel(table.attrs["region"]).tolist()
    key = table.attrs.get("instance_key", "tile_id")
    ids = table[f"obs/{key}"]
    if ids.shape != table["X"].shape[:1]:
        raise ValueError(f"its table {name} has not one {key} a row")
    check_memory(path, ids.chunks[0] * ids.dtype.itemsize)
    boxes = _boxes(path, store / "shapes" / tiles / "shapes.parquet", key, ids[...])
    width, height = np.median(boxes[:, 2:] - boxes[:, :2], axis=0).tolist()
    spec = root.attrs.get("tile_spec", {}).get(tiles, {})
    step, side = number(spec, "stride_width"), number(spec, "width")
    scale = number(spec, "base_downsample") or (side and width / side)
    shape = numbers(root.attrs.get("slide_properties", {}), "shape")
    oblong = NoteKind.TILES_NOT_SQUARE(width=width, height=height)
    positions = Positions(
        boxes[:, :2],
        min(width, height),
        "that of the tiles' outlines in the store",
        stride=int(step * scale) if step and scale else None,
        tiled_size=(round(shape[1]), round(shape[0])) if len(shape) == 2 else None,
        size_note=oblong if abs(width - height) > 1 else None,
        microns=side * mpp if side and (mpp := number(spec, "mpp")) else None,
    )
    return Contents(read_features(path, table["X"]), positions, name.removesuffix(f"_{tiles}"))


def _boxes(path: Path, parquet: Folder, key: str, ids: Array) -> Array:
    """Each row's left, top, right and bottom. Rows may be filtered or reordered, so ids join."""
    import shapely

    known, outlines = _tiles(path, parquet, key)
    rows = {tile: row for row, tile in enumerate(known.tolist())}
    wanted = [rows.get(tile) for tile in ids.astype(known.dtype).tolist()]
    if None in wanted or len(rows) < len(known):
        raise InputError(
            f"The features in {path} do not match its tiles one to one: the slide was probably "
            "tiled again. Extract the features again."
        )
    if any(isinstance(outline, list | dict) for outline in outlines):
        raise InputError(
            f"The tiles in {path} are in GeoArrow encoding. Save the store with WKB, the default."
        )
    return shapely.bounds(shapely.from_wkb(outlines))[wanted]


def _tiles(path: Path, parquet: Folder, key: str) -> tuple[Array, list[Any]]:
    """Read the tiles' ids and outlines."""
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=_OFFLINE) as database:
        # DuckDB opens nothing inside a zip archive, and takes brackets in a path for a pattern.
        copy = Path(folder, "shapes.parquet")
        with parquet.open("rb") as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        database.execute("SET enable_geoparquet_conversion = false")
        database.execute("SET enable_progress_bar = false")
        table = database.read_parquet(str(copy))
        check_memory(path, _BYTES_PER_OUTLINE * len(table))
        column = key if key in table.columns else "id"  # as older stores call it
        tiles = table.select(*map(duckdb.ColumnExpression, (column, "geometry"))).fetchall()
    ids = np.array([tile for tile, _ in tiles])
    # Other ids are cast to this type, and text of a fixed width would cut them short.
    return ids.astype(object) if ids.dtype.kind == "U" else ids, [outline for _, outline in tiles]
