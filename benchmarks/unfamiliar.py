"""python -m benchmarks.unfamiliar: how many TCGA slides a summary of lung slides flags."""

import os
from pathlib import Path

import numpy as np

from benchmarks.measuring import markdown
from napari_ttis.core.model.domain import domain_of
from napari_ttis.io.ids import patient_in

SPLITS = 5


def read(name: str) -> tuple[list[np.ndarray], np.ndarray]:
    with np.load(Path(os.environ["TTIS_TEST_DATA"], "cohorts", f"tcga_{name}.npz")) as archive:
        bags = np.split(archive["features"].astype(np.float32), archive["offsets"][1:-1])
        return bags, np.array([patient_in(str(name)) for name in archive["slide_id"]])


def flagged(seed: int) -> dict[str, float]:
    """With a third of the lung patients held out."""
    lung, patients = read("lung")
    is_held_out = np.isin(
        patients, np.random.default_rng(seed).permutation(np.unique(patients))[::3]
    )
    seen = np.flatnonzero(~is_held_out)
    domain = domain_of(patients[seen].tolist(), lambda index: lung[seen[index]])
    tested = {"Lung, held out": [lung[row] for row in np.flatnonzero(is_held_out)]}
    tested |= {"Kidney": read("kidney")[0], "Breast": read("brca")[0]}
    return {
        name: 100 * np.mean([domain.is_far(domain.unfamiliarity(bag)) for bag in bags])
        for name, bags in tested.items()
    }


if __name__ == "__main__":
    runs = list(map(flagged, range(SPLITS)))
    shares = {name: [run[name] for run in runs] for name in runs[0]}
    row = {name: f"{np.mean(s):.1f} % ({min(s):.1f} to {max(s):.1f})" for name, s in shares.items()}
    print(markdown([row]))
