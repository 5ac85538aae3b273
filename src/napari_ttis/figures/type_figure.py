"""The figure of a cohort's tissue types: their patches, shares and evidence, in rows."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from PIL import Image

from napari_ttis.core.arrays import Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.tissue_types import TypeRow
from napari_ttis.figures.figure import Figure, letter_notes, printed_dpi
from napari_ttis.figures.framing import Box
from napari_ttis.figures.legends import draw_bar_in_line, draw_legend
from napari_ttis.figures.lettering import (
    MM_PER_INCH,
    SMALL,
    SMALL_BOLD,
    TITLE,
    printable,
    width_of,
    wrapped,
)
from napari_ttis.figures.options import FigureOptions
from napari_ttis.figures.page import BLACK, GREY, RULE, Block, Page, Picture
from napari_ttis.figures.rendering import matplotlib_context
from napari_ttis.figures.type_table import (
    MOST_CLASSES,
    PATCH_SHARE,
    WRONG,
    BarScale,
    EvidenceChart,
    TypeTable,
    row_title,
    share_texts,
)
from napari_ttis.overlay.legends import scale_bar
from napari_ttis.palettes import WHITE, Colour
from napari_ttis.review.tissue_types import TissueTypes

_PICTURES_HEADING = "Typical patches"
_FLAG: Colour = (160, 95, 0)
_GRID: Colour = (222, 222, 228)

# In mm.
_NARROWEST_PAGE = 160.0
_MARGIN, _GAP, _PAD, _TAB = 0.5, 2.0, 0.6, 1.2
_WIDEST_NAME, _WIDEST_NAME_WITHOUT_PICTURES = 29.0, 52.0
_SHARE_COLUMN, _REMOVAL_COLUMN, _SERIES_COLUMN = 7.5, 12.0, 7.5
_CLASS_CHART, _SIDED_CHART, _LONE_CHART = 15.4, 20.0, 40.0
_BAR, _LONE_BAR, _BETWEEN_ROWS, _BETWEEN_PICTURES = 1.9, 3.0, 0.9, 0.5
_SIDES = (12.0, 11.0, 10.0, 9.0, 8.0, 7.0, 6.0)
"""Those that a picture may have. It takes the first with which the figure fits its height."""
_SIDE_ON_A_LONG_PAGE = 9.0
_LEAST_PICTURES, _MOST_PICTURES = 3, 8


def type_figure(types: TissueTypes, options: FigureOptions, slides: Path | None = None) -> Figure:
    """Read the typical patches, and lay out the figure with every type, however long."""
    if options.width < _NARROWEST_PAGE:
        raise InputError(
            f"The figure's width is {options.width:g} mm, but that of tissue types needs "
            f"{_NARROWEST_PAGE:g} mm or more."
        )
    spare_charts = math.floor((options.width - FigureOptions.width) / _CLASS_CHART)
    table = TypeTable(types, most_classes=MOST_CLASSES + spare_charts)
    with matplotlib_context():
        sheet = _fitted(table, options)
    dpi = printed_dpi(Page(options.width, sheet.height), options)
    table = table.with_patches(sheet.pictures, round(sheet.side * dpi / MM_PER_INCH), slides)
    with matplotlib_context():
        page = replace(sheet, table=table, side=sheet.side if table.patches else 0).page()
    notes = letter_notes(page)
    if not table.patches:
        notes.append(
            "There are no pictures, for lack of the slides or of the patches' positions. If the "
            "slides have moved, give their folder."
        )
    if page.height > options.max_height:
        notes.append(
            f"The types need {page.height:.0f} mm, which is more than {options.max_height:g}. "
            "For a shorter figure, merge some or find fewer."
        )
    patches = [patch for own in table.patches.values() for patch in own]
    sentences = [*table.caption(), *types.notes]
    if any(patch.is_colour_managed for patch in patches):
        sentences.append("Patches are shown through their slide's ICC profile, where it has one.")
    caption = printable(" ".join(sentences))
    inputs = [file for item in types.items for file in (item.result_path, item.slide_path) if file]
    inputs += [patch.slide_file for patch in patches]
    return Figure(page, dpi, caption, notes, inputs)


def _fitted(table: TypeTable, options: FigureOptions) -> "_Sheet":
    sheets = [_Sheet(table, options.width, side) for side in _SIDES]
    sheets = [sheet for sheet in sheets if sheet.pictures >= _LEAST_PICTURES] or sheets[-1:]
    fitting = (sheet for sheet in sheets if sheet.height <= options.max_height)
    # Where it is too long in any case, tiny pictures would gain nothing.
    legible = next(sheet for sheet in sheets if sheet.side <= _SIDE_ON_A_LONG_PAGE)
    return next(fitting, legible)


@dataclass(frozen=True, eq=False)
class _Sheet:
    """Shares the width among the columns, and draws them."""

    table: TypeTable
    width: float
    side: float
    """Of a picture, or 0 for a figure without any."""

    @cached_property
    def pictures(self) -> int:
        """Count the pictures in a row: as many as leave the charts their usual width."""
        if not self.side:
            return 0
        usual = _CLASS_CHART
        if self.table.has_two_classes:
            usual = _SIDED_CHART if self.table.has_labels else _LONE_CHART
        others = 2 * _SHARE_COLUMN + _GAP + self._series_width + usual * len(self.table.charts)
        room = self._charts_right - self._pictures_left - others
        most = max(map(len, self.table.patches.values()), default=_MOST_PICTURES)
        return max(1, min(most, int(room / (self.side + _BETWEEN_PICTURES))))

    @cached_property
    def height(self) -> float:
        header = self._draw_header(Page(self.width))
        return header + sum(map(self._row_height, self.table.types.rows)) + self._foot_height

    def page(self) -> Page:
        page = Page(self.width, self.height)
        top = self._draw_header(page)
        for index, row in enumerate(self.table.types.rows):
            self._rule(page, top, _GRID if index else BLACK)
            box = Box(_MARGIN, top, self.width - 2 * _MARGIN, self._row_height(row))
            self._draw_row(page, box, index, row)
            top = box.bottom
        self._rule(page, top, BLACK)
        if microns := self.table.patch_microns:
            bar = scale_bar(self.side, microns / (PATCH_SHARE * self.side))
            draw_bar_in_line(page, self._pictures_right - _BETWEEN_PICTURES, top + _PAD, bar)
        return page

    @cached_property
    def _name_width(self) -> float:
        rows = self.table.types.rows
        widths = [width_of(printable(row_title(row)), TITLE) for row in rows]
        widths += [width_of(flag) for row in rows for flag in row.flags]
        widest = _WIDEST_NAME if self.side else _WIDEST_NAME_WITHOUT_PICTURES
        return min(widest, max(widths) + 0.1)

    @property
    def _pictures_left(self) -> float:
        return _MARGIN + _TAB + 2 * _PAD + self._name_width + _GAP / 2

    @property
    def _pictures_right(self) -> float:
        return self._pictures_left + self.pictures * (self.side + _BETWEEN_PICTURES)

    @property
    def _shares_left(self) -> float:
        heading = width_of(_PICTURES_HEADING, SMALL_BOLD) if self.side else 0
        return max(self._pictures_right, self._pictures_left + heading)

    @property
    def _series_width(self) -> float:
        return _SERIES_COLUMN if self.table.has_labels else 0

    @cached_property
    def _charts_right(self) -> float:
        removals = [row.removal for row in self.table.types.rows if row.removal]
        labels = [label for each in removals for label in self.table.removal_labels(each)]
        widths = [max(_REMOVAL_COLUMN, width_of(f"({label})") + _PAD) for label in labels]
        return self.width - _MARGIN - max(widths, default=0)

    @cached_property
    def _chart_spans(self) -> list[Box]:
        """Give each chart's left and width, which leave room for the names of the series."""
        charts = self.table.charts
        left = self._shares_left + 2 * _SHARE_COLUMN + _GAP
        pitch = (self._charts_right - left - self._series_width) / len(charts)
        spans = []
        for chart in charts:
            if chart is self.table.named_chart:
                left += self._series_width
            spans.append(Box(left + _PAD, 0, pitch - 2 * _PAD, 0))
            left += pitch
        return spans

    @cached_property
    def _scale(self) -> BarScale:
        width, charts = self._chart_spans[0].width, self.table.charts
        longest = max(max(chart.reach) for chart in charts)
        number = width_of(self.table.bar_label(longest)) + _PAD
        return self.table.bar_scale(width, min(number, width / 2))

    @property
    def _foot_height(self) -> float:
        return _MARGIN + (SMALL.line + _PAD if self.side else 0)

    def _row_height(self, row: TypeRow) -> float:
        bars = max(len(chart.series) for chart in self.table.charts)
        lines = max(2, bars) * SMALL.line
        return max(self.side, lines, self._name_height(row)) + _BETWEEN_ROWS

    def _name_height(self, row: TypeRow) -> float:
        return self._write_name(Page(self.width), 0, row)

    def _write_name(self, page: Page, top: float, row: TypeRow) -> float:
        left, width = _MARGIN + _TAB + 2 * _PAD, self._name_width
        top = page.write(left, top, row_title(row), TITLE, width=width)
        for flag in row.flags:
            top = page.write(left, top, flag, width=width, colour=_FLAG)
        return top

    def _rule(self, page: Page, y: float, colour: Colour) -> None:
        page.add(Block(Box(_MARGIN, y, self.width - 2 * _MARGIN, 0), edge=colour))

    def _draw_header(self, page: Page) -> float:
        """Write the headings, and give the height of the rule under them."""
        table, spans = self.table, self._chart_spans
        left = spans[0].left
        page.write(left, _MARGIN + 0.7, "Evidence", SMALL_BOLD)
        keys_left = left + width_of("Evidence", SMALL_BOLD) + _GAP
        room = self._charts_right - keys_left
        top = draw_legend(page, keys_left, _MARGIN, room, tuple(table.keys)) + _PAD
        page.add(Block(Box(left, top, spans[-1].right - left, 0), edge=RULE))
        headings = [wrapped(chart.heading, spans[0].width, SMALL_BOLD) for chart in table.charts]
        counts = [wrapped(chart.slides, spans[0].width) for chart in table.charts if chart.slides]
        below = top + _PAD + max(map(len, headings)) * SMALL.line
        bottom = below + max(map(len, counts), default=0) * SMALL.line + _PAD
        for chart, lines, span in zip(table.charts, headings, spans, strict=True):
            write = partial(
                page.write, span.left + span.width / 2, width=span.width, align="center"
            )
            write(below - len(lines) * SMALL.line, chart.heading, SMALL_BOLD)
            if chart.slides:
                write(below, chart.slides, colour=GREY)
            if chart.class_index is not None:
                page.add(Block(span._replace(top=bottom, height=_TAB), chart.colours[0]))
        last = below - SMALL.line
        page.write(_MARGIN, last, "Tissue type", SMALL_BOLD)
        if self.side:
            page.write(self._pictures_left, last, _PICTURES_HEADING, SMALL_BOLD)
        for heading, right in zip(("Share", "Kept"), self._share_rights, strict=True):
            page.write(right, last, heading, SMALL_BOLD, align="right")
        if table.has_removals:
            top = last if counts else last - SMALL.line
            self._write_removal(page, top, "Removed", "random")
        return bottom + (0 if table.has_two_classes else _TAB)

    @property
    def _share_rights(self) -> list[float]:
        return [self._shares_left + place * _SHARE_COLUMN for place in (1, 2)]

    def _write_removal(self, page: Page, top: float, own: str, random: str) -> None:
        right = self.width - _MARGIN
        below = page.write(right, top, own, SMALL_BOLD, align="right")
        page.write(right, below, f"({random})", align="right", colour=GREY)

    def _draw_row(self, page: Page, box: Box, index: int, row: TypeRow) -> None:
        middle, inner = box.top + box.height / 2, box.height - _BETWEEN_ROWS
        page.add(
            Block(Box(box.left, middle - inner / 2, _TAB, inner), self.table.colours[row.number])
        )
        self._write_name(page, middle - self._name_height(row) / 2, row)
        for place, patch in enumerate(self.table.patches.get(row.number, ())):
            left = self._pictures_left + place * (self.side + _BETWEEN_PICTURES)
            _draw_patch(page, Box(left, middle - self.side / 2, self.side, self.side), patch.pixels)
        for text, right in zip(share_texts(row), self._share_rights, strict=True):
            page.write(right, middle - SMALL.line / 2, text, align="right")
        charts = zip(self.table.charts, self._chart_spans, self._scale.zeros, strict=True)
        for chart, span, zero in charts:
            if tint := chart.tint_for(row):
                cell = span._replace(top=middle - inner / 2, height=inner)
                page.add(Block(cell.grown(_PAD / 2), tint))
            top = middle - len(chart.series) * SMALL.line / 2
            for name, values in chart.series.items():
                if chart is self.table.named_chart:
                    page.write(span.left - _PAD, top, name, align="right", colour=GREY)
                self._draw_bar(page, span.left + zero, top, chart, name, values[index])
                top += SMALL.line
            page.add(Block(Box(span.left + zero, box.top, 0, box.height), edge=GREY))
        if removal := row.removal:
            self._write_removal(page, middle - SMALL.line, *self.table.removal_labels(removal))

    def _draw_bar(
        self, page: Page, zero: float, top: float, chart: EvidenceChart, name: str, value: float
    ) -> None:
        label = self.table.bar_label(value)
        # Small values step back, so that the eye finds the large ones.
        ink = BLACK if abs(value) * self._scale.unit >= _PAD else GREY
        if chart.is_leftward(value):
            page.write(zero + _PAD, top, label, colour=ink)
        else:
            page.write(zero - _PAD, top, label, align="right", colour=ink)
        if np.isnan(value):
            return
        length, colour = abs(value) * self._scale.unit, chart.colour_of(value)
        height = _BAR if len(chart.series) > 1 else _LONE_BAR
        left = zero - length if chart.is_leftward(value) else zero
        bar = Box(left, top + (SMALL.line - height) / 2, length, height)
        if name == WRONG:
            page.add(Block(bar, colour, opacity=0.2), Block(bar, edge=colour, line=0.22))
        else:
            page.add(Block(bar, colour))


def _draw_patch(page: Page, box: Box, pixels: Pixels) -> None:
    own = box.grown(-box.width * (1 - PATCH_SHARE) / 2)
    page.add(Picture(box, partial(_resized, pixels)), Block(box, edge=RULE, line=0.08))
    page.add(Block(own, edge=WHITE, opacity=0.7, line=0.3), Block(own, edge=BLACK, line=0.14))


def _resized(pixels: Pixels, columns: int, rows: int, _dpi: float) -> Pixels:
    return np.asarray(Image.fromarray(pixels).resize((columns, rows), Image.Resampling.LANCZOS))
