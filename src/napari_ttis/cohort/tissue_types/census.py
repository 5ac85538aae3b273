"""Give every patch of a cohort its type, one slide at a time, and count what the types hold."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO

import numpy as np

from napari_ttis.analysis.tissue_types import SlideCensus, census_of, nearest_centres
from napari_ttis.cohort.tissue_types.centres import check_alike
from napari_ttis.cohort.tissue_types.models import CohortModels
from napari_ttis.cohort.tissue_types.reading import CohortReader
from napari_ttis.core.arrays import Array, Ints
from napari_ttis.core.model.mismatch import Allowed, Extraction
from napari_ttis.core.records.digest import fingerprint_of
from napari_ttis.core.records.measure import measure_of
from napari_ttis.core.records.tissue_types import TypeCensus, TypeCentres
from napari_ttis.review.worklist import Item


def take_census(
    items: Sequence[Item],
    reader: CohortReader,
    centres: TypeCentres,
    allowed: Allowed,
    scratch: IO[bytes],
) -> TypeCensus | None:
    """Count the types, and put each patch's aside in `scratch`. Give None if no slide is usable."""
    count, width = centres.centres.shape
    like = Extraction("the types' sample", centres.encoder, centres.patch_microns)
    identities: list[tuple[str, str, str]] = []
    counts, class_names, measure, models = [], None, None, CohortModels()
    for slide in reader.each(items):
        item, result, bag = slide
        check_alike(slide, width, like, allowed)
        models.add(item.slide_id, result)
        class_names, measure = result.class_names, measure_of(result.blend)
        types, distances = nearest_centres(bag.features, centres.centres)
        np.save(scratch, types.astype(np.uint8))
        counts.append(census_of(result, types, distances, count))
        identities.append((item.slide_id, fingerprint_of(result), result.bag_fingerprint))
    if class_names is None:
        return None
    models.refuse_unrelated()
    slide_ids, fingerprints, bag_fingerprints = zip(*identities, strict=True)
    return TypeCensus(
        class_names=class_names,
        measure=measure,
        slide_ids=slide_ids,
        fingerprints=fingerprints,
        bag_fingerprints=bag_fingerprints,
        **SlideCensus(*map(np.stack, zip(*counts, strict=True)))._asdict(),
    )


def in_order(
    centres: TypeCentres, census: TypeCensus, order: Ints
) -> tuple[TypeCentres, TypeCensus]:
    """Give the types new numbers: the first is the one with the index `order[0]`."""
    arrays = {name: getattr(census, name)[:, order] for name in SlideCensus._fields}
    centres = replace(centres, centres=centres.centres[order], stability=centres.stability[order])
    return centres, replace(census, **arrays)


def patch_types_from(scratch: IO[bytes], slides: int, order: Ints) -> Iterator[Array]:
    """Yield what `take_census` put aside, as the types' numbers in this order."""
    numbers = np.argsort(order) + 1
    scratch.seek(0)
    for _ in range(slides):
        yield numbers[np.load(scratch)]
