"""Maps: a colour for every patch, with the legend that explains it."""

from dataclasses import dataclass, field

import numpy as np

from napari_ttis.analysis.evidence import attention_weights, evidence, evidence_kind, has_evidence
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
        titles["attention"] = f"{result.model.score_name}, percentile"
        titles["raw attention"] = f"{result.model.score_name}, raw"
    for index, name in enumerate(result.class_names if has_evidence(result) else ()):
        titles[f"evidence {index}"] = f"Evidence for {name}"
    if result.class_similarity is not None and result.class_vectors is not None:
        for index in range(result.class_similarity.shape[1]):
            titles[f"similarity {index}"] = f"Similarity to {result.class_vectors.name_of(index)}"
    return titles | {"agreement": "Views that agree"}


def patch_map(result: Result, name: str) -> PatchMap:
    rows = np.flatnonzero(result.clusters >= 0)
    title = map_titles(result)[name]
    if name.startswith("evidence "):
        return _evidence(result, rows, title, int(name.split()[1]))
    if name.startswith("similarity "):
        return _similarity(result, rows, title, int(name.split()[1]))
    return _MAPS[name](result, rows, title)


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
    legend = Legend(title, ramp=ramp, ramp_ends=("0", "100"))
    return PatchMap(rows, palettes.heat(percentiles(result, rows) / 100), legend)


def _raw_attention(result: Result, rows: Ints, title: str) -> PatchMap:
    """The weights themselves, or the scores of a model without attention."""
    weights = attention_weights(result)
    values = result.attention if weights is None else weights
    assert values is not None
    rows = rows[np.argsort(values[rows], kind="stable")]
    low, high = values[rows[0]] if weights is None else 0, values[rows[-1]]
    ramp = _listed(palettes.heat(np.linspace(0, 1, 64)))
    legend = Legend(title, ramp=ramp, ramp_ends=(f"{low:.3g}", f"{high:.3g}"))
    return PatchMap(rows, palettes.heat((values[rows] - low) / ((high - low) or 1)), legend)


def _evidence(result: Result, rows: Ints, title: str, class_index: int) -> PatchMap:
    values = evidence(result, class_index)
    rows = rows[np.argsort(np.abs(values[rows]), kind="stable")]
    # Not the very largest, or one patch would leave all others blank; nor so far below it that
    # faint patches would look as strong.
    strengths = np.abs(values[rows])
    limit = float(max(np.quantile(strengths, 0.99), strengths[-1] / 10)) or 1
    legend = Legend(
        f"{title} ({evidence_kind(result)})",
        ramp=_listed(palettes.signed(np.linspace(-1, 1, 64))),
        ramp_ends=(f"against ≤ −{limit:.2g}", f"≥ {limit:.2g} for"),
    )
    return PatchMap(rows, palettes.signed(values[rows] / limit), legend)


def _similarity(result: Result, rows: Ints, title: str, class_index: int) -> PatchMap:
    """Over its own range: an encoder's cosines with a text differ only in their second digit."""
    assert result.class_similarity is not None
    values = result.class_similarity[:, class_index]
    rows = rows[np.argsort(values[rows], kind="stable")]
    low, high = values[rows[[0, -1]]].tolist()
    ramp = _listed(palettes.heat(np.linspace(0, 1, 64)))
    legend = Legend(f"{title} (cosine)", ramp=ramp, ramp_ends=(f"{low:.3f}", f"{high:.3f}"))
    return PatchMap(rows, palettes.heat((values[rows] - low) / ((high - low) or 1)), legend)


def _agreement(result: Result, rows: Ints, title: str) -> PatchMap:
    rows = np.flatnonzero(result.votes)
    votes = result.votes[rows]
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
    "raw attention": _raw_attention,
    "agreement": _agreement,
}
