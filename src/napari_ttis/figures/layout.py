"""Arranging panels on a page: a grid for one result, and rows for several."""

import math
from typing import NamedTuple

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.headline import headline
from napari_ttis.figures import bars, sheets
from napari_ttis.figures.crops import LEAST_HEIGHT, LEAST_WIDTH
from napari_ttis.figures.framing import Box
from napari_ttis.figures.legends import Cell, draw_legend
from napari_ttis.figures.map_panels import MapPanels
from napari_ttis.figures.options import BARS, COMPARED, PATCHES, FigureOptions
from napari_ttis.figures.page import GAP, GREY, RULE, Block, Page
from napari_ttis.figures.panels import is_sampling, layers_of, why_not
from napari_ttis.figures.sampling import sampling
from napari_ttis.figures.subjects import Subject

_MARGIN = 0.5
_TALLEST_GRID = 140.0
"""In mm, on a page no wider than that by a quarter. Wider pages get taller grids."""
_SHEET_SHARE = 0.55
_BELOW_PANEL = 2.2
_NARROWEST_WEIGHTS = 28.0

_Row = list[tuple[Cell, float]]
"""Panels, each with its width."""


class _Shape(NamedTuple):
    columns: int
    tallest: float
    """Of a slide's panel, in mm."""


class Layout:
    """Tries arrangements of the panels, and draws the best."""

    def __init__(
        self,
        subjects: list[Subject],
        names: list[str],
        panels: tuple[str, ...],
        options: FigureOptions,
    ) -> None:
        self._subjects, self._names, self._options = subjects, names, options
        self._width, self._is_rows = options.width - 2 * _MARGIN, len(subjects) > 1
        self._samplings = list(filter(is_sampling, panels))
        narrow = [p for p in panels if p not in (PATCHES, COMPARED, *self._samplings)]
        self._grid = [p for p in narrow if self._is_rows or p not in BARS]
        self._bars = [p for p in BARS if p in panels and not self._is_rows]
        self._has_strips, self._has_compared = PATCHES in panels, COMPARED in panels
        self._slide_panels = [p for p in self._grid if p not in BARS]
        self._maps = {
            subject: MapPanels(
                subject, options.region, [s.result for s in subjects if s is not subject]
            )
            for subject in subjects
            if self._slide_panels and subject.result.can_be_overlaid
        }

    def page(self) -> Page:
        """The arrangement that shows the tissue best within the greatest height."""
        count = len(self._grid)
        most = max(1, min(count, int((self._width + GAP) / (LEAST_WIDTH + GAP))))
        choices = {math.ceil(count / math.ceil(count / n)) for n in range(1, most + 1) if count}
        if self._is_rows:
            choices = {max(choices, default=1)}
        best, shortest = None, math.inf
        shapes = [self._largest(columns) for columns in sorted(choices or {1})]
        for shape in sorted(shapes, key=self._score, reverse=True):
            if best and self._score(shape) <= self._score(best):
                break
            height = self._drawn(shape._replace(tallest=LEAST_HEIGHT)).height
            shortest = min(shortest, height)
            if height <= self._options.max_height:
                best = max(filter(None, [best, self._shrunk_to_fit(shape)]), key=self._score)
        if best is None:
            raise InputError(
                f"At {self._options.width:g} mm wide, this figure needs a height of "
                f"{math.ceil(shortest):,} mm or more, but may take {self._options.max_height:g}. "
                "Allow more (--max-height), widen it, or show fewer panels or results."
            )
        return self._drawn(best)

    def _cell_width(self, columns: int) -> float:
        return (self._width + GAP) / columns - GAP

    def _largest(self, columns: int) -> _Shape:
        grid = max(_TALLEST_GRID, self._width / 1.25) / (2 if self._options.sheet else 1)
        if self._options.region and len(self._grid) == 1:
            grid = self._options.max_height
        tallest = grid / max(1, math.ceil(len(self._grid) / columns))
        if self._is_rows:
            tallest = min(tallest, 1.5 * self._cell_width(columns))
        return _Shape(columns, max(LEAST_HEIGHT, tallest))

    def _shrunk_to_fit(self, shape: _Shape) -> _Shape:
        fits, tried, too_tall = LEAST_HEIGHT, shape.tallest, shape.tallest
        while too_tall - fits > 0.3:
            if self._drawn(shape._replace(tallest=tried)).height <= self._options.max_height:
                fits = tried
            else:
                too_tall = tried
            tried = (fits + too_tall) / 2
        return shape._replace(tallest=fits)

    def _score(self, shape: _Shape) -> float:
        """How good a shape is: the tissue's width on paper, less for room that stays empty."""
        if not self._maps:
            return shape.columns
        wanted, width = (
            next(iter(self._maps.values())).extent.wanted,
            self._cell_width(shape.columns),
        )
        shown = min(width, shape.tallest * wanted.width / wanted.height)
        places = shape.columns * math.ceil(len(self._grid) / shape.columns)
        return shown * math.sqrt(shown / width) * (len(self._grid) / places) ** 2

    def _drawn(self, shape: _Shape) -> Page:
        page, top = Page(self._options.width), _MARGIN
        width = self._cell_width(shape.columns)
        table = [
            [self._cell(s, p, width, shape.tallest) for p in self._grid] for s in self._subjects
        ]
        for index, (subject, cells) in enumerate(zip(self._subjects, table, strict=True)):
            top = self._heading(page, top, index)
            if self._is_rows and len(cells) <= shape.columns:
                cells = [
                    _without_repeats([row[i] for row in table], index) for i in range(len(cells))
                ]
            for start in range(0, len(cells), shape.columns):
                top = self._row(
                    page, top, [(c, width) for c in cells[start : start + shape.columns]]
                )
            for row in self._wide_rows(subject):
                top = self._row(page, top, row)
        page.height = top - _BELOW_PANEL + _MARGIN
        return page

    def _cell(self, subject: Subject, panel: str, width: float, tallest: float) -> Cell:
        if refusal := why_not(panel, subject):
            if panel.startswith("comparison") and not why_not(panel, self._subjects[0]):
                return Cell("", "", lambda _page, _left, top: top)  # it stands in the row above
            return _placeholder(refusal.reason, width)
        if panel == "weights":
            return bars.weights(subject.result, width)
        if panel == "predictions":
            return bars.predictions(subject.result, width, is_brief=self._is_rows)
        is_first = panel == self._slide_panels[0]
        return self._maps[subject].cell(layers_of(panel, subject), width, tallest, is_first)

    def _wide_rows(self, subject: Subject) -> list[_Row]:
        width, options, rows = self._width, self._options, []
        if not why_not(PATCHES, subject):
            if options.sheet:
                share = _SHEET_SHARE if self._grid else 0.9
                tallest = share * options.max_height / len(self._subjects)
                rows.append([(sheets.sheet(subject, options.sheet, width, tallest), width)])
            elif self._has_strips:
                rows.append([(sheets.strips(subject, width), width)])
        # Once, under the last row, and in the first row's words and colours.
        if (
            self._has_compared
            and subject is self._subjects[-1]
            and not why_not(COMPARED, self._subjects[0])
        ):
            rows.append([(sheets.compared(self._subjects[0], width), width)])
        for panel in self._samplings:
            refusal = why_not(panel, subject)
            cell = (
                _placeholder(refusal.reason, width) if refusal else sampling(subject, panel, width)
            )
            rows.append([(cell, width)])
        return rows + self._bar_rows(subject)

    def _bar_rows(self, subject: Subject) -> list[_Row]:
        """The bars' panels: side by side, unless many classes make that the taller."""
        whole, narrow = self._width, max(self._cell_width(3), _NARROWEST_WEIGHTS)
        choices = [[[(self._cell(subject, panel, whole, 0), whole)] for panel in self._bars]]
        if len(self._bars) == 2:
            widths = {"weights": narrow, "predictions": whole - narrow - GAP}
            choices.append([[(self._cell(subject, p, w, 0), w) for p, w in widths.items()]])
        return min(choices, key=lambda rows: sum(self._row(Page(whole), 0, row) for row in rows))

    def _heading(self, page: Page, top: float, index: int) -> float:
        result = self._subjects[index].result
        if index:
            page.add(Block(Box(_MARGIN, top - 0.8, self._width, 0), edge=RULE))
        sentence = headline(result)
        models = {(s.result.model.name if s.result.model else None) for s in self._subjects}
        if result.model and result.model.source and len(models) > 1:
            sentence = f"{result.model.architecture}, {result.model.name}: {sentence}"
        return page.heading(_MARGIN, top, self._width, self._names[index], sentence, self._is_rows)

    def _row(self, page: Page, top: float, cells: _Row) -> float:
        """Draw a row of panels, whose pictures start level however long their titles are."""
        lefts = [_MARGIN + sum(width + GAP for _, width in cells[:i]) for i in range(len(cells))]
        start = top
        for left, (cell, width) in zip(lefts, cells, strict=True):
            if self._is_rows and cell.description:
                page.shared_descriptions[cell.description] = None
            if cell.title:
                description = None if self._is_rows else cell.description
                start = max(start, page.title(left, top, width, cell.title, description))
        return _BELOW_PANEL + max(
            draw_legend(page, left, cell.draw(page, left, start), width, cell.keys)
            for left, (cell, width) in zip(lefts, cells, strict=True)
        )


def _without_repeats(column: list[Cell], index: int) -> Cell:
    """A column's cell, less a shared title unless it is first, and shared keys unless last."""
    cell, filled = column[index], [other for other in column if other.title]
    if filled and cell is not filled[0] and len({other.title for other in filled}) == 1:
        cell = cell._replace(title="")
    if filled and column[index] is not filled[-1] and len({other.keys for other in filled}) == 1:
        cell = cell._replace(keys=())
    return cell


def _placeholder(reason: str, width: float) -> Cell:
    def draw(page: Page, left: float, top: float) -> float:
        return page.write(left, top, f"Not shown: {reason}.", width=width, colour=GREY)

    return Cell("", "", draw)
