"""Arranging panels on a page: a grid for one result or two models, and rows for several."""

import math
from dataclasses import replace
from typing import NamedTuple

from napari_ttis.analysis.comparison import is_matched_by_order, model_titles, other_class
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.headline import headline
from napari_ttis.figures import bars, hotspot_panel, number_panel, sheets
from napari_ttis.figures.crops import LEAST_HEIGHT, LEAST_WIDTH
from napari_ttis.figures.deletion import deletion
from napari_ttis.figures.framing import Box
from napari_ttis.figures.legends import Cell, draw_legend
from napari_ttis.figures.lettering import NAME
from napari_ttis.figures.map_panels import MapPanels
from napari_ttis.figures.options import CHARTS, COMPARED, DELETION, PATCHES, FigureOptions
from napari_ttis.figures.page import GAP, GREY, RULE, Block, Page
from napari_ttis.figures.panels import Layers, is_hotspots, is_sampling, layers_of, why_not
from napari_ttis.figures.sampling import sampling
from napari_ttis.figures.shading import Shader
from napari_ttis.figures.subjects import Subject, is_pair
from napari_ttis.overlay.maps import Map, maps_of

_MARGIN = 0.5
_TALLEST_GRID = 140.0
"""In mm, on a page no wider than that by a quarter. Wider pages get taller grids."""
_SHEET_SHARE = 0.55
_BELOW_PANEL = 2.2
_NARROWEST_WEIGHTS, _NARROWEST_CHART = 28.0, 38.0
_SHRINKING_STEPS = 7

_Row = list[tuple[Cell, float]]
"""Panels, each with its width."""


class _Shape(NamedTuple):
    columns: int
    tallest: float
    """Of a slide's panel, in mm."""
    lead: float
    """The height of a panel of hotspots, in mm."""

    def shrunk(self, share: float) -> "_Shape":
        """Give the shape that is this share of the way from the least heights to its own."""
        tallest = LEAST_HEIGHT + share * (self.tallest - LEAST_HEIGHT)
        least = hotspot_panel.LEAST_HEIGHT
        return _Shape(self.columns, tallest, least + share * (self.lead - least))


class _Entry(NamedTuple):
    subject: Subject
    panel: str


class Layout:
    """Tries arrangements of the panels, and draws the best."""

    def __init__(
        self,
        subjects: list[Subject],
        names: list[str],
        panels: tuple[str, ...],
        options: FigureOptions,
    ) -> None:
        self._is_pair = is_pair(subjects)
        if self._is_pair:
            subjects = _with_matched_classes(*subjects)
        self._subjects, self._names, self._options = subjects, names, options
        # A section has a heading and its own panels. Two models share one.
        self._sections = [subjects] if self._is_pair else [[subject] for subject in subjects]
        self._width, self._is_rows = options.width - 2 * _MARGIN, len(self._sections) > 1
        self._leads = list(filter(is_hotspots, panels))
        self._samplings = list(filter(is_sampling, panels))
        wide = (*self._leads, PATCHES, COMPARED, *self._samplings)
        self._grid = [p for p in panels if p not in wide and (self._is_rows or p not in CHARTS)]
        self._charts = [p for p in CHARTS if p in panels and not self._is_rows]
        self._has_strips, self._has_compared = PATCHES in panels, COMPARED in panels
        self._slide_panels = [*self._leads, *(p for p in self._grid if p not in CHARTS)]
        self._count = len(self._entries(self._sections[0], self._grid))
        shader = Shader(options, self._maps_in_order())
        self._maps = {
            subject: MapPanels(
                subject, options.region, [s.result for s in subjects if s is not subject], shader
            )
            for subject in subjects
            if self._slide_panels and subject.result.can_be_overlaid
        }

    def page(self) -> Page:
        """The arrangement that shows the tissue best within the greatest height."""
        count = self._count
        most = max(1, min(count, int((self._width + GAP) / (LEAST_WIDTH + GAP))))
        choices = {math.ceil(count / math.ceil(count / n)) for n in range(1, most + 1) if count}
        if self._is_rows or self._leads:  # maps under the hotspots must not outweigh them
            choices = {max(choices, default=1)}
        best, shortest = None, math.inf
        shapes = [self._largest(columns) for columns in sorted(choices or {1})]
        for shape in sorted(shapes, key=self._score, reverse=True):
            if best and self._score(shape) <= self._score(best):
                break
            height = self._drawn(shape.shrunk(0)).height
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

    def _entries(self, section: list[Subject], panels: list[str]) -> list[_Entry]:
        """List a section's panels: each for both of two models, unless it would be the same."""
        return [
            _Entry(subject, panel)
            for panel in panels
            for subject in (section[:1] if self._is_of_both(panel) else section)
        ]

    def _is_of_both(self, panel: str) -> bool:
        first = self._subjects[0]
        if not self._is_pair or panel not in self._slide_panels or why_not(panel, first):
            return False
        layers = layers_of(panel, first)
        return layers.map.startswith("comparison") if layers.map else not layers.views

    def _layers(self, subject: Subject, panel: str) -> Layers:
        """Read a panel's name. The second of two models shows the class that the first does."""
        first = self._subjects[0].result
        if self._is_pair and subject is self._subjects[1]:
            index = other_class(first, first.class_index())
            if index is not None:
                return layers_of(panel, subject, subject.result.class_names[index])
        return layers_of(panel, subject)

    def _maps_in_order(self) -> list[Map]:
        return [
            maps_of(subject.result)[name]
            for panel in self._slide_panels
            for subject in self._subjects
            if not why_not(panel, subject) and (name := self._layers(subject, panel).map)
        ]

    def _cell_width(self, columns: int) -> float:
        return (self._width + GAP) / columns - GAP

    def _largest(self, columns: int) -> _Shape:
        is_halved = self._options.sheet or self._leads
        grid = max(_TALLEST_GRID, self._width / 1.25) / (2 if is_halved else 1)
        if self._options.region and self._count == 1 and not self._leads:
            grid = self._options.max_height
        tallest, width = grid / max(1, math.ceil(self._count / columns)), self._cell_width(columns)
        if self._is_rows:
            tallest = min(tallest, 1.5 * width)
        # No more than the tissue can use, so that the grid and the hotspots shrink together.
        frames = [maps.extent.wanted for maps in self._maps.values()]
        tallest = min(tallest, max((width * f.height / f.width for f in frames), default=tallest))
        return _Shape(columns, max(LEAST_HEIGHT, tallest), hotspot_panel.usual_height(self._width))

    def _shrunk_to_fit(self, shape: _Shape) -> _Shape:
        if self._drawn(shape).height <= self._options.max_height:
            return shape
        fits, too_tall = 0.0, 1.0
        for _ in range(_SHRINKING_STEPS):
            tried = (fits + too_tall) / 2
            if self._drawn(shape.shrunk(tried)).height <= self._options.max_height:
                fits = tried
            else:
                too_tall = tried
        return shape.shrunk(fits)

    def _score(self, shape: _Shape) -> float:
        """How good a shape is: the tissue's width on paper, less for room that stays empty."""
        if not (self._maps and self._count):
            return shape.columns
        wanted, width = (
            next(iter(self._maps.values())).extent.wanted,
            self._cell_width(shape.columns),
        )
        shown = min(width, shape.tallest * wanted.width / wanted.height)
        places = shape.columns * math.ceil(self._count / shape.columns)
        return shown * math.sqrt(shown / width) * (self._count / places) ** 2

    def _drawn(self, shape: _Shape) -> Page:
        page, top = Page(self._options.width), _MARGIN
        width = self._cell_width(shape.columns)
        table = [
            [self._cell(entry, width, shape.tallest) for entry in self._entries(each, self._grid)]
            for each in self._sections
        ]
        for index, (section, cells) in enumerate(zip(self._sections, table, strict=True)):
            top = self._heading(page, top, index)
            for entry in self._entries(section, self._leads):
                lead = self._cell(entry, self._width, shape.lead)
                top = self._row(page, top, [(lead, self._width)])
            if self._is_rows and len(cells) <= shape.columns:
                cells = [
                    _without_repeats([row[i] for row in table], index) for i in range(len(cells))
                ]
            for start in range(0, len(cells), shape.columns):
                top = self._row(
                    page, top, [(c, width) for c in cells[start : start + shape.columns]]
                )
            for row in self._wide_rows(section):
                top = self._row(page, top, row)
        page.height = top - _BELOW_PANEL + _MARGIN
        return page

    def _cell(self, entry: _Entry, width: float, tallest: float = 0) -> Cell:
        subject, panel = entry
        if refusal := why_not(panel, subject):
            if panel.startswith("comparison") and not why_not(panel, self._subjects[0]):
                return Cell("", "", lambda _page, _left, top: top)  # it stands in the row above
            model = f" for {self._model_title(subject)}" if self._is_pair else ""
            return _placeholder(f"Not shown{model}: {refusal.reason}.", width)
        cell = self._filled(entry, width, tallest)
        return cell if self._is_of_both(panel) else self._with_model(cell, subject)

    def _filled(self, entry: _Entry, width: float, tallest: float) -> Cell:
        subject, panel = entry
        if panel == "weights":
            return bars.weights(subject.result, width)
        if panel == "predictions" and not subject.result.has_classes:
            return number_panel.predictions(subject.result, width)
        if panel == "predictions":
            return bars.predictions(subject.result, width, is_brief=self._is_rows)
        if panel == DELETION:
            return deletion(subject.result, width)
        if is_sampling(panel):
            return sampling(subject, panel, width)
        maps, layers = self._maps[subject], self._layers(subject, panel)
        is_first = panel == self._slide_panels[0]
        if is_hotspots(panel):
            return hotspot_panel.hotspot_panel(maps, layers, width, tallest, is_first=is_first)
        return maps.cell(layers, width, tallest, is_first)

    def _model_title(self, subject: Subject) -> str:
        return model_titles(self._subjects[0].result)[self._subjects.index(subject)]

    def _with_model(self, cell: Cell, subject: Subject) -> Cell:
        """Say which of two models a panel is of."""
        if not self._is_pair:
            return cell
        model = self._model_title(subject)
        return cell._replace(
            title=f"{model}: {cell.title}", description=f"{model}: {cell.description}"
        )

    def _wide_rows(self, section: list[Subject]) -> list[_Row]:
        width, options, cells = self._width, self._options, []
        for subject in section:
            if why_not(PATCHES, subject):
                continue
            if options.sheet:
                share = _SHEET_SHARE if self._grid else 0.9
                tallest = share * options.max_height / len(self._subjects)
                sheet = sheets.sheet(subject, options.sheet, width, tallest)
                cells.append(self._with_model(sheet, subject))
            elif self._has_strips:
                cells.append(self._with_model(sheets.strips(subject, width), subject))
        # Once, under the last row, and in the first row's words and colours.
        first = self._subjects[0]
        if self._has_compared and section is self._sections[-1] and not why_not(COMPARED, first):
            cells.append(sheets.compared(first, width))
        cells += [self._cell(entry, width) for entry in self._entries(section, self._samplings)]
        return [[(cell, width)] for cell in cells] + self._chart_rows(section)

    def _chart_rows(self, section: list[Subject]) -> list[_Row]:
        """Put the charts side by side, unless they are then too narrow, or the taller."""
        entries, choices = self._entries(section, self._charts), list[list[_Row]]()
        for across in range(1, len(entries) + 1):
            lines = [entries[start : start + across] for start in range(0, len(entries), across)]
            rows = [self._chart_row(line) for line in lines]
            if all(rows):
                choices.append(rows)

        def height(rows: list[_Row]) -> float:
            return sum(self._row(Page(self._width), 0, row) for row in rows)

        return min(choices, key=height, default=[])

    def _chart_row(self, entries: list[_Entry]) -> _Row:
        """Share out the width, or give no row if it is too little. The weights need the least."""
        weights = sum(entry.panel == "weights" for entry in entries)
        narrow = wide = self._cell_width(len(entries))
        if 0 < weights < len(entries):
            narrow = max(self._cell_width(len(entries) + 1), _NARROWEST_WEIGHTS)
            wide = (self._width + GAP - weights * (narrow + GAP)) / (len(entries) - weights) - GAP
        if wide < _NARROWEST_CHART:
            return []
        widths = [narrow if entry.panel == "weights" else wide for entry in entries]
        return [(self._cell(e, width), width) for e, width in zip(entries, widths, strict=True)]

    def _heading(self, page: Page, top: float, index: int) -> float:
        if index:
            page.add(Block(Box(_MARGIN, top - 0.8, self._width, 0), edge=RULE))
        name, sentences = self._names[index], list(map(self._sentence, self._sections[index]))
        if not self._is_pair:
            return page.heading(_MARGIN, top, self._width, name, sentences[0], self._is_rows)
        top = page.write(_MARGIN, top, name, NAME, width=self._width)
        for sentence in sentences:
            top = page.write(_MARGIN, top, sentence, width=self._width)
        return top + 1

    def _sentence(self, subject: Subject) -> str:
        result = subject.result
        if self._is_pair:
            return f"{self._model_title(subject)}: {headline(result)}"
        models = {(s.result.model.name if s.result.model else None) for s in self._subjects}
        if result.model and result.model.source and len(models) > 1:
            return f"{result.model.architecture}, {result.model.name}: {headline(result)}"
        return headline(result)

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


def _with_matched_classes(first: Subject, second: Subject) -> list[Subject]:
    """Give classes that are matched by order the first model's names, and so its colours."""
    result = first.result
    if is_matched_by_order(result) and other_class(result, 0) is not None:
        second = replace(second, result=second.result.with_class_names(result.class_names))
    return [first, second]


def _without_repeats(column: list[Cell], index: int) -> Cell:
    """A column's cell, less a shared title unless it is first, and shared keys unless last."""
    cell, filled = column[index], [other for other in column if other.title]
    if filled and cell is not filled[0] and len({other.title for other in filled}) == 1:
        cell = cell._replace(title="")
    if filled and column[index] is not filled[-1] and len({other.keys for other in filled}) == 1:
        cell = cell._replace(keys=())
    return cell


def _placeholder(words: str, width: float) -> Cell:
    def draw(page: Page, left: float, top: float) -> float:
        return page.write(left, top, words, width=width, colour=GREY)

    return Cell("", "", draw)
