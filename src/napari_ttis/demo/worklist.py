"""A small worklist for trying a review: pieces cut from the demo's synthetic section."""

from pathlib import Path

import numpy as np

from napari_ttis.case.placement import read_bag
from napari_ttis.core.errors import InputError
from napari_ttis.core.explaining.completion import complete
from napari_ttis.core.progress import Progress, stage
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.settings import Settings
from napari_ttis.demo.case import DemoCase, demo_case
from napari_ttis.io.files import written_atomically
from napari_ttis.io.results import check_replaceable, save_result
from napari_ttis.io.slides import open_slide
from napari_ttis.io.tables import write_csv
from napari_ttis.review.worklist import OWN_TABLES, SLIDES_FOLDER

# Raise this whenever the pieces or their results change.
_VERSION = 3
_WIDTH, _HEIGHT = 2560, 1792
_TUMOUR_OFFSETS = (-500 + 200j, 650 - 150j, 250 + 780j)
_NORMAL_PIECES = 3
_EMBEDDINGS_FOLDER = "embeddings"


def demo_worklist(progress: Progress | None = None, *, folder: Path | None = None) -> Path:
    """Give the worklist's folder, in the demo's cache, making it on first use."""
    case = demo_case(progress, folder=folder)
    home = case.slide.parent / f"worklist-v{_VERSION}"
    pieces = _pieces(case)
    files = [
        home / OWN_TABLES[0],
        *(path for name in pieces for path in _files_of(home, name)),
    ]
    if all(file.is_file() for file in files):
        return home
    try:
        for name in (SLIDES_FOLDER, _EMBEDDINGS_FOLDER):
            (home / name).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create {home} for the demo: {error.strerror}.") from error
    for index, (name, centre) in enumerate(pieces.items()):
        slide, embeddings, file = _files_of(home, name)
        with stage(progress, f"Making demo slide {index + 1} of {len(pieces)}"):
            _cut(case, centre, index, slide, embeddings)
        result = _run(case, read_bag(embeddings, slide=slide))
        check_replaceable(file, result)  # a user may have saved a what-if in its place
        save_result(result, file)
    write_csv(files[0], [{"slide_id": n, "label": n.split("_")[0].capitalize()} for n in pieces])
    return home


def _run(case: DemoCase, bag: Bag) -> Result:
    """Run the demo's model on a piece, with the default settings."""
    # These load torch, which a worklist that is already made does without.
    from napari_ttis.core.engine import Engine
    from napari_ttis.io.checkpoints import load_model

    engine = Engine(bag, load_model(case.model), device="cpu")
    return complete(engine, engine.run(Settings()))


def _files_of(home: Path, name: str) -> tuple[Path, Path, Path]:
    """Give the paths of a piece's slide, its embeddings and its result."""
    slide = home / SLIDES_FOLDER / f"{name}.tiff"
    return slide, home / _EMBEDDINGS_FOLDER / f"{name}.h5", home / f"{name}.ttis"


def _pieces(case: DemoCase) -> dict[str, complex]:
    """Give each piece's centre, as x + iy. The normal ones lie round the wall from the tumour."""
    focus, middle = complex(*case.tumour_focus[:2]), 2750 + 2600j
    around = np.exp(2j * np.pi * np.linspace(0.3, 0.7, _NORMAL_PIECES))
    return {
        f"{kind}_{number:03}": complex(centre)
        for kind, centres in (
            ("normal", middle + (focus - middle) * around),
            ("tumour", focus + np.array(_TUMOUR_OFFSETS)),
        )
        for number, centre in enumerate(centres, start=1)
    }


def _cut(case: DemoCase, centre: complex, index: int, path: Path, embeddings: Path) -> None:
    """Write an oval piece as a slide, flipped so that no two look alike, and embed it."""
    from napari_ttis.demo.build import write_pyramid
    from napari_ttis.demo.canvas import GLASS
    from napari_ttis.demo.embeddings import PATCH_SIZE, embed, write_embeddings

    corner = np.array([centre.real - _WIDTH / 2, centre.imag - _HEIGHT / 2]) // PATCH_SIZE
    left, top = corner * PATCH_SIZE
    pixels = open_slide(case.slide).read(left, top, _WIDTH, _HEIGHT)
    y, x = np.ogrid[-1 : 1 : _HEIGHT * 1j, -1 : 1 : _WIDTH * 1j]
    angle = np.arctan2(y, x)
    is_inside = np.hypot(x, y) < 0.9 + 0.05 * np.sin(3 * angle + index) + 0.02 * np.sin(7 * angle)
    pixels[~is_inside] = GLASS

    cells = is_inside.reshape(_HEIGHT // PATCH_SIZE, PATCH_SIZE, -1, PATCH_SIZE).all(axis=(1, 3))
    is_tissue = np.zeros_like(cells)
    tissue = np.asarray(read_bag(case.embeddings).coords) // PATCH_SIZE - corner.astype(int)
    tissue = tissue[((tissue >= 0) & (tissue < cells.shape[::-1])).all(axis=1)]
    is_tissue[tissue[:, 1], tissue[:, 0]] = True
    flips = ((), (0,), (1,), (0, 1))[index % 4]
    with written_atomically(path) as scratch:
        write_pyramid(np.flip(pixels, flips), scratch, levels=4)

    slide = open_slide(path)
    coords = PATCH_SIZE * np.argwhere(np.flip(cells & is_tissue, flips))[:, ::-1]
    features = embed(slide.read(0, 0, *slide.size), coords)
    with written_atomically(embeddings) as scratch:
        write_embeddings(features, coords, scratch)
