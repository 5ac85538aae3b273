"""How specific each patch is to some class: where the class view starts."""

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.encoder_names import are_different, encoder_key
from napari_ttis.core.records.bag import Bag, as_numbers
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.suffixes import store_of

_BLOCK_ROWS = 4096


def class_similarity(bag: Bag, guidance: ClassVectors) -> tuple[Floats, tuple[str, ...]]:
    """(N, C) cosines of patches and class vectors, and warnings. A zero embedding scores 0."""
    check_fit(bag, guidance)
    if guidance.aligned is not None:
        return guidance.aligned.similarity, guidance.aligned.notes
    vectors = as_numbers(guidance.vectors, "class vectors").astype(np.float64)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not (np.isfinite(lengths) & (lengths > 0)).all():
        raise InputError("A class vector is zero or not finite. Each must have a direction.")
    projection = _projection_for(bag, guidance)
    # Narrowing makes equal patches tie exactly.
    cosines = np.empty((len(bag), len(vectors)), np.float32)
    for start in range(0, len(bag), _BLOCK_ROWS):
        block = bag.features[start : start + _BLOCK_ROWS].astype(np.float64)
        if projection is not None:
            block = block[:, : len(projection)] @ projection
        norms = np.sqrt(np.vecdot(block, block))[:, None]
        products = block @ (vectors / lengths).T
        cosines[start : start + _BLOCK_ROWS] = products / np.where(norms > 0, norms, 1)
    return cosines, _doubts(bag, guidance, is_projected=projection is not None)


def fits(bag: Bag, guidance: ClassVectors) -> bool:
    if guidance.aligned is not None:
        return guidance.aligned.bag == rows_id(bag)
    shape, width = np.shape(guidance.vectors), bag.features.shape[1]
    if (projection := _projection_for(bag, guidance)) is not None:
        width = projection.shape[1]
    return len(shape) == 2 and shape[0] > 0 and shape[1] == width


def check_fit(bag: Bag, guidance: ClassVectors) -> None:
    if fits(bag, guidance):
        return
    if guidance.aligned is not None:
        raise InputError(
            f"The aligned embeddings were matched with other patches than those of {bag.name}. "
            "Give the class vectors with this slide's own."
        )
    raise InputError(
        f"The class vectors have shape {np.shape(guidance.vectors)}, but {bag.name} needs one row "
        f"of {bag.features.shape[1]} values per class. Make them with the encoder of the "
        f"embeddings, or add embeddings of the same patches from {guidance.encoder or 'theirs'} "
        "(--aligned)."
    )


def rows_id(bag: Bag) -> str:
    """Stays the same when the bag's positions are converted or corrected."""
    return bag.source.fingerprint if bag.source else bag.fingerprint()


def evidence_scores(patch_logits: Floats) -> Floats:
    """Each patch's top logit minus the logsumexp of its others. Probabilities would saturate."""
    if patch_logits.shape[1] == 2:  # the usual case, which the slider meets at every step
        return np.abs(np.diff(patch_logits.astype(np.float64))[:, 0])
    logits = np.sort(patch_logits.astype(np.float64), axis=1)
    return logits[:, -1] - np.logaddexp.reduce(logits[:, :-1], axis=1)


def _projection_for(bag: Bag, guidance: ClassVectors) -> Floats | None:
    """Of the tools that store MUSK and CONCH features, only LazySlide has projected them."""
    projection, width = guidance.projection, bag.features.shape[1]
    if projection is None or are_different(bag.encoder, guidance.encoder) or _is_lazyslide(bag):
        return None
    # MUSK's multiscale features start with the plain ones.
    is_multiscale = encoder_key(bag.encoder or "") == "musk" and width == 2 * len(projection)
    return projection.astype(np.float64) if width == len(projection) or is_multiscale else None


def _is_lazyslide(bag: Bag) -> bool:
    if bag.source is None or bag.encoder is None:
        return False
    return store_of(bag.source.path).name.lower().endswith((".zarr", ".zarr.zip"))


def _doubts(bag: Bag, guidance: ClassVectors, *, is_projected: bool) -> tuple[str, ...]:
    if are_different(bag.encoder, guidance.encoder):
        names = " and ".join(sorted([str(bag.encoder), str(guidance.encoder)]))
        return (NoteKind.VECTORS_OF_OTHER_ENCODER(encoders=names),)
    if bag.encoder is None and guidance.prompts:
        how = ", before projection" if is_projected else ""
        return (NoteKind.ENCODER_ASSUMED(encoder=f"{guidance.encoder}{how}"),)
    return ()
