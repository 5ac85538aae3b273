"""How loops are compiled, and the loops that clustering and sampling share."""

import numba
import numpy as np

from napari_ttis.core.arrays import Floats, Ints

kernel = numba.njit(cache=True, nogil=True, error_model="numpy")
# Sums vectorise only if they may be reordered.
summing_kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}
)


@kernel
def mean_of(features: Floats, rows: Ints) -> Floats:
    total = np.zeros(features.shape[1])
    for row in rows:
        source = features[row]
        for j in range(len(total)):
            total[j] += source[j]
    return total / len(rows)


@kernel
def _subtract(features: Floats, rows: Ints, mean: Floats, out: Floats) -> None:
    for i in range(len(rows)):
        source, target = features[rows[i]], out[i]
        for j in range(len(mean)):
            target[j] = source[j] - mean[j]


def centred(features: Floats, rows: Ints, mean: Floats, dtype: type) -> Floats:
    """`features[rows] - mean`, without the intermediate copies."""
    out: Floats = np.empty((len(rows), features.shape[1]), dtype)
    _subtract(features, rows, mean, out)
    return out
