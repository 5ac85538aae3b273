"""A slide as a bag of patch embeddings."""

import copy
import hashlib
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.correction import Correction
from napari_ttis.core.records.geometry import grid_step
from napari_ttis.core.records.notes import NoteKind, has
from napari_ttis.core.records.provenance import SlideInfo, Source, microns_per_unit

MAX_PATCHES = 2_000_000
MAX_FEATURES = 16_384
# Clustering sums up to MAX_PATCHES products of embeddings in float32.
_MAX_SQUARED_NORM = 1e30
_MAX_COORDINATE = 2**31
_LEAST_BYTES_PER_THREAD = 1 << 22
_NARROWEST_EMBEDDING = 4
"""With fewer features, a row of zeros can be a true value."""


@dataclass(frozen=True, eq=False, repr=False)
class Bag:
    """The patch embeddings of one slide, in file order.

    Parameters
    ----------
    features : (N, D) array
        Kept as float32; an array that is float32 already is not copied, and never changed.
        Padding and all-zero rows, which are failed patches, are left out, and `notes` says so.
    coords : (N, 2) array, optional
        Level-0 (x, y) of each patch's top-left corner.
    patch_size : number, optional
        Level-0 side of a patch. If left out it is inferred from `coords`, and `notes` says so.

    Raises
    ------
    InputError
        If the features are empty or not finite, or the coordinates do not match them.

    Examples
    --------
    >>> bag = ttis.Bag(np.ones((2, 8)), coords=[(0, 0), (256, 0)], patch_size=256)
    >>> len(bag)
    2
    """

    features: Floats
    coords: Array | None = None
    patch_size: float | None = None
    _: KW_ONLY
    slide_id: str = "slide"
    encoder: str | None = None
    notes: tuple[str, ...] = ()
    source: Source | None = None
    slide: SlideInfo | None = None
    unit: str = "px"
    """Of `coords`, `patch_size` and `stride`: "px", or "µm" while the slide's scale is unknown."""
    size_source: str | None = None
    """Where `patch_size` came from, as it reads after "The patch size is"."""
    stride: float | None = None
    """The step between neighbouring patches, which is below their size if they overlap."""
    tiled_size: tuple[int, int] | None = None
    """The level-0 width and height of the slide that was tiled, if the file states them."""
    stated_microns: float | None = None
    """The side of a patch in µm, if the file states or implies it."""
    correction: Correction | None = None
    """What was done to the file's coordinates, at the user's request."""

    def __post_init__(self) -> None:
        features = _checked_features(self.features, self.name)
        is_patch, left_out = _patches_among(features, self.coords, self.notes)
        coords = _checked_coords(self.coords, is_patch, self.name)
        if not is_patch.all():
            features = features[is_patch]
        patch_size, inferred = _footprint(coords, self.patch_size, self.unit, self.name)
        if self.patch_size is None and patch_size is not None:
            vars(self).update(size_source="inferred from the spacing", stride=patch_size)
        in_microns = [NoteKind.IN_MICRONS()] if self.unit == "µm" else []
        notes = tuple(dict.fromkeys((*self.notes, *left_out, *inferred, *in_microns)))
        vars(self).update(features=features, coords=coords, patch_size=patch_size, notes=notes)

    def __len__(self) -> int:
        return len(self.features)

    def __repr__(self) -> str:
        return f"Bag({self.slide_id!r}, {len(self):,} patches × {self.features.shape[1]} features)"

    @property
    def name(self) -> str:
        """What messages call this bag."""
        return self.source.path.name if self.source else "the bag"

    @property
    def patch_microns(self) -> float | None:
        """Give the side of a patch in µm, from the file or else from the slide's scale."""
        mpp = microns_per_unit(self.unit, self.slide)
        if self.stated_microns is None and self.patch_size and mpp:
            return self.patch_size * mpp
        return self.stated_microns

    def fingerprint(self) -> str:
        """Identify the features and positions, alike on every machine."""
        return self.fingerprint_and_checksum()[0]

    def checksum(self) -> str:
        """Identify the features alone."""
        return self.fingerprint_and_checksum()[1]

    def fingerprint_and_checksum(self) -> tuple[str, str]:
        """Give both for one pass over the features."""
        if remembered := vars(self).get("_remembered"):
            return remembered
        digest = hashlib.sha256(self._folded_rows())
        checksum = digest.hexdigest()[:32]
        digest.update(b"" if self.coords is None else self.coords.tobytes())
        return digest.hexdigest()[:32], checksum

    def remember_fingerprint(self) -> None:
        """Spare later passes over the features. Call it only if nobody else can change them."""
        vars(self)["_remembered"] = self.fingerprint_and_checksum()

    def _folded_rows(self) -> bytes:
        # Hashing every byte would take as long as a whole run on a GPU, so each row is first
        # folded into one word by exact integer arithmetic.
        words = self.features.view(np.uint32 if self.features.shape[1] % 2 else np.uint64)
        mixers = hashlib.shake_128(b"").digest(8 * words.shape[1])
        odd = np.frombuffer(mixers, np.uint64) | np.uint64(1)
        return _per_row(lambda block: np.einsum("ij,j->i", block, odd), words).tobytes()


def joined(bags: Sequence[Bag], microns: Floats | None) -> Bag:
    """Give one bag with the rows of these, and with these positions in µm if a model needs any."""
    shape = sum(map(len, bags)), bags[0].features.shape[1]
    check_shape(shape, "the patient's slides together")
    features = np.concatenate([each.features for each in bags])
    return _with_rows(bags[0], features=features, coords=microns, unit="µm", correction=None)


def part_of(bag: Bag, rows: Ints) -> Bag:
    """Give a bag of exactly these rows."""
    coords = None if bag.coords is None else bag.coords[rows]
    return _with_rows(bag, features=bag.features[rows], coords=coords)


def _with_rows(bag: Bag, **changes: Any) -> Bag:
    """Copy a bag with rows that were checked before. A new one could take the last for padding."""
    changed = copy.copy(bag)
    vars(changed).pop("_remembered", None)
    vars(changed).update(changes)
    return changed


def check_shape(shape: tuple[int, ...], name: str) -> None:
    """Refuse features by their shape alone, so that a reader can do so from a file's header."""
    if 0 in shape:
        raise InputError(
            f"The features in {name} are empty (shape {shape}). At least one patch is needed; "
            "check that tissue was found when the slide was tiled."
        )
    if len(shape) < 2:
        raise InputError(
            f"The features in {name} are one vector (shape {shape}): a slide-level embedding. "
            "Choose the patch embeddings, with one row per patch, from which it was made."
        )
    if len(shape) > 2:
        raise InputError(
            f"The features in {name} have shape {shape}, but one row per patch is expected. "
            "Use one slide's patch embeddings, not images, tokens or several slides."
        )
    if shape[0] > MAX_PATCHES or shape[1] > MAX_FEATURES:
        raise InputError(
            f"There are {shape[0]:,} patches of {shape[1]:,} features in {name}. The limits are "
            f"{MAX_PATCHES:,} patches and {MAX_FEATURES:,} features; use larger or fewer patches."
        )


def as_numbers(values: Any, what: str) -> Array:
    """`values` as an array of real numbers."""
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"The {what} are not an array of numbers: {error}") from error
    if array.dtype.kind not in "fiub":
        raise InputError(f"The {what} have type {array.dtype}, but real numbers are expected.")
    return array


def as_mask(rows: Any, count: int, name: str) -> Array:
    """Give (count,) booleans, from row numbers or booleans."""
    given, mask = as_numbers(rows, f"rows to {name}"), np.zeros(count, bool)
    if given.dtype == bool and given.shape == (count,):
        return given
    if not given.size:
        return mask
    if given.dtype.kind not in "iu" or given.ndim != 1 or given.min() < 0 or given.max() >= count:
        raise InputError(
            f"'{name}' must be row numbers from 0 to {count - 1}, or {count} booleans."
        )
    mask[given] = True
    return mask


def _per_row(reduce: Callable[[Array], Array], values: Array) -> Array:
    """Reduce each row, in threads: one core cannot use the memory's bandwidth."""
    threads = min(8, os.cpu_count() or 1, values.nbytes // _LEAST_BYTES_PER_THREAD)
    if threads < 2:
        return reduce(values)
    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(reduce, np.array_split(values, threads))))


def _checked_features(values: Any, name: str) -> Floats:
    features = as_numbers(values, f"features in {name}")
    check_shape(features.shape, name)
    with np.errstate(over="ignore", invalid="ignore"):
        features = np.ascontiguousarray(features, np.float32)
    norms = _per_row(lambda block: np.einsum("ij,ij->i", block, block), features)
    bad = np.flatnonzero(~(norms < _MAX_SQUARED_NORM))
    if len(bad):
        raise InputError(
            f"The features in {name} hold non-finite (NaN, infinite) or enormous values in "
            f"{len(bad):,} of {len(features):,} rows, first in row {bad[0]}. Extract them again."
        )
    return features


def _patches_among(features: Floats, coords: Any, notes: Sequence[str]) -> tuple[Array, list[str]]:
    """Tell which rows are embeddings of patches, with a note if some are not."""
    count, width = features.shape
    is_patch = np.ones(count, bool)
    if width < _NARROWEST_EMBEDDING:
        return is_patch, []
    # A few columns rule out nearly every row, which spares a pass over all the features.
    suspects = np.flatnonzero(~features[:, :16].any(axis=1))
    is_patch[suspects] = features[suspects].any(axis=1)
    if not is_patch.any():
        return ~is_patch, [NoteKind.ZERO_ROWS(blank=count, count=count)]
    # Or else each copy of a bag could lose the rows that have come to be its last.
    if not (has(notes, NoteKind.PADDING_LEFT_OUT) or has(notes, NoteKind.ZERO_ROWS_LEFT_OUT)):
        is_patch[count - _repeated_padding(features, coords) :] = False
    if not len(left_out := np.flatnonzero(~is_patch)):
        return is_patch, []
    if left_out[0] == count - len(left_out):
        return is_patch, [NoteKind.PADDING_LEFT_OUT(count=len(left_out))]
    return is_patch, [NoteKind.ZERO_ROWS_LEFT_OUT(count=len(left_out), first=int(left_out[0]))]


def _repeated_padding(features: Floats, coords: Any) -> int:
    """Count the last rows, if they repeat one filler value, or one patch at its own position."""
    last, is_filler = features[-1], np.ptp(features[-1]) == 0
    if len(features) < 3 or not np.array_equal(last, features[-2]):
        return 0
    repeats = (features == last).all(axis=1)
    places = None if coords is None else as_numbers(coords, "coordinates")
    if places is not None and places.shape == (len(features), 2):
        repeats &= np.isclose(places, places[-1], rtol=0, equal_nan=True).all(axis=1)
    elif not is_filler:
        return 0
    # It is 0 if every row repeats.
    run = int(repeats[::-1].argmin())
    if run < 2:
        return 0
    return run if is_filler else run - 1


def _checked_coords(values: Any, is_patch: Array, name: str) -> Array | None:
    if values is None:
        return None
    count = len(is_patch)
    coords = as_numbers(values, f"coordinates in {name}").astype(np.float64)
    if coords.shape == (count, 2):
        coords = coords[is_patch]
    # Padding may have been added to the features alone.
    elif coords.shape != (is_patch.sum(), 2) or not is_patch[: len(coords)].all():
        raise InputError(
            f"The coordinates in {name} have shape {coords.shape}, but its {count:,} patches need "
            f"({count}, 2): one x, y pair each. Take both arrays from the same extraction."
        )
    if not (np.abs(coords) < _MAX_COORDINATE).all():
        raise InputError(
            f"The coordinates in {name} hold non-finite (NaN, infinite) or enormous values, but "
            "level-0 pixels are expected. Tile the slide again."
        )
    whole = coords.astype(np.int64)
    return whole if np.array_equal(whole, coords) else coords


def _footprint(
    coords: Array | None, size: Any, unit: str, name: str
) -> tuple[float | None, list[str]]:
    if size is not None:
        number: Any = size
        if not (isinstance(size, Real) and math.isfinite(size) and 0 < number < _MAX_COORDINATE):
            raise InputError(
                f"The patch size for {name} is {size!r}. Give a positive number of level-0 pixels."
            )
        size = int(number) if number == int(number) else float(number)
    if coords is None:
        return size, [NoteKind.NO_POSITIONS()]
    if size is not None:
        return size, []
    if (step := grid_step(coords)) is None:
        return None, [NoteKind.SIZE_UNKNOWN()]
    return step, [NoteKind.SIZE_INFERRED(size=step, unit=unit)]
