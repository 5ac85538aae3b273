"""Embedding a synthetic slide, against the encoder alone on tensors that are ready."""

import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from scipy import ndimage

import napari_ttis as ttis
from benchmarks.measuring import Table, host_peak_bytes, in_new_process, timed
from napari_ttis.encoding.choice import Choice
from napari_ttis.encoding.embedding import Embedder
from napari_ttis.encoding.tiling import Tiling, find_tissue, patches_on

ENCODERS = ("timm/resnet50.a1_in1k", "facebook/dinov2-small")
_TILE, _REPEATS, _BATCHES = 256, 3, 24
_COLUMNS = 16


def measure() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield [_throughput(encoder, folder) for encoder in ENCODERS]
        yield in_new_process(_memory, folder)


def _write_slide(path: Path, columns: int, rows: int, mpp: float) -> Path:
    """All tissue, in JPEG tiles, of which there are so many across and down."""
    noise = np.random.default_rng(0).normal(size=(12, _TILE, _TILE, 1))
    stained = (190, 120, 180) + 120 * ndimage.gaussian_filter(noise, (0, 1.5, 1.5, 0))
    tiles = [imagecodecs.jpeg8_encode(t.clip(0, 255).astype(np.uint8), level=80) for t in stained]
    with tifffile.TiffWriter(path) as tiff:
        for factor in (1, 4):
            tiff.write(
                islice(cycle(tiles), -(-rows // factor) * -(-columns // factor)),
                shape=(rows * _TILE // factor, columns * _TILE // factor, 3),
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                compression="jpeg",
                subfiletype=int(factor > 1),
                resolution=(1e4 / mpp / factor,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )
    return path


def _throughput(name: str, folder: Path) -> dict[str, str]:
    """A 40× scan, which costs four times the decoding of a 20× one."""
    embedder = Embedder(Choice.of(name))
    encoder = embedder.loaded(lambda *_: None)
    size, count = encoder.batch_size, _BATCHES * encoder.batch_size
    path = _write_slide(folder / "40x.tiff", _COLUMNS, 4 * count // _COLUMNS, 0.25)
    slide = ttis.open_slide(path)
    patches = patches_on(slide, find_tissue(slide), Tiling())
    assert len(patches) == count
    pixels = [encoder.resized(slide.read(x, y, 512, 512, 2)) for x, y in patches.coords[:size]]
    ready = encoder.normalised(np.stack(pixels))
    encoder.forward(ready)

    def whole() -> None:
        embedder.embed(ttis.open_slide(path), patches, folder / "out.h5", overwrite=True)

    def alone() -> None:
        for _ in range(_BATCHES):
            encoder.forward(ready)

    # In turns, so that a change in the machine's load falls on both.
    pairs = [(timed(alone)[0], timed(whole)[0]) for _ in range(_REPEATS)]
    bare, ours = (count / statistics.median(seconds) for seconds in zip(*pairs, strict=True))
    return {
        f"{count} patches of 256 px at 20×, from a 40× scan": name,
        "Device": encoder.device.type,
        "Encoder alone": f"{bare:,.1f} patches/s",
        "Slide to file": f"{ours:,.1f} patches/s",
        "Share": f"{ours / bare:.0%}",
    }


def _memory(folder: Path) -> Table:
    """With a tiny random network, so that a large slide takes seconds."""
    import timm
    import torch

    model = timm.create_model("test_efficientnet", num_classes=0)
    torch.save(model.state_dict(), folder / "tiny.pt")
    embedder, table = Embedder(Choice.of("test_efficientnet", folder / "tiny.pt")), []
    for side in (4, 20, 60):
        slide = ttis.open_slide(_write_slide(folder / f"{side}.tiff", side, side, 0.5))
        patches = patches_on(slide, find_tissue(slide), Tiling())
        peak = host_peak_bytes(partial(embedder.embed, slide, patches, folder / f"{side}.h5"))
        table.append({"Patches": f"{len(patches):,}", "Memory added": f"{peak / 1e6:,.0f} MB"})
    return table[1:]  # the first loads the encoder
