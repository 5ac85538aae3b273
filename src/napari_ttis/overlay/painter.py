"""Painting overlays: a result's map and selections, or the bare patches before a run."""

import numpy as np

from napari_ttis.core.arrays import Array, Ints, Pixels, are_equal
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted
from napari_ttis.overlay.colourings import PatchMap
from napari_ttis.overlay.legends import Legend, Swatch, view_swatches
from napari_ttis.overlay.raster import Window, border_mask, packed, paint, patch_boxes
from napari_ttis.palettes import AGREEMENT, DROPPED, EXCLUDED, INK, VIEW_COLOURS, WHITE
from napari_ttis.wording.captions import attention_kept

OUTLINE_SPAN = 32
"""Patches at least this many pixels wide are outlined, so that their tissue shows."""
_PALE, _DIM = 0.8, 0.85
_HATCH, _THICK_CONTOUR_SPAN = 12, 12
NOT_TILED = Swatch("not tiled (pale)", (245, 235, 242))
_FOOTPRINT, _GRID_SPAN = (0, 200, 190), 8


class Painter:
    """Draws at most one map, under the views' selections, in any window of any level.

    One view without a map shows what the model saw: the patches that it dropped are dimmed,
    and what was never tiled is paled.
    """

    def __init__(
        self,
        result: Result,
        patch_map: PatchMap | None = None,
        views: tuple[str, ...] = (),
        *,
        starts: bool = True,
        opacity: float = 1.0,
        picked: Ints | None = None,
        outlined: bool | None = None,
    ) -> None:
        """`picked` rows stand out: all others are paled. By default the zoom sets `outlined`."""
        assert result.coords is not None
        assert result.patch_size is not None
        self._size, self._opacity, self._outlined = result.patch_size, opacity, outlined
        self._map, self._views, self._marks_starts = patch_map, views, starts
        if patch_map is not None:
            self._map_coords = result.coords[patch_map.rows]
            self._regions = (result.clusters[patch_map.rows] + 1).astype(np.uint32)
        self._excluded = result.coords[result.excluded]
        self._picked = None if picked is None else result.coords[picked]
        self._result = result
        self.dims_dropped = patch_map is None and len(views) == 1
        # One bit per view, for "chose this patch" and for "started here".
        chosen, started = np.zeros((2, len(result.coords)), np.uint8)
        for bit, name in enumerate(views):
            chosen[result.views[name].indices] |= 1 << bit
            started[result.views[name].starts] |= starts << bit
        rows = np.flatnonzero(chosen)
        self._coords, self._chosen = result.coords[rows], chosen[rows]
        self._started = started[rows] & self._chosen
        self._dropped = result.coords[(chosen == 0) & (result.clusters >= 0)]

    def __eq__(self, other: object) -> bool:
        """Whether both paint the same pixels, as the clusters do at any ratio."""
        return isinstance(other, Painter) and are_equal(self._state(), other._state())

    def _state(self) -> tuple[object, ...]:
        own = (value for name, value in vars(self).items() if name not in ("_result", "_map"))
        return *own, self._map and tuple((vars(self._map) | {"legend": None}).values())

    def legends(self) -> list[Legend]:
        legends = [self._map.legend] if self._map else []
        starts = [Swatch("starting patch", WHITE)] if self._marks_starts else []
        if self.dims_dropped:
            (name,) = self._views
            rim = VIEW_COLOURS[name] if self._outlined else None
            kept = Swatch(f"{len(self._coords):,} kept, in true colour", rim, "line")
            swatches = [kept, Swatch("dropped", DROPPED), NOT_TILED, *starts]
            remark = attention_kept(self._result, name)
            legends.append(Legend(f"{name.capitalize()} view", swatches, remark=remark))
        elif self._views:
            swatches = view_swatches(self._views, with_overlap=not self._outlined)
            legends.append(Legend("Kept by", swatches + starts))
        if len(self._excluded):
            label = f"{counted(len(self._excluded), 'patch')}, hatched"
            legends.append(Legend("Excluded", [Swatch(label, EXCLUDED, "hatch")]))
        if self._picked is not None:
            legends.append(Legend(f"{len(self._picked):,} picked; the rest is paled"))
        return legends

    def __call__(self, window: Window) -> Pixels:
        """RGBA pixels, (height, width, 4)."""
        canvas = np.zeros((window.height, window.width), np.uint32)
        span, line = self._size / window.downsample, self._line(window.downsample)
        if self._map is not None:
            self._draw_map(canvas, window, self._map, line)
        seen, boxes = patch_boxes(self._coords, self._size, window)
        chosen, started = self._chosen[seen], self._started[seen]
        if self.dims_dropped:
            self._dim_dropped(canvas, window, boxes, line)
        elif line:
            self._outline_selections(canvas, boxes, chosen, line)
        else:
            # Over a map, selections shrink so that its colours show around them.
            self._fill_selections(canvas, boxes, chosen, int(span / 4) if self._map else 0)
        self._mark_starts(canvas, boxes[started > 0], started[started > 0], span, line)
        if len(self._excluded):
            self._hatch_excluded(canvas, window)
        if self._picked is not None:
            self._pale_all_but(canvas, window, self._picked)
        return canvas.view(np.uint8).reshape(window.height, window.width, 4)

    def _line(self, downsample: float) -> int:
        """How thick a patch's outline is; 0 if it is filled."""
        span = self._size / downsample
        is_outlined = span >= OUTLINE_SPAN if self._outlined is None else self._outlined
        return int(np.clip(round(span / 16), 1, 4)) if is_outlined else 0

    def _dim_dropped(self, canvas: Ints, window: Window, kept: Ints, line: int) -> None:
        """Where patches overlap, tissue that a kept one holds stays in true colour."""
        dropped = patch_boxes(self._dropped, self._size, window)[1]
        canvas[:] = packed(WHITE, _PALE)
        paint(canvas, patch_boxes(self._excluded, self._size, window)[1], np.zeros(1, np.uint32))
        paint(canvas, dropped, packed(DROPPED, _DIM * min(self._opacity, 0.75)))
        paint(canvas, kept, np.zeros(1, np.uint32))
        if line:
            paint(canvas, kept, packed(VIEW_COLOURS[self._views[0]]), outline=max(1, line - 1))

    def _covered(self, coords: Array, window: Window) -> Array:
        mask = np.zeros((window.height, window.width), np.uint32)
        paint(mask, patch_boxes(coords, self._size, window)[1], packed(WHITE))
        return mask > 0

    def _hatch_excluded(self, canvas: Ints, window: Window) -> None:
        rows, columns = np.nonzero(self._covered(self._excluded, window) & (canvas == 0))
        on_stripe = (rows + window.top + columns + window.left) % _HATCH < _HATCH // 4
        canvas[rows, columns] = np.where(on_stripe, packed(EXCLUDED), packed(EXCLUDED, 0.2))

    def _pale_all_but(self, canvas: Ints, window: Window, picked: Array) -> None:
        """A rim in ink keeps a lone patch visible from afar."""
        inside = self._covered(picked, window)
        canvas[~inside] = packed(WHITE, _PALE)
        rims = np.zeros_like(canvas)
        boxes = patch_boxes(picked, self._size, window.grown(2))[1] - (4, 4, 0, 0)
        paint(rims, boxes, packed(INK))
        np.copyto(canvas, rims, where=(rims > 0) & ~inside)

    def _draw_map(self, canvas: Ints, window: Window, patch_map: PatchMap, line: int) -> None:
        seen, boxes = patch_boxes(self._map_coords, self._size, window)
        colours = patch_map.colours[seen]
        strengths = 1.0 if patch_map.strengths is None else patch_map.strengths[seen]
        if line:  # with no tint, since tissue is judged by its colour
            paint(canvas, boxes, packed(colours, np.sqrt(strengths)), outline=line)
        else:
            paint(canvas, boxes, packed(colours, strengths * self._opacity * patch_map.fill))
        if patch_map.has_borders:
            reach = max(1, line - 1)
            canvas[border_mask(self._ids(self._regions, window, reach), reach)] = packed(INK)
        elif patch_map.regions is not None and patch_map.contours is not None:
            reach = 2 if not line and self._size / window.downsample >= _THICK_CONTOUR_SPAN else 1
            ids = self._ids(patch_map.regions, window, reach)
            is_contour = border_mask(ids, reach, with_rim=True)
            own_ids = ids[reach:-reach, reach:-reach][is_contour]
            canvas[is_contour] = packed(patch_map.contours)[own_ids - 1]

    def _ids(self, ids: Ints, window: Window, margin: int) -> Ints:
        """The id of the map's patch at each pixel of a window with a margin."""
        wider = window.grown(margin)
        canvas = np.zeros((wider.height, wider.width), np.uint32)
        seen, boxes = patch_boxes(self._map_coords, self._size, wider)
        paint(canvas, boxes, ids[seen].astype(np.uint32))
        return canvas

    def _outline_selections(self, canvas: Ints, boxes: Ints, chosen: Array, line: int) -> None:
        """Nest the views' outlines, the first of them on the patch's very edge."""
        insets = np.full(len(boxes), line if self._map else 0)
        for bit, name in enumerate(self._views):
            own = chosen >> bit & 1 == 1
            nested = boxes[own] + insets[own, None] * [1, 1, -1, -1]
            paint(canvas, nested, packed(VIEW_COLOURS[name]), outline=line)
            insets += line * own

    def _fill_selections(self, canvas: Ints, boxes: Ints, chosen: Array, inset: int) -> None:
        """Split a patch among the views that chose it. If they all did, it is plain and bright."""
        boxes = boxes + np.array([1, 1, -1, -1]) * inset
        alpha = 1.0 if self._map else self._opacity
        for subset in range(1, 1 << len(self._views)):
            own = boxes[chosen == subset]
            colours = [VIEW_COLOURS[v] for bit, v in enumerate(self._views) if subset >> bit & 1]
            if len(colours) == len(self._views) > 1:
                colours = [AGREEMENT[-1]]
            widths = own[:, 2] - own[:, 0]
            for band, colour in enumerate(colours):
                part = own.copy()
                part[:, 0] += widths * band // len(colours)
                part[:, 2] = own[:, 0] + widths * (band + 1) // len(colours)
                paint(canvas, part, packed(colour, alpha))

    def _mark_starts(
        self, canvas: Ints, boxes: Ints, started: Array, span: float, line: int
    ) -> None:
        """A white dot; when zoomed in, one per view, rimmed in its colour, clear of the middle."""
        if not line:
            inset = max(1, int(span / 3 + 0.5)) if span >= 3 else 0
            if self.dims_dropped and inset > 1:  # on bare tissue, a white dot could be a lumen
                paint(canvas, boxes, packed(VIEW_COLOURS[self._views[0]]), inset=inset)
                inset += max(1, inset // 4)
            paint(canvas, boxes, packed(WHITE), inset=inset)
            return
        side = 3 * line
        for bit, name in enumerate(self._views):
            corners = boxes[started >> bit & 1 == 1, :2] + (bit * side, 0)
            marks = np.concatenate([corners, corners + side + line], axis=1)
            paint(canvas, marks, packed(VIEW_COLOURS[name]))
            paint(canvas, marks, packed(WHITE), inset=line)


class Footprints:
    """Draws where the patches lie, before anything is known about them."""

    def __init__(self, coords: Array, patch_size: float) -> None:
        self._coords, self._size = coords, patch_size

    def legends(self) -> list[Legend]:
        return [Legend("Patches", [Swatch(f"{len(self._coords):,}", _FOOTPRINT)])]

    def __call__(self, window: Window) -> Pixels:
        """RGBA pixels, (height, width, 4)."""
        canvas = np.zeros((window.height, window.width), np.uint32)
        boxes = patch_boxes(self._coords, self._size, window)[1]
        paint(canvas, boxes, packed(_FOOTPRINT, 0.25))
        if self._size / window.downsample >= _GRID_SPAN:
            paint(canvas, boxes, packed(_FOOTPRINT, 0.8), outline=1)
        return canvas.view(np.uint8).reshape(window.height, window.width, 4)
