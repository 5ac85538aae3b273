"""Find the centres of a cohort's tissue types, in a sample whose size does not grow with it."""

from collections.abc import Sequence

import numpy as np

from napari_ttis.analysis.tissue_types import evidence_by_class, nearest_centres
from napari_ttis.cohort.tissue_types.clustering import Sample, overlaps, type_centres
from napari_ttis.cohort.tissue_types.reading import CohortReader, ReadSlide
from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.mismatch import (
    Allowed,
    Extraction,
    cohort_mismatches,
    refuse_mismatches,
)
from napari_ttis.core.progress import Progress, held_at, stage
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.tissue_types import TypeCentres
from napari_ttis.review.worklist import Item

# The sample's slides are read twice, so a cohort of large ones gives only some.
_LEAST_SLIDES, _MOST_SLIDES, _ENOUGH_PATCHES = 100, 2048, 2_000_000
_DRAWS = 16_384
"""So many patches of a cohort are drawn evenly, and as many again by their evidence."""
_MOST_COPIES = 64
"""A patch that is drawn more often would be a type of its own."""
_OTHER_SEEDS = 3


def find_centres(
    items: Sequence[Item],
    reader: CohortReader,
    count: int,
    seed: int,
    allowed: Allowed,
    progress: Progress | None,
) -> TypeCentres | None:
    """Cluster a sample of the patches, and again with other seeds. Give None if none is usable."""
    from sklearn.metrics import adjusted_rand_score  # slow to import

    with stage(progress, "Sampling the slides"):
        if (drawn := _sample(items, reader, seed, allowed)) is None:
            return None
    sample, extraction = drawn
    found = []
    for step in range(1 + _OTHER_SEEDS):
        steady = held_at(progress, "Finding the types", step / (1 + _OTHER_SEEDS))
        found.append(type_centres(sample, count, (seed + step) % 2**32, steady))
    # Over all three sets, since the even one may hold no patch of a rare type.
    own, *others = (
        np.concatenate([nearest_centres(part, centres)[0] for part in sample]) for centres in found
    )
    even = slice(len(sample.even))
    return TypeCentres(
        centres=found[0],
        encoder=extraction.encoder,
        patch_microns=extraction.microns,
        seed=seed,
        agreement=float(np.mean([adjusted_rand_score(own[even], each[even]) for each in others])),
        stability=np.mean([overlaps(own, each, len(found[0])) for each in others], axis=0),
    )


def check_alike(slide: ReadSlide, width: int, like: Extraction, allowed: Allowed) -> None:
    """Refuse embeddings that cannot be compared with those of another slide, or with types."""
    if (own := slide.bag.features.shape[1]) != width:
        raise InputError(
            f"{slide.item.slide_id} has {own} features per patch, but {like.slide_id} has {width}. "
            "Types need the embeddings of one encoder."
        )
    refuse_mismatches(cohort_mismatches(_extraction_of(slide), like), allowed)


def _extraction_of(slide: ReadSlide) -> Extraction:
    item, result, bag = slide
    return Extraction(item.slide_id, result.encoder, bag.stated_microns or result.patch_microns)


def _sample(
    items: Sequence[Item], reader: CohortReader, seed: int, allowed: Allowed
) -> tuple[Sample, Extraction] | None:
    random = np.random.default_rng(seed)
    like: Extraction | None = None
    parts: list[Sample] = []
    totals: list[float] = []
    count, slides = reader.some(items, seed, _LEAST_SLIDES, _MOST_SLIDES, _ENOUGH_PATCHES)
    for slide in slides:
        features = slide.bag.features
        if like is None:
            like, width = _extraction_of(slide), features.shape[1]
        check_alike(slide, width, like, allowed)
        sizes = _sizes_of_evidence(slide.result)
        rows = _draw_rows(slide.result, sizes, _DRAWS // count, random)
        parts.append(Sample(*(features[each] for each in rows)))
        totals.append(sizes.sum())
    if like is None:
        return None
    even, *strong = zip(*parts, strict=True)
    by_evidence = (_weighted(each, totals, random) for each in strong)
    return Sample(np.concatenate(even), *by_evidence), like


def _weighted(parts: Sequence[Floats], weights: list[float], random: np.random.Generator) -> Floats:
    """Draw again from the slides' patches, so that each slide counts by its weight."""
    points, chances = np.concatenate(parts), np.repeat(weights, list(map(len, parts)))
    return random.choice(points, len(points), p=chances / chances.sum()) if len(points) else points


def _sizes_of_evidence(result: Result) -> Floats:
    return np.abs(evidence_by_class(result)[result.rows]).max(axis=1)


def _draw_rows(
    result: Result, evidence_sizes: Floats, count: int, random: np.random.Generator
) -> tuple[Ints, Ints, Ints]:
    """Give a slide's rows for each set of a `Sample`. Rows may repeat."""
    rows = result.rows

    def draw(weights: Floats) -> Ints:
        if not weights.any():
            return rows[:0]
        return rows.repeat(random.multinomial(count, weights / weights.sum()).clip(0, _MOST_COPIES))

    strong = draw(evidence_sizes)
    proposes = (random.random(len(result.clusters)) < 0.5)[strong]
    return draw(np.ones(len(rows))), strong[proposes], strong[~proposes]
