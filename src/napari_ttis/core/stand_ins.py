"""The kept patch that stands in for each dropped one: its nearest in the same sub-cluster."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from napari_ttis.core.arrays import Array, Ints
from napari_ttis.core.batched.padding import batches, padded_slots
from napari_ttis.core.groups import Groups
from napari_ttis.core.progress import report
from napari_ttis.core.result import Result

_CACHE_VALUES, _DEVICE_VALUES = 1 << 21, 1 << 27


def with_stand_ins(result: Result, features: Tensor) -> Result:
    """Fill in each view's `stand_ins`. `features` are those of the rows that took part."""
    rows = np.flatnonzero(result.clusters >= 0)
    kept = np.zeros((len(result.views), len(result.clusters)), bool)
    for mask, view in zip(kept, result.views.values(), strict=True):
        mask[view.indices] = True
    stand_ins = np.where(kept, np.arange(kept.shape[1]), -1)
    if not kept[:, rows].all():
        # A what-if may have emptied a sub-cluster.
        groups = Groups(np.unique(result.subclusters[rows], return_inverse=True)[1])
        nearest = _nearest_kept(features, groups, kept[:, rows])
        stand_ins[:, rows] = np.where(kept[:, rows], rows, np.append(rows, -1)[nearest])
    pairs = zip(result.views.items(), stand_ins, strict=True)
    return replace(result, views={name: replace(v, stand_ins=own) for (name, v), own in pairs})


def _nearest_kept(features: Tensor, groups: Groups, kept: Array) -> Ints:
    """(views, N) rows; -1 where a view keeps nothing of the group."""
    device, width = features.device, features.shape[1]
    budget = _CACHE_VALUES if device.type == "cpu" else _DEVICE_VALUES
    nearest, by_size = np.empty(kept.shape, np.int64), groups.largest_first()
    for batch in batches(groups.sizes[by_size], lambda size: size * (size + width), budget, 0.5):
        slots, real = padded_slots(groups, by_size[batch])
        rows = groups.rows[slots]
        wanted = kept[:, rows].any(axis=0) & real
        places = np.argsort(~wanted, axis=1, kind="stable")[:, : max(1, wanted.sum(axis=1).max())]
        candidates = np.take_along_axis(rows, places, axis=1)
        allowed = kept[:, candidates] & np.take_along_axis(wanted, places, axis=1)

        targets = features[torch.as_tensor(candidates, device=device)]
        centre = targets.mean(dim=1, keepdim=True)  # or float32 products lose the differences
        targets -= centre
        offsets = torch.where(
            torch.as_tensor(allowed, device=device),
            torch.linalg.vecdot(targets, targets),
            torch.inf,
        )
        picks = []
        block_rows = max(256, budget // (len(rows) * (width + candidates.shape[1])))
        for block in torch.as_tensor(rows, device=device).split(block_rows, dim=1):
            report(batch.start / len(groups))
            dots = features[block].sub_(centre) @ targets.mT
            picks.append(offsets[:, :, None].sub(dots, alpha=2).argmin(dim=3))
        chosen = np.take_along_axis(candidates[None], torch.cat(picks, dim=2).cpu().numpy(), axis=2)
        nearest[:, rows[real]] = np.where(allowed.any(axis=2, keepdims=True), chosen, -1)[:, real]
    return nearest
