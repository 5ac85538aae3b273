"""A small synthetic cohort on disk, in which a few patches of a slide reveal its class."""

import csv
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from itertools import permutations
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


def write_measured_cohort(folder, patients=30, seed=0, prefix="P"):
    """The first feature shortens a life and raises a size. Every fifth patient has two slides."""
    random = np.random.default_rng(seed)
    (folder / "bags").mkdir(parents=True)
    coords = np.stack(np.divmod(np.arange(16), 4), axis=1) * PATCH
    rows = []
    for patient in range(patients):
        severity, is_censored = random.uniform(-2, 2), patient % 3 == 0
        # Whole months, so that times tie.
        months = round(np.exp(3 - severity) * (random.uniform(0.3, 1) if is_censored else 1))
        labels = {"months": months, "event": int(not is_censored), "censored": int(is_censored)}
        labels["size"] = round(500 + 100 * severity, 1)
        for number in range(1 + (patient % 5 == 0)):
            name, features = f"{prefix}{patient:03}.{number}", random.normal(size=(16, WIDTH))
            features[:, 0] += 2 * severity
            file = folder / "bags" / f"{name}.h5"
            write_embeddings(file, features.astype(np.float32), coords, patch_size=PATCH)
            rows.append({"case_id": f"{prefix}{patient}", "slide_id": name} | labels)
    write_csv(folder / "labels.csv", rows)
    flags = ("--embeddings", folder / "bags", "--labels", folder / "labels.csv")
    return SimpleNamespace(
        bags=folder / "bags", labels=folder / "labels.csv", rows=rows, flags=flags
    )


def pairwise_concordance(times, has_event, risks):
    """Harrell's, one pair at a time."""
    pairs = [
        (1 + np.sign(risks[i] - risks[j])) / 2
        for i, j in permutations(range(len(times)), 2)
        if has_event[i] and (times[i] < times[j] or (times[i] == times[j] and not has_event[j]))
    ]
    return np.mean(pairs)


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
