"""LazySlide stores: a table of features for each encoder, and the tiles' outlines in parquet."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.core.notes import NoteKind
from napari_ttis.io.embeddings.arrays import read_features
from napari_ttis.io.embeddings.attributes import number, numbers
from napari_ttis.io.embeddings.contents import Contents, Positions
from napari_ttis.io.faults import check_memory
from napari_ttis.io.suffixes import store_of

Folder = Path | zipfile.Path

_BYTES_PER_OUTLINE = 500


def feature_tables(store: Folder) -> list[str]:
    """They are named <encoder>_<tiles>. Tables derived from them have longer names."""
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
    doubt = NoteKind.TILES_NOT_SQUARE(width=width, height=height)
    positions = Positions(
        boxes[:, :2],
        min(width, height),
        "that of the tiles' outlines in the store",
        stride=int(step * scale) if step and scale else None,
        tiled_size=(round(shape[1]), round(shape[0])) if len(shape) == 2 else None,
        size_doubt=doubt if abs(width - height) > 1 else None,
    )
    return Contents(read_features(path, table["X"]), positions, name.removesuffix(f"_{tiles}"))


def _boxes(path: Path, parquet: Folder, key: str, ids: Array) -> Array:
    """Each row's left, top, right and bottom. Rows may be filtered or reordered, so ids join."""
    import shapely
    from pyarrow.parquet import ParquetFile

    with parquet.open("rb") as opened:
        outlines = ParquetFile(opened, pre_buffer=False)
        check_memory(path, _BYTES_PER_OUTLINE * outlines.metadata.num_rows)
        if key not in outlines.schema_arrow.names:
            key = "id"  # as older stores call it
        columns = outlines.read([key, "geometry"], use_threads=False)
    known = columns[key].to_numpy()
    rows = {tile: row for row, tile in enumerate(known.tolist())}
    wanted = [rows.get(tile) for tile in ids.astype(known.dtype).tolist()]
    if None in wanted or len(rows) < len(known):
        raise InputError(
            f"The features in {path} do not match its tiles one to one: the slide was probably "
            "tiled again. Extract the features again."
        )
    if "binary" not in str(columns["geometry"].type):
        raise InputError(
            f"The tiles in {path} are in GeoArrow encoding. Save the store with WKB, the default."
        )
    return shapely.bounds(shapely.from_wkb(columns["geometry"].to_numpy()))[wanted]
