"""Finding a slide's tissue, and laying a grid of patches over it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_ttis.analysis.tissue import tissue_mask
from napari_ttis.core.arrays import Array, Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.bag import MAX_PATCHES, Bag
from napari_ttis.core.records.notes import NoteKind, has
from napari_ttis.core.words import listed
from napari_ttis.encoding.regions import Area
from napari_ttis.io.slides.base import Slide

MAGNIFICATIONS, SIZES = (0.5, 100), (32, 2048)
_OVERVIEW_SIDE = 2048
_FINEST_OVERVIEW = 8
_LEAST_TISSUE = 0.25
# Wider than a fat cell, whose inside is as clear as glass.
_WIDEST_HOLE_MICRONS = 200
_WIDEST_GAP_MICRONS = 50
_NOMINAL = np.array([1.25, 2.5, 5, 10, 20, 40, 60, 80])
_NOMINAL_TOLERANCE = 0.15
_MOST_CELLS = 25 * MAX_PATCHES


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """The patches' magnification and size. By default, the paper's."""

    magnification: float = 20
    size: int = 256
    """A patch's side at that magnification."""

    def __post_init__(self) -> None:
        for name, (low, high) in (("magnification", MAGNIFICATIONS), ("size", SIZES)):
            if not low <= (value := getattr(self, name)) <= high:
                raise InputError(f"The patches' {name} is {value:g}. Give {low} to {high}.")


@dataclass(frozen=True, eq=False)
class Tissue:
    overview: Pixels
    """This is in the colours to show. The mask comes from the stored ones."""
    mask: Array
    downsample: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Patches:
    coords: Array
    footprint: int
    """A patch's side at level 0."""
    size: int
    """Its side as it is read."""
    scanned: float | None
    """The magnification of level 0."""
    magnification: float | None
    is_grid: bool = False
    area: Area | None = None
    """The annotated regions to which the patches were restricted, if they were."""
    is_of_regions: bool = False
    """They come from embeddings that were restricted so."""

    def __len__(self) -> int:
        return len(self.coords)

    @property
    def warning(self) -> str | None:
        if self.footprint >= self.size or not self.scanned:
            return None
        return NoteKind.PATCHES_ENLARGED(scanned=self.scanned, magnification=self.magnification)

    @property
    def notes(self) -> list[str]:
        """List what their embeddings must tell whoever reads them."""
        notes = [self.warning] if self.warning else []
        if self.area is not None or self.is_of_regions:
            notes.append(NoteKind.ONLY_REGIONS())
        return notes

    def in_words(self) -> str:
        if self.area is None:
            return self._count_and_size()
        return f"{self._count_and_size()} inside {listed(self.area.labels)}"

    def _count_and_size(self) -> str:
        count = f"{len(self):,} {'patch' if len(self) == 1 else 'patches'} of {self.size} px"
        if not self.scanned:
            return count
        if self.footprint == self.size:
            return f"{count} at {self.scanned:g}×"
        return f"{count} at {self.magnification:g}× ({self.footprint:g} px at {self.scanned:g}×)"


def scan_magnification(mpp: float) -> float:
    """A scan's nominal magnification: like other tools, it takes 0.44 to 0.55 µm/px as 20×."""
    exact = 10 / mpp
    nearest = float(_NOMINAL[np.abs(exact / _NOMINAL - 1).argmin()])
    return nearest if abs(exact / nearest - 1) <= _NOMINAL_TOLERANCE else round(exact, 2)


def find_tissue(slide: Slide) -> Tissue:
    mpp = _mpp_of(slide)
    needed = 2 ** math.ceil(math.log2(max(slide.size) / _OVERVIEW_SIDE))
    downsample = max(needed, _FINEST_OVERVIEW)
    width, height = (math.ceil(side / downsample) * downsample for side in slide.size)
    overview = slide.read(0, 0, width, height, downsample)
    # Loose stroma is wisps, with glass between them.
    reach = round(_WIDEST_GAP_MICRONS / 2 / mpp / downsample)
    mask = ndimage.grey_closing(tissue_mask(overview), 2 * reach + 1)
    holes, _ = ndimage.label(ndimage.binary_fill_holes(mask) & ~mask)
    is_small = np.bincount(holes.ravel()) <= (_WIDEST_HOLE_MICRONS / mpp / downsample) ** 2
    if slide.is_colour_managed:
        overview = slide.read_shown(0, 0, width, height, downsample)
    return Tissue(overview, mask | (is_small[holes] & (holes > 0)), downsample)


def patches_on(slide: Slide, tissue: Tissue, tiling: Tiling, area: Area | None = None) -> Patches:
    """Lay one grid over the tissue from (0, 0), row by row, as TRIDENT does."""
    scanned = scan_magnification(_mpp_of(slide))
    footprint = max(1, round(tiling.size * scanned / tiling.magnification))
    columns, rows = (math.ceil(side / footprint) for side in slide.size)
    too_many = InputError(
        f"{slide.path.name} would have over {MAX_PATCHES:,} patches, which is the limit. "
        "Choose larger patches, or a lower magnification."
    )
    if columns * rows > _MOST_CELLS:
        raise too_many
    step = footprint / tissue.downsample
    down, across = np.nonzero(_tissue_shares(tissue.mask, step, columns, rows) >= _LEAST_TISSUE)
    if not len(down):
        advice = "Check that it is a brightfield scan, and not blank."
        if tissue.mask.any():
            advice = "Too little of any patch is stained: try smaller ones."
        raise InputError(f"No tissue was found in {slide.path.name}. {advice}")
    coords = np.stack([across, down], axis=1).astype(np.int64) * footprint
    if area is not None:
        coords = coords[area.holds(coords, footprint)]
        if not len(coords):
            raise InputError(
                f"No patch of tissue lies at least half inside {listed(area.labels)} in "
                f"{area.annotations.path.name}. Try smaller patches, or check the regions."
            )
    if len(coords) > MAX_PATCHES:
        raise too_many
    return Patches(
        coords=coords,
        footprint=footprint,
        size=tiling.size,
        scanned=scanned,
        magnification=tiling.magnification,
        is_grid=True,
        area=area,
    )


def patches_of(bag: Bag, slide: Slide) -> Patches:
    """Take a bag's patches, to embed them again. They are read at full resolution, if not huge."""
    if bag.coords is None or bag.patch_size is None:
        raise InputError(
            f"{bag.name} does not say where its patches lie, or how large they are, so they cannot "
            "be embedded again. Embed the slide afresh."
        )
    footprint = max(round(bag.patch_size), 1)
    size = min(footprint, SIZES[1])
    scanned = scan_magnification(slide.mpp) if slide.mpp else None
    return Patches(
        coords=np.round(bag.coords).astype(np.int64),
        footprint=footprint,
        size=size,
        scanned=scanned,
        magnification=scanned and scanned * size / footprint,
        is_of_regions=has(bag.notes, NoteKind.ONLY_REGIONS),
    )


def _mpp_of(slide: Slide) -> float:
    if slide.mpp is None:
        raise InputError(
            f"{slide.path.name} does not state its µm/px, which sets the patches' size. Give it "
            "(--mpp, or µm/px in the window): about 0.5 for a 20× scan, and 0.25 for 40×."
        )
    return slide.mpp


def _tissue_shares(mask: Array, step: float, columns: int, rows: int) -> Array:
    """The mask's mean over each cell of a grid whose `step` need be no whole number."""
    shares = mask.astype(np.float32)
    for count in (rows, columns):
        sums = np.concatenate([np.zeros_like(shares[:1]), shares.cumsum(axis=0)])
        edges = np.minimum(np.arange(count + 1) * step, len(shares))
        whole = np.minimum(edges.astype(int), len(shares) - 1)
        at_edges = sums[whole] + (edges - whole).astype(np.float32)[:, None] * shares[whole]
        shares = np.diff(at_edges, axis=0).T / np.float32(step)
    return shares
