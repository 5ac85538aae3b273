"""A model's training domain: a summary of its embeddings, and how far a slide lies from them."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import torch

from napari_ttis.core.arrays import Floats
from napari_ttis.core.devices import CPU, on_device
from napari_ttis.core.progress import report

LEAST_PATIENTS = 20
LIMITS = ("patch_limit", "slide_limit")
_CENTRES, _BLOCK_ROWS = 512, 16_384
_MOST_SLIDES, _SAMPLED_PATCHES = 1000, 48_000
_USUAL_PATCHES, _USUAL_SLIDES = 0.99, 0.97
_MARGIN = 1.25
"""The limit lies this far beyond the farthest slide, if there are too few for `_USUAL_SLIDES`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Domain:
    centres: Floats
    """(K, D) of the training patches, by k-means."""
    patch_limit: float = 1.0
    slide_limit: float = 1.0
    """A slide is unfamiliar if the median of its `unfamiliarity` exceeds this."""

    @property
    def limits(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in LIMITS}

    @property
    def digest(self) -> str:
        parts = (np.asarray(value, np.float32).tobytes() for value in vars(self).values())
        return hashlib.sha256(b"".join(parts)).hexdigest()[:16]

    def unfamiliarity(self, features: Floats | torch.Tensor) -> Floats:
        """Give (N,) distances to the nearest centre, in units of `patch_limit`.

        They are worked out on the device that holds the features.
        """
        points = features if isinstance(features, torch.Tensor) else on_device(features, CPU)
        centres = on_device(self.centres, points.device).to(points.dtype)
        middle, squares = centres.mean(dim=0), []
        centres = centres - middle  # or float32 products lose the differences
        norms = centres.square().sum(dim=1)
        for rows in points.split(_BLOCK_ROWS):
            block = rows - middle
            nearest = torch.addmm(norms, block, centres.T, alpha=-2).amin(dim=1)
            squares.append(block.square().sum(dim=1) + nearest)
        return torch.cat(squares).clamp_min(0).sqrt().cpu().numpy() / np.float32(self.patch_limit)

    def is_far(self, unfamiliarity: Floats) -> bool:
        return bool(np.median(unfamiliarity) > self.slide_limit)


def domain_of(patients: Sequence[str], features_of: Callable[[int], Floats]) -> Domain | None:
    """Summarise slides, given each one's patient and a way to read it. None if they are too few.

    A third of the patients set the limits, and only the others the centres, since a slide lies
    closer to centres that were fitted to it.
    """
    random = np.random.default_rng(0)
    chosen = np.sort(random.permutation(len(patients))[:_MOST_SLIDES])
    names, owners = np.unique(np.array(patients)[chosen], return_inverse=True)
    if len(names) < LEAST_PATIENTS:
        return None
    samples: list[Floats] = []
    for index in chosen.tolist():
        report(len(samples) / len(chosen))
        features = features_of(index)
        samples.append(
            features[random.permutation(len(features))[: _SAMPLED_PATCHES // len(chosen)]]
        )
    is_aside = random.permutation(len(names))[owners] % 3 == 0
    domain = Domain(centres=_centres(np.concatenate(list(compress(samples, ~is_aside)))))
    distances = list(map(domain.unfamiliarity, compress(samples, is_aside)))
    patch_limit = float(np.quantile(np.concatenate(distances), _USUAL_PATCHES)) or 1.0
    medians = np.sort([np.median(each) for each in distances]) / patch_limit
    rank = math.ceil(_USUAL_SLIDES * (len(medians) + 1))
    limit = medians[rank - 1] if rank <= len(medians) else _MARGIN * medians[-1]
    return replace(domain, patch_limit=patch_limit, slide_limit=float(limit))


def _centres(features: Floats) -> Floats:
    from sklearn.cluster import MiniBatchKMeans  # slow to import

    count = max(1, min(_CENTRES, len(features) // 10))
    return MiniBatchKMeans(count, n_init=1, random_state=0).fit(features).cluster_centers_
