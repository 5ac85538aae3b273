"""Maps: a colour for every patch, with the legend that explains it."""

from dataclasses import dataclass, field

import numpy as np

from napari_ttis.core.arrays import Ints, Pixels
from napari_ttis.core.result import Result
from napari_ttis.overlay import palettes
from napari_ttis.overlay.palettes import Colour


@dataclass(frozen=True)
class Legend:
    title: str
    swatches: list[tuple[str, Colour]] = field(default_factory=list)
    ramp: list[Colour] = field(default_factory=list)
    ramp_ends: tuple[str, str] = ("", "")


@dataclass(frozen=True, eq=False)
class PatchMap:
    rows: Ints
    """In drawing order: where patches overlap, the last one shows."""
    colours: Pixels
    legend: Legend
    has_borders: bool = False
    """Whether the spatial clusters' borders are drawn on top."""


def map_titles(result: Result) -> dict[str, str]:
    """The maps that this result can show."""
    titles = {"clusters": "Spatial clusters", "subclusters": "Sub-clusters"}
    if result.attention is not None and result.model is not None:
        titles["attention"] = result.model.score_name
    return titles | {"agreement": "Views that agree"}


def patch_map(result: Result, name: str) -> PatchMap:
    rows = np.flatnonzero(result.clusters >= 0)
    return _MAPS[name](result, rows, map_titles(result)[name])


def percentiles(result: Result, rows: Ints) -> np.ndarray:
    """The rank of these rows' attention, from 0 to 100. Equal values share their mean rank."""
    assert result.attention is not None
    ranked, values = np.sort(result.attention[result.clusters >= 0]), result.attention[rows]
    return 50 * (ranked.searchsorted(values) + ranked.searchsorted(values, "right")) / len(ranked)


def _clusters(result: Result, rows: Ints, title: str) -> PatchMap:
    palette = palettes.distinct_colours(result.clusters.max() + 1)
    if len(palette) <= 16:
        legend = Legend(title, [(str(i), colour) for i, colour in enumerate(_listed(palette))])
    else:
        legend = Legend(title, ramp=_listed(palette), ramp_ends=("0", str(len(palette) - 1)))
    return PatchMap(rows, palette[result.clusters[rows]], legend, has_borders=True)


def _subclusters(result: Result, rows: Ints, title: str) -> PatchMap:
    palette = palettes.appearance_colours(result.appearance)
    legend = Legend(
        f"{title} ({len(palette):,})",
        [("spatial cluster border", palettes.INK)],
        _listed(palettes.appearance_ramp(result.appearance)),
        ("", "like tissue, like colour"),
    )
    return PatchMap(rows, palette[result.subclusters[rows]], legend, has_borders=True)


def _attention(result: Result, rows: Ints, title: str) -> PatchMap:
    assert result.attention is not None
    rows = rows[np.argsort(result.attention[rows], kind="stable")]
    # Ranks, because a few patches often take nearly all the attention.
    ramp = _listed(palettes.heat(np.linspace(0, 1, 64)))
    legend = Legend(f"{title}, percentile", ramp=ramp, ramp_ends=("0", "100"))
    return PatchMap(rows, palettes.heat(percentiles(result, rows) / 100), legend)


def _agreement(result: Result, rows: Ints, title: str) -> PatchMap:
    chosen = np.concatenate([view.indices for view in result.views.values()])
    rows, votes = np.unique_counts(chosen)
    order = np.argsort(votes, kind="stable")
    labels = ["1 view", "2 views", "3 views"][: len(result.views)]
    legend = Legend("Chosen by", list(zip(labels, palettes.AGREEMENT, strict=False)))
    return PatchMap(rows[order], np.array(palettes.AGREEMENT, np.uint8)[votes[order] - 1], legend)


def _listed(colours: Pixels) -> list[Colour]:
    return [(red, green, blue) for red, green, blue in colours.tolist()]


_MAPS = {
    "clusters": _clusters,
    "subclusters": _subclusters,
    "attention": _attention,
    "agreement": _agreement,
}
