"""python -m benchmarks.cohorts DIR [EXPERIMENT]...: repeat the experiments of docs/evaluation.md.

The TCGA cohorts and GlaS are read from $TTIS_TEST_DATA. The synthetic one needs no data.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import shapely

from napari_ttis.io.tables import read_table, write_csv

SLIDES, TUMOUR_SLIDES, WIDTH, TISSUES = 240, 96, 64, 8
PATCH, MPP = 256, 0.5
SUBTLE, PLAIN = 3.0, 11.0
"""How far a patch full of tumour lies from its tissue, in standard deviations of the noise."""

_NARROW = "--arch transmil --arch wikg --arch s4mil --arch rrt-mil --width 64 --epochs 4"
_SMALL_ABMIL = (
    f"--arch abmil --width 64 --learning-rate 0.002 --mpp {MPP} --no-evidence --calibrate"
)
_GLAS = "--width 64 --epochs 20 --patience 20 --learning-rate 0.001 --mpp 0.62 --ablate"
_OVERALL_SURVIVAL = "--time-column os_survival_days --censored-column os_censorship"
EXPERIMENTS = {
    "lung-abmil": ("lung", "--arch abmil"),
    "lung-by-site": ("lung", "--arch abmil --group-column site --no-evidence"),
    # Its outcome turns on the training, so one seed would mislead.
    **{f"synthetic-{seed}": ("synthetic", f"{_SMALL_ABMIL} --seed {seed}") for seed in range(5)},
    "kidney-abmil": ("kidney", "--arch abmil --no-evidence"),
    "brca-abmil": ("brca", "--arch abmil --no-evidence"),
    "lung-others": ("lung", _NARROW),
    "lung-clam": ("lung", "--arch clam-sb"),
    "kidney-clam": ("kidney", "--arch clam-sb --no-evidence"),
    "brca-clam": ("brca", "--arch clam-sb --no-evidence"),
    **{f"kirc-{seed}": ("kirc", f"{_OVERALL_SURVIVAL} --seed {seed}") for seed in range(3)},
    "kirc-by-site": ("kirc", f"{_OVERALL_SURVIVAL} --group-column site --no-evidence"),
    **{f"glas-default-{seed}": ("glas", f"--no-evidence --seed {seed}") for seed in range(5)},
    "glas": ("glas", f"--arch abmil --arch clam-sb --arch wikg --arch rrt-mil {_GLAS}"),
    "glas-sequences": ("glas", f"--arch transmil --arch s4mil {_GLAS}"),
}


def write_tcga(name: str, folder: Path) -> None:
    """Split one archive of all slides into one file a slide. KIRC is a part of the kidney's."""
    data = Path(os.environ["TTIS_TEST_DATA"])
    source = data / "cohorts" / f"tcga_{'kidney' if name == 'kirc' else name}.npz"
    table = (
        data / "survival/panther_tcga_kirc.csv" if name == "kirc" else source.with_suffix(".csv")
    )
    listed = {row.cells["id"] for row in read_table(table, {"id": ["slide_id"]})}
    with np.load(source) as archive:
        bags = np.split(archive["features"], archive["offsets"][1:-1])
        for slide_id, features in zip(archive["slide_id"], bags, strict=True):
            if slide_id in listed:
                with h5py.File(folder / "embeddings" / f"{slide_id}.h5", "w") as file:
                    file["features"] = features
    shutil.copyfile(table, folder / "labels.csv")


def write_synthetic(folder: Path, seed: int = 0) -> None:
    """Lymph nodes of 2,600 to 8,000 patches. Two in five have one to three round foci."""
    random = np.random.default_rng(seed)
    tissues = random.normal(size=(TISSUES, WIDTH))
    tumour = _direction(random)
    (folder / "annotations").mkdir(exist_ok=True)
    rows = []
    for number in range(SLIDES):
        name, has_tumour = f"node_{number:03}", number < TUMOUR_SLIDES
        cells = _oval(random, int(np.exp(random.uniform(np.log(2600), np.log(8000)))))
        seeds = cells[random.choice(len(cells), 24, replace=False)]
        regions = np.linalg.norm(cells[:, None] - seeds, axis=2).argmin(axis=1)
        features = tissues[random.integers(TISSUES, size=len(seeds))[regions]]
        features += random.normal(size=features.shape) + 0.1 * random.normal(size=WIDTH)
        # Folds and ink are as rare and as odd as tumour, and every slide has some.
        for row in random.choice(len(cells), len(cells) // 200, replace=False):
            features[row] += random.uniform(SUBTLE, PLAIN) * _direction(random)
        coords = (cells - cells.min(axis=0)) * PATCH
        kind = ("subtle" if number % 3 == 0 else "plain") if has_tumour else ""
        if has_tumour:
            foci = _foci(random, coords)
            boxes = shapely.box(*coords.T, *(coords + PATCH).T)
            cover = shapely.area(shapely.intersection(boxes, shapely.union_all(foci))) / PATCH**2
            features += np.sqrt(cover)[:, None] * (SUBTLE if kind == "subtle" else PLAIN) * tumour
            _write_foci(folder / "annotations" / f"{name}.geojson", foci)
        with h5py.File(folder / "embeddings" / f"{name}.h5", "w") as file:
            file["features"] = features.astype(np.float16)
            file["coords"] = coords
            file["coords"].attrs.update(patch_size=PATCH, patch_level=0)
        label = "Tumour" if has_tumour else "Normal"
        rows.append({"slide_id": name, "case_id": name, "label": label, "subtype": kind})
    write_csv(folder / "labels.csv", rows)


def _direction(random: np.random.Generator) -> np.ndarray:
    vector = random.normal(size=WIDTH)
    return vector / np.linalg.norm(vector)


def _oval(random: np.random.Generator, count: int) -> np.ndarray:
    cells = np.mgrid[-80:80, -80:80].reshape(2, -1).T
    reach = np.linalg.norm(cells * [1, random.uniform(1, 1.6)], axis=1)
    return cells[np.sort(np.argsort(reach, kind="stable")[:count])]


def _foci(random: np.random.Generator, coords: np.ndarray) -> list[shapely.Polygon]:
    """A focus of 0.1–5 % of the tissue, and up to two groups of cells of 0.1–0.2 mm."""
    share = np.exp(random.uniform(np.log(0.001), np.log(0.05)))
    main = PATCH * np.sqrt(share * len(coords) / np.pi)
    radii = [main, *random.uniform(50, 100, random.integers(3)) / MPP]
    middle = coords.mean(axis=0)
    centres = middle + 0.7 * (coords[random.choice(len(coords), len(radii))] - middle)
    return [shapely.Point(c).buffer(r, 8) for c, r in zip(centres, radii, strict=True)]


def _write_foci(path: Path, foci: list[shapely.Polygon]) -> None:
    properties = {"classification": {"name": "Tumour"}}
    features = [
        {"type": "Feature", "geometry": focus.__geo_interface__, "properties": properties}
        for focus in foci
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def repeat(experiment: str, home: Path) -> None:
    cohort, flags = EXPERIMENTS[experiment]
    data = home / "data" / cohort
    if cohort == "glas":
        data = Path(os.environ["TTIS_TEST_DATA"], "glas")
    elif not (data / "labels.csv").exists():
        (data / "embeddings").mkdir(parents=True, exist_ok=True)
        write_synthetic(data) if cohort == "synthetic" else write_tcga(cohort, data)
    command = ["evaluate", "--embeddings", data / "embeddings", "--labels", data / "labels.csv"]
    command += ["--out", home / experiment, *flags.split()]
    if (data / "annotations").exists():
        command += ["--annotations", data / "annotations"]
    started, before = time.monotonic(), os.times()
    program = [sys.executable, "-c", "from napari_ttis.cli import main; main()"]
    subprocess.run(program + command, check=True)
    used = sum(os.times()[2:4]) - sum(before[2:4])
    print(f"{experiment}: {time.monotonic() - started:.0f} s, {used:.0f} s of CPU", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(EXPERIMENTS):
        sys.exit(f"Give a folder, and then any of: {', '.join(EXPERIMENTS)}.")
    for experiment in sys.argv[2:] or EXPERIMENTS:
        repeat(experiment, Path(sys.argv[1]))
