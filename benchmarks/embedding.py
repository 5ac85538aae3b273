"""Reading patches and embedding a slide, beside the usual script and the encoder alone."""

import os
import statistics
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import cycle, islice, repeat
from pathlib import Path

import imagecodecs
import joblib
import numpy as np
import psutil
import tifffile
import torch
from scipy import ndimage
from tifffile import COMPRESSION

import napari_ttis as ttis
from benchmarks import usual_route
from benchmarks.measuring import Table, host_peak_bytes, in_new_process, timed
from napari_ttis.encoding.choice import Choice
from napari_ttis.encoding.embedding import Embedder
from napari_ttis.encoding.encoder import Encoder
from napari_ttis.encoding.network import Preprocessing
from napari_ttis.encoding.patch_pixels import PatchRequest
from napari_ttis.encoding.presets import PRESETS
from napari_ttis.encoding.readers import Readers
from napari_ttis.encoding.tiling import Patches, Tiling, find_tissue, patches_on

ENCODERS = ("timm/resnet50.a1_in1k", "facebook/dinov2-small")
_TILE, _REPEATS, _COLUMNS = 256, 3, 32
_CPU_PATCHES, _GPU_PATCHES, _PATCHES_A_READER = 96, 11_520, 256
_UNI = PRESETS["uni_v1"]


def measure() -> Iterator[Table]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield measure_readers(folder)
        if torch.cuda.is_available():
            yield [_throughput(_random_uni(folder), _GPU_PATCHES, folder)]
        else:
            yield [_throughput(Choice.of(each), _CPU_PATCHES, folder) for each in ENCODERS]
        yield in_new_process(_memory, folder)


def _most_workers() -> int:
    return max(1, min(joblib.cpu_count() - 2, 16))


def _stained_tiles() -> np.ndarray:
    noise = np.random.default_rng(0).normal(size=(12, _TILE, _TILE, 1))
    stained = (190, 120, 180) + 120 * ndimage.gaussian_filter(noise, (0, 1.5, 1.5, 0))
    return stained.clip(0, 255).astype(np.uint8)


def _write_slide(
    path: Path, columns: int, rows: int, mpp: float, jpeg_2000: list[bytes] | None = None
) -> Path:
    """Write a slide that is all tissue, with so many JPEG tiles, or these, across and down."""
    tiles = jpeg_2000 or [imagecodecs.jpeg8_encode(tile, level=80) for tile in _stained_tiles()]
    with tifffile.TiffWriter(path) as tiff:
        for factor in (1, 4):
            tiff.write(
                islice(cycle(tiles), -(-rows // factor) * -(-columns // factor)),
                shape=(rows * _TILE // factor, columns * _TILE // factor, 3),
                dtype=np.uint8,
                tile=(_TILE, _TILE),
                compression=COMPRESSION.APERIO_JP2000_RGB if jpeg_2000 else COMPRESSION.JPEG,
                description=f"Aperio Image Library|MPP = {mpp}" if jpeg_2000 else None,
                subfiletype=int(factor > 1),
                resolution=(1e4 / mpp / factor,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )
    return path


def _patches_in(path: Path) -> Patches:
    slide = ttis.open_slide(path)
    return patches_on(slide, find_tissue(slide), Tiling())


def _in_turns(*works: Callable[[], object]) -> list[float]:
    """Give each work's median seconds. They take turns, so that a change of load falls on all."""
    rounds = [[timed(work)[0] for work in works] for _ in range(_REPEATS)]
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def _slides_to_read(folder: Path, count: int) -> dict[str, Path]:
    rows = count // _COLUMNS
    slides = {"JPEG, 40×": _write_slide(folder / "a.tiff", 2 * _COLUMNS, 2 * rows, 0.25)}
    if data := os.environ.get("TTIS_TEST_DATA"):
        slides["Real JPEG, 20×"] = Path(data, "slides/pancreas.tiff")
        # This slide is so small that it would be read from the caches, so its tissue is repeated.
        with tifffile.TiffFile(Path(data, "slides/TCGA-CR-7395-01A-01-TS1.svs")) as tiff:
            page = tiff.pages.first
            stored = tiff.filehandle.read_segments(page.dataoffsets, page.databytecounts)
            tiles = sorted((tile for tile, _ in stored), key=len)[-64:]
        slides["Real JPEG 2000, 20×"] = _write_slide(folder / "b.svs", _COLUMNS, rows, 0.5, tiles)
    else:
        encode = partial(imagecodecs.jpeg2k_encode, level=40, codecformat="j2k", reversible=False)
        tiles = [encode(tile) for tile in _stained_tiles()]
        slides["JPEG 2000, 20×"] = _write_slide(folder / "b.svs", _COLUMNS, rows, 0.5, tiles)
    return slides


def measure_readers(folder: Path) -> Table:
    counts = sorted({1, 2, _most_workers()})
    slides = _slides_to_read(folder, _PATCHES_A_READER * counts[-1])
    return [_reading(name, path, count) for name, path in slides.items() for count in counts]


def _reading(name: str, path: Path, processes: int) -> dict[str, str]:
    """Time reading for UNI. Our processes are running, as for a folder; the DataLoader forks."""
    slide, patches = ttis.open_slide(path), _patches_in(path)
    patches = replace(patches, coords=patches.coords[: _PATCHES_A_READER * processes])
    resize = Preprocessing.of(_UNI).resize
    wanted = PatchRequest(patches.coords, patches.footprint, patches.size, resize)
    loader = usual_route.loader(path, patches, _UNI.side, processes)
    with closing(Readers(processes=processes)) as readers:
        deque(readers.batches(slide, replace(wanted, coords=wanted.coords[-1:]), 1), 0)
        works = lambda: deque(readers.batches(slide, wanted, 128), 0), lambda: deque(loader, 0)
        used: tuple[list[float], ...] = [], []
        ours, usual = _in_turns(*map(partial, repeat(_note_cpu_seconds), works, used))
    count = len(patches)
    ours_a_core, usual_a_core = (count / statistics.median(seconds) for seconds in used)
    return {
        "Patches read a second": name,
        "Processes": str(processes),
        "Ours": f"{count / ours:,.0f}",
        "OpenSlide in a DataLoader": f"{count / usual:,.0f}",
        "Ratio": f"{usual / ours:.1f}×",
        "For a second of CPU time": f"{ours_a_core:,.0f} and {usual_a_core:,.0f}",
    }


def _note_cpu_seconds(work: Callable[[], object], notes: list[float]) -> None:
    """Note the CPU time that the work takes in this process and its children, alive or ended."""

    def so_far() -> float:
        own = psutil.Process()
        return sum(sum(process.cpu_times()[:4]) for process in [own, *own.children()])

    before = so_far()
    work()
    notes.append(so_far() - before)


def _random_uni(folder: Path) -> Choice:
    """Choose UNI's ViT-L with random weights, which need no account and are just as fast."""
    from napari_ttis.encoding.load_timm import architecture_of

    torch.save(architecture_of(_UNI).state_dict(), folder / "uni.pt")
    return Choice.of(_UNI.name, folder / "uni.pt")


def _throughput(choice: Choice, count: int, folder: Path) -> dict[str, str]:
    """Time a 40× scan, which costs four times the decoding of a 20× one. Readers start anew."""
    path = _write_slide(folder / "40x.tiff", _COLUMNS, 4 * count // _COLUMNS, 0.25)
    patches, file = _patches_in(path), folder / "out.h5"
    assert len(patches) == count
    embedder, exact = Embedder(choice), Encoder(choice)
    encoder = embedder.loaded(lambda *_: None)
    first = PatchRequest(patches.coords[: encoder.batch_size], 512, 256, encoder.resized)
    pixels = first.read_from(ttis.open_slide(path))
    ready = encoder.normalised(pixels)
    loader = usual_route.loader(path, patches, ready.shape[-1], _most_workers())

    def whole() -> None:
        embedder.embed(ttis.open_slide(path), patches, file, overwrite=True)

    def usual() -> None:
        usual_route.embed(exact.network.images, exact.device, loader)

    def alone() -> None:
        torch.cat([encoder.forward(ready) for _ in range(count // len(ready))]).cpu()

    ours, peer, bare = (count / seconds for seconds in _in_turns(whole, usual, alone))
    expected, found = exact.embed(pixels), ttis.read_bag(file).features[: len(pixels)]
    errors = np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)
    return {
        f"{count:,} patches of 256 px at 20×, from a 40× scan": choice.title,
        "Device": f"{encoder.device.type}, {encoder.precision}",
        "Encoder alone": f"{bare:,.1f} patches/s",
        "Slide to file": f"{ours:,.1f} patches/s",
        "OpenSlide in a DataLoader": f"{peer:,.1f} patches/s",
        "Ratio": f"{ours / peer:.2f}×",
        "Largest error from float32": f"{errors.max():.2%}",
    }


def _memory(folder: Path) -> Table:
    """With a tiny random network, so that a large slide takes seconds."""
    import timm

    model = timm.create_model("test_efficientnet", num_classes=0)
    torch.save(model.state_dict(), folder / "tiny.pt")
    embedder, table = Embedder(Choice.of("test_efficientnet", folder / "tiny.pt")), []
    for side in (4, 20, 60):
        slide = ttis.open_slide(_write_slide(folder / f"{side}.tiff", side, side, 0.5))
        patches = patches_on(slide, find_tissue(slide), Tiling())
        peak = host_peak_bytes(partial(embedder.embed, slide, patches, folder / f"{side}.h5"))
        table.append({"Patches": f"{len(patches):,}", "Memory added": f"{peak / 1e6:,.0f} MB"})
    return table[1:]  # the first loads the encoder
