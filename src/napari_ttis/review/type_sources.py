"""Whether a tissue type comes from one site or from few patients, and so may be no biology."""

from collections.abc import Sequence

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.io.gaps import is_gap
from napari_ttis.io.ids import site_in
from napari_ttis.review.worklist import Item, columns_headed

_FEW_PATIENTS = 2
_SITE_HEADINGS = ("site", "tcga site", "hospital", "centre", "center", "institution", "tss")
_LEAST_SHARE, _LEAST_ODDS_RATIO = 0.5, 4


def sites_of(items: Sequence[Item]) -> list[str]:
    """Give each slide's site, from the table or else from a TCGA barcode. It may be ""."""
    if cells := next(columns_headed(items, _SITE_HEADINGS), None):
        return ["" if is_gap(cell) else cell.strip().upper() for cell in cells]
    return [site_in(item.slide_id) or "" for item in items]


def dominant_site(shares: Floats, sites: Sequence[str]) -> tuple[str, float] | None:
    """Give the site that supplies most of a type, and its part, if that is out of proportion.

    `shares` are the type's parts of the slides.
    """
    is_known = np.array(sites) != ""
    if not shares[is_known].any():
        return None
    names, owners = np.unique_inverse(np.array(sites)[is_known])
    supplied = np.bincount(owners, shares[is_known]) / shares[is_known].sum()
    largest = supplied.argmax()
    share = _if_excessive(supplied[largest], np.mean(owners == largest))
    return None if share is None else (str(names[largest]), share)


def share_of_few_patients(shares: Floats, patients: Sequence[str]) -> float | None:
    """Give likewise the part of the patients who have most. Each patient counts once."""
    owners = np.unique_inverse(np.array(patients)).inverse_indices
    means = np.sort(np.bincount(owners, shares) / np.bincount(owners))
    if not means.any():
        return None
    return _if_excessive(means[-_FEW_PATIENTS:].sum() / means.sum(), _FEW_PATIENTS / len(means))


def _if_excessive(share: float, expected: float) -> float | None:
    is_out_of_proportion = share * (1 - expected) >= _LEAST_ODDS_RATIO * expected * (1 - share)
    return float(share) if share >= _LEAST_SHARE and expected < 1 and is_out_of_proportion else None
