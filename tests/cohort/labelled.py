"""A small synthetic cohort on disk, in which a few patches of a slide reveal its class."""

import csv
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import torch

from napari_ttis.cli import main
from napari_ttis.io.tables import write_csv
from tests.files import write_embeddings

CLASSES = ("Normal", "Tumour")
WIDTH, SIDE, PATCH = 8, 8, 100


def write_cohort(folder, patients=18, strength=4.0, tumour=3):
    """Every third patient has two slides. Tumour fills the first patches of its slides."""
    random = np.random.default_rng(0)
    (folder / "bags").mkdir()
    coords = np.stack(np.divmod(np.arange(SIDE**2), SIDE)[::-1], axis=1) * PATCH
    rows = []
    for patient in range(patients):
        for number in range(1 + (patient % 3 == 0)):
            name, label = f"{patient:03}.{number}", patient % 2
            features = random.normal(size=(SIDE**2, WIDTH)).astype(np.float32)
            features[:tumour, :2] += strength * label
            write_embeddings(folder / "bags" / f"{name}.h5", features, coords, patch_size=PATCH)
            rows.append({"case_id": f"P{patient}", "slide_id": name, "label": CLASSES[label]})
    write_csv(folder / "labels.csv", rows)
    flags = ("--embeddings", folder / "bags", "--labels", folder / "labels.csv")
    return SimpleNamespace(
        bags=folder / "bags", labels=folder / "labels.csv", rows=rows, flags=flags
    )


@contextmanager
def one_thread():
    """Tensors this small only make threads wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def command(*arguments):
    """Run in this process."""
    out, err = StringIO(), StringIO()
    argv = ["napari-ttis", *map(str, arguments)]
    with patch.object(sys, "argv", argv), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    status, message = (1, code) if isinstance(code, str) else (code, "")
    return SimpleNamespace(status=status, out=out.getvalue(), err=err.getvalue() + message)


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
