"""Synthetic slides, built to each format's layout.

Each writer takes a folder and the levels, each half the size of the last, and returns the path
to open. The scale is MPP. Where the format has room for a label image, it gets a green one.
"""

import io
import struct
from functools import partial
from itertools import product

import numpy as np
import tifffile
import zarr
from PIL import Image

MPP = 0.25
SIDE = 32
TILE = {"tile": (SIDE, SIDE)}
PER_CM = {"resolution": (1e4 / MPP,) * 2, "resolutionunit": "centimeter"}


def pyramid(width, height, seed=0, count=3):
    """Pink noise whose hue is constant, so that it survives JPEG."""
    grey = np.random.default_rng(seed).integers(0, 160, (height, width, 1), np.uint8)
    image = Image.fromarray(grey + np.array([90, 10, 50], np.uint8))
    return [np.asarray(image.reduce(2**i))[: height >> i, : width >> i] for i in range(count)]


def label_for(levels):
    """Of the very size that the next level would have, to pass for one."""
    height, width = levels[-1].shape[:2]
    return np.full((height // 2, width // 2, 3), (0, 255, 0), np.uint8)


def write_pages(path, pages, **file_options):
    with tifffile.TiffWriter(path, **file_options) as tiff:
        for pixels, options in pages:
            tiff.write(pixels, **{"metadata": None} | options)
    return path


def generic(folder, levels, byteorder=None, **options):
    if options.get("planarconfig") == "separate":
        levels = [np.moveaxis(level, 2, 0) for level in levels]
        options["photometric"] = "rgb"
    pages = [(lv, options | PER_CM | {"subfiletype": int(i > 0)}) for i, lv in enumerate(levels)]
    return write_pages(folder / "a.tif", pages, byteorder=byteorder)


def generic_with_label(folder, levels):
    pages = [(level, TILE | PER_CM) for level in levels]
    label = (label_for(levels), TILE | {"description": "Label"})
    return write_pages(folder / "a.TIFF", [label, *pages], bigtiff=True)


def svs(folder, levels, thumbnail=True, **options):
    header = "Aperio Image Library v12\r\n"
    pages = [(lv, TILE | options | {"description": f"{header}|MPP = {MPP}"}) for lv in levels]
    if thumbnail:
        pages.insert(1, (levels[1], {"description": header}))
    pages.append((label_for(levels), TILE | {"description": f"{header}label 9x9"}))
    pages.append((label_for(levels), {"description": f"{header}macro 9x9", "subfiletype": 9}))
    return write_pages(folder / "a.svs", pages)


def ome_tiff(folder, levels, axes="YXS", **options):
    """The macro image comes first, and is the larger."""
    macro = np.full((levels[0].shape[0] + 9, levels[0].shape[1] + 9, 3), (0, 255, 0), np.uint8)
    if axes != "YXS":
        levels = [np.moveaxis(level, 2, 0) for level in levels]
    if axes == "ZCYX":
        levels = [np.stack([level * 0, level, level * 0]) for level in levels]
    options |= TILE | {"photometric": "rgb" if "S" in axes else "minisblack"}
    scale = {"PhysicalSizeX": MPP, "PhysicalSizeY": MPP}
    pages = [
        (macro, {"metadata": {"Name": "macro image", "PhysicalSizeX": 9}}),
        (levels[0], options | {"subifds": len(levels) - 1, "metadata": {"axes": axes} | scale}),
        *[(level, options | {"subfiletype": 1}) for level in levels[1:]],
    ]
    return write_pages(folder / "a.ome.tif", pages, ome=True)


def ome_zarr(folder, levels, version=3, axes="cyx", name=None, unit="nanometer", **options):
    path = folder / "a.ome.zarr" if name is None else folder
    group, datasets = zarr.open_group(path, mode="w", zarr_format=version), []
    for index, level in enumerate(levels):
        pixels = level.transpose(["yxc".index(axis) for axis in axes if axis in "yxc"])
        pixels = np.expand_dims(pixels, [i for i, axis in enumerate(axes) if axis in "tz"])
        chunks = tuple({"x": 200, "y": 150}.get(axis, 1) for axis in axes)
        group.create_array(f"s{index}", data=pixels, chunks=chunks, **options)
        scale = [1e3 * MPP * 2**index if axis in "xy" else 1 for axis in axes]
        steps = [{"type": "scale", "scale": scale}]
        datasets.append({"path": f"s{index}", "coordinateTransformations": steps})
    described = [{"name": axis} | ({"unit": unit} if axis in "xy" else {}) for axis in axes]
    image = {"multiscales": [{"axes": described, "datasets": datasets, "name": name}]}
    group.attrs.update({"ome": image} if version == 3 else image)
    return path


def bioformats2raw(folder, levels):
    path = folder / "a.zarr"
    zarr.open_group(path, mode="w", zarr_format=2).attrs["bioformats2raw.layout"] = 3
    green = np.full((400, 400, 3), (0, 255, 0), np.uint8)
    ome_zarr(path / "0", [green], 2, "tczyx", "label image")
    ome_zarr(path / "1", levels, 2, "tczyx", "20x")
    return path


def leica(folder, levels, origin=(0, 0)):
    """Lengths are in nm. The macro image is the one that spans the whole collection."""
    nm, (height, width, _) = int(MPP * 1000), levels[0].shape
    whole = f'sizeX="{(origin[0] + width + 64) * nm}" sizeY="{(origin[1] + height + 64) * nm}"'

    def image(view, first_page, arrays):
        dimensions = "".join(
            f'<dimension sizeX="{a.shape[1]}" sizeY="{a.shape[0]}" ifd="{first_page + i}"/>'
            for i, a in enumerate(arrays)
        )
        return (
            f"<image><pixels>{dimensions}</pixels><view {view}/><scanSettings>"
            "<objectiveSettings><objective>40</objective></objectiveSettings>"
            "<illuminationSettings><illuminationSource>brightfield</illuminationSource>"
            "</illuminationSettings></scanSettings></image>"
        )

    scan = f'sizeX="{width * nm}" sizeY="{height * nm}" '
    scan += f'offsetX="{origin[0] * nm}" offsetY="{origin[1] * nm}"'
    macro = label_for(levels)
    xml = (
        f'<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01"><collection {whole}>'
        + image(f'{whole} offsetX="0" offsetY="0"', 0, [macro])
        + f"{image(scan, 1, levels)}</collection></scn>"
    )
    pages = [(macro, TILE | {"description": xml}), *[(lv, TILE | PER_CM) for lv in levels]]
    return write_pages(folder / "a.scn", pages, bigtiff=True)


def philips(folder, levels):
    """Levels are padded to whole tiles, so only their stated spacing gives the downsample."""

    def array(name, kind, members):
        objects = "".join(
            f'<DataObject ObjectType="{kind}">{member}</DataObject>' for member in members
        )
        return f'<Attribute Name="{name}"><Array>{objects}</Array></Attribute>'

    spacings = [
        f'<Attribute Name="DICOM_PIXEL_SPACING">"{mm}" "{mm}"</Attribute>'
        for mm in MPP / 1000 * 2 ** np.arange(len(levels))
    ]
    scan = f'<Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>{spacings[0]}'
    scan += array("PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE", "PixelDataRepresentation", spacings)
    xml = '<DataObject ObjectType="DPUfsImport">'
    xml += array("PIM_DP_SCANNED_IMAGES", "DPScannedImage", [scan])
    first = TILE | {"description": f"{xml}</DataObject>", "software": "Philips DP v1.0"}
    pages = [(levels[0], first), *[(padded(lv), TILE | {"subfiletype": 1}) for lv in levels[1:]]]
    return write_pages(folder / "a.tiff", [*pages, (label_for(levels), {"description": "Label"})])


def ventana(folder, levels):
    """Without the overlaps between tiles that a scanner's file also lists."""
    xml = f'<iScan Magnification="40" ScanRes="{MPP}"/>'.encode()
    label = {"description": "Label Image", "extratags": [(700, "B", len(xml), xml)]}
    pages = [
        (level, TILE | {"description": f"level={i} mag={40 / 2**i:g} quality=95"})
        for i, level in enumerate(levels)
    ]
    return write_pages(folder / "a.bif", [(label_for(levels), label), *pages], bigtiff=True)


def mirax(folder, levels, origin=(0, 0)):
    """Without overlaps between the camera's images. Those before `origin` were not scanned."""
    data = folder / "a"
    data.mkdir()
    levels = [
        np.pad(lv, ((origin[1] >> i, 0), (origin[0] >> i, 0), (0, 0)), constant_values=255)
        for i, lv in enumerate(levels)
    ]
    down, across = (side // SIDE for side in padded(levels[0]).shape[:2])
    ini = [
        f"[GENERAL]\nSLIDE_VERSION=1.9\nSLIDE_ID=abc\nIMAGENUMBER_X={across}\nIMAGENUMBER_Y={down}",
        "OBJECTIVE_MAGNIFICATION=40\nCameraImageDivisionsPerSide=1",
        "[DATAFILE]\nFILE_COUNT=1\nFILE_0=Data0000.dat",
        "[HIERARCHICAL]\nINDEXFILE=Index.dat\nHIER_COUNT=1\nNONHIER_COUNT=0",
        f"HIER_0_NAME=Slide zoom level\nHIER_0_COUNT={len(levels)}",
        *(f"HIER_0_VAL_{i}_SECTION=LEVEL_{i}" for i in range(len(levels))),
    ]
    images, index = io.BytesIO(), bytearray(b"01.02abc" + struct.pack("<2i", 16, 0))
    index += bytes(4 * len(levels))
    for i, level in enumerate(levels):
        ini += [f"[LEVEL_{i}]\nIMAGE_CONCAT_FACTOR={int(i > 0)}\nIMAGE_FORMAT=PNG"]
        ini += [f"IMAGE_FILL_COLOR_BGR=16777215\nDIGITIZER_WIDTH={SIDE}\nDIGITIZER_HEIGHT={SIDE}"]
        ini += [f"OVERLAP_{axis}=0\nMICROMETER_PER_PIXEL_{axis}={MPP * 2**i}" for axis in "XY"]
        records = []
        for (row, column), tile in tiles(level):
            if (tile < 255).any():
                start = images.tell()
                Image.fromarray(tile).save(images, "PNG")
                records.append(((row * across + column) << i, start, images.tell() - start, 0))
        struct.pack_into("<i", index, 16 + 4 * i, len(index))
        index += struct.pack("<4i", 0, len(index) + 8, len(records), 0)
        index += np.array(records, "<i4").tobytes()
    (data / "Slidedat.ini").write_text("\n".join(ini))
    (data / "Index.dat").write_bytes(index)
    (data / "Data0000.dat").write_bytes(images.getvalue())
    Image.fromarray(label_for(levels)).save(folder / "a.mrxs", "JPEG")
    return folder / "a.mrxs"


def dicom(folder, levels, series="1.2.3", chosen="", steps=None):
    """Uncompressed, with one file for each level. `steps` are the downsamples that they state."""
    steps = [*(steps or 2 ** np.arange(len(levels))), 1]

    def element(tag, kind, value):
        if kind in ("US", "UL"):
            value = struct.pack("<H" if kind == "US" else "<I", value)
        elif kind == "SQ":
            value = struct.pack("<HHI", 0xFFFE, 0xE000, len(value)) + value
        elif isinstance(value, str):
            value = value.encode() + (b"\0" if kind == "UI" else b" ") * (len(value) % 2)
        length = struct.pack("<2xI" if kind in ("SQ", "OB") else "<H", len(value))
        return struct.pack("<HH", tag >> 16, tag & 0xFFFF) + kind.encode() + length + value

    path, whole_slide = folder / "a", "1.2.840.10008.5.1.4.1.1.77.1.6"
    path.mkdir(exist_ok=True)
    meta = element(0x00020002, "UI", whole_slide) + element(0x00020010, "UI", "1.2.840.10008.1.2.1")
    for i, pixels in enumerate([*levels, label_for(levels)]):
        frames = [tile.tobytes() for _, tile in tiles(pixels)]
        spacing = element(0x00280030, "DS", "\\".join([f"{MPP / 1000 * steps[i]:.7f}"] * 2))
        kind = "VOLUME" if i < len(levels) else "LABEL"
        elements = [
            (0x00080008, "CS", f"ORIGINAL\\PRIMARY\\{kind}\\NONE"),
            (0x00080016, "UI", whole_slide),
            (0x00080018, "UI", f"{series}.{i}"),
            (0x0020000E, "UI", series),
            (0x00209311, "CS", "TILED_FULL"),
            (0x00280002, "US", 3),
            (0x00280004, "CS", "RGB"),
            (0x00280006, "US", 0),
            (0x00280008, "IS", str(len(frames))),
            *((tag, "US", SIDE) for tag in (0x00280010, 0x00280011)),
            *((0x00280100 + n, "US", value) for n, value in enumerate((8, 8, 7, 0))),
            (0x00480006, "UL", pixels.shape[1]),
            (0x00480007, "UL", pixels.shape[0]),
            (0x52009229, "SQ", element(0x00289110, "SQ", spacing)),
            (0x7FE00010, "OB", b"".join(frames)),
        ]
        head = bytes(128) + b"DICM" + element(0x00020000, "UL", len(meta)) + meta
        body = b"".join(element(*each) for each in elements)
        (path / f"{series}.{kind}{i}.dcm").write_bytes(head + body)
    return path / chosen


def picture(folder, levels, name="a.png", **options):
    Image.fromarray(levels[0]).save(folder / name, **options)
    return folder / name


def padded(pixels):
    padding = [(0, -side % SIDE) for side in pixels.shape[:2]]
    return np.pad(pixels, [*padding, (0, 0)], constant_values=255)


def tiles(pixels):
    pixels = padded(pixels)
    for row, column in product(*(range(side // SIDE) for side in pixels.shape[:2])):
        yield (row, column), pixels[row * SIDE :, column * SIDE :][:SIDE, :SIDE]


def _deep(write, factor, dtype=np.uint16, **options):
    return lambda folder, levels: write(
        folder, [(level * float(factor)).astype(dtype) for level in levels], **options
    )


JPEG = {"compression": "jpeg", "compressionargs": {"level": 100}, "subsampling": (1, 1)}
PYRAMIDS = {
    "TIFF, tiled": partial(generic, tile=(48, 32), compression="zlib", predictor=True),
    "TIFF, JPEG": partial(generic, **TILE, **JPEG),
    "TIFF, planar": partial(generic, **TILE, planarconfig="separate", compression="lzw"),
    "TIFF, strips": partial(generic, rowsperstrip=7, compression="lzw"),
    "TIFF, raw planar strips": partial(generic, rowsperstrip=7, planarconfig="separate"),
    "TIFF, raw 16-bit big-endian": _deep(generic, 257, byteorder=">"),
    "TIFF, 12 bits in 16": _deep(generic, 4095 / 255, **TILE),
    "TIFF, float": _deep(generic, 1 / 255, np.float32, photometric="rgb", **TILE),
    "TIFF, label first": generic_with_label,
    "SVS, JPEG": partial(svs, **JPEG),
    "SVS, JPEG 2000": partial(svs, compression=33005, compressionargs={"reversible": True}),
    "SVS, no thumbnail": partial(svs, thumbnail=False),
    "OME-TIFF": ome_tiff,
    "OME-TIFF, planar": partial(ome_tiff, axes="SYX", planarconfig="separate"),
    "OME-TIFF, 16-bit channels": _deep(ome_tiff, 257, axes="CYX"),
    "OME-TIFF, focal planes": partial(ome_tiff, axes="ZCYX"),
    "OME-Zarr 2": partial(ome_zarr, version=2),
    "OME-Zarr 2, x before y": partial(ome_zarr, version=2, axes="xyc"),
    "OME-Zarr 3, 16-bit shards": _deep(ome_zarr, 257, shards=(3, 300, 400)),
    "OME-Zarr, bioformats2raw": bioformats2raw,
    "Philips": philips,
    "BIF": ventana,
    "DICOM folder": dicom,
    "DICOM, from its label": partial(dicom, chosen="1.2.3.LABEL3.dcm"),
}
