"""A worklist as a whole: its columns, confusion matrix and map."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_ttis import palettes
from napari_ttis.analysis.embedding_space import projection
from napari_ttis.core.arrays import Floats, Ints, Pixels
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.digest import Digest
from napari_ttis.core.words import decimal, percent
from napari_ttis.io.gaps import is_gap_among_numbers
from napari_ttis.io.numbers import read_numbers
from napari_ttis.io.tables import plain_heading
from napari_ttis.overlay.legends import Swatch
from napari_ttis.overlay.scatter import PLAIN, dots, fitted
from napari_ttis.review.worklist import Worklist

LABEL, PREDICTION, OUTCOME, CONFIDENCE = "Label", "Prediction", "Outcome", "Confidence"
RESTS_ON, HIGHER_THAN, WRONG, BLANK = "Rests on", "Higher than", "wrong", "–"
_MOST_CODES = 50
"""Up to so many different whole numbers are taken for codes, such as those of hospitals."""
_MOST_SWATCHES = 8


class SlideColumn(NamedTuple):
    texts: list[str]
    keys: list[Any]
    """By which it sorts."""
    kinds: list[str]
    """By which it filters and colours: the texts, or for numbers their range."""
    is_ordered: bool = False

    @property
    def choices(self) -> list[str]:
        """The kinds, in order."""
        return list(
            dict.fromkeys(kind for _, kind in sorted(zip(self.keys, self.kinds, strict=True)))
        )


class Confusion(NamedTuple):
    classes: list[str]
    counts: Ints
    """By label, in rows, and by prediction."""


class Overview:
    """Slides are numbered as in the worklist. A column that no slide fills is left out."""

    def __init__(self, worklist: Worklist) -> None:
        self.worklist, self.items = worklist, worklist.items

        def own(value_of: Callable[[Digest], Any]) -> list[Any]:
            return [value_of(item.digest) if item.digest else None for item in self.items]

        calls, labels = own(lambda d: d.prediction), [item.label_class for item in self.items]
        outcomes = [
            None if None in pair else "right" if pair[0] == pair[1] else WRONG
            for pair in zip(calls, labels, strict=True)
        ]
        columns = {
            LABEL: _named([item.label_class or item.label for item in self.items]),
            PREDICTION: _named(calls),
            OUTCOME: _named(outcomes),
            _value_title(own(lambda d: d.value_name)): _by_quartiles(own(lambda d: d.value)),
            HIGHER_THAN: _ranged(own(lambda d: d.share_below), [0.25, 0.5, 0.75], percent),
            CONFIDENCE: _ranged(own(lambda d: d.probability), [0.7, 0.9], percent),
            RESTS_ON: _ranged(own(lambda d: d.evidence_patches), [2, 10, 100], "{:,}".format),
            "Unfamiliar": _named(own(lambda d: "unfamiliar" if d.is_unfamiliar else None)),
        }
        # A classifier's worklist may have columns of its own under these two titles.
        if not any(item.has_value for item in self.items):
            del columns[_value_title([])], columns[HIGHER_THAN]
        self._own_titles = list(columns)
        taken, others = set(map(plain_heading, columns)), [dict(i.others) for i in self.items]
        self.given_titles = [title for title in others[0] if plain_heading(title) not in taken]
        columns |= {t: _as_typed([each.get(t, "") for each in others]) for t in self.given_titles}
        self.columns = {t: column for t, column in columns.items() if set(column.texts) != {BLANK}}

    def given_title(self, typed: str) -> str:
        """Find one of the user's columns, whatever its case and punctuation."""
        alike = [t for t in self.given_titles if plain_heading(t) == plain_heading(typed)]
        if typed in self.given_titles:
            return typed
        if len(alike) == 1:
            return alike[0]
        advice = "It has none of your own"
        if self.given_titles:
            advice = f"Choose among {', '.join(self.given_titles)}"
        raise InputError(f"{self.worklist.path} has no column '{typed}' to add. {advice}.")

    def narrowed(self, given: Sequence[str], label_of: Callable[[str], str]) -> "Overview":
        """Give a copy with our own columns and only these of the user's, and the labels renamed."""
        narrow, titles = copy(self), (*self._own_titles, *given)
        narrow.columns = {title: self.columns[title] for title in titles if title in self.columns}
        if LABEL in self.columns:
            labels = (item.label_class or item.label for item in self.items)
            narrow.columns[LABEL] = _named([label and label_of(label) for label in labels])
        return narrow

    def matching(self, filters: Mapping[str, str]) -> list[int]:
        """The slides that are of the given kind in each of these columns."""
        wanted = [(self.columns[title].kinds, kind) for title, kind in filters.items()]
        return [n for n in range(len(self.items)) if all(of[n] == kind for of, kind in wanted)]

    def confusion(self, slides: Sequence[int]) -> Confusion | None:
        """None without labels that are among the model's classes."""
        if OUTCOME not in self.columns:
            return None
        classes = self._class_names()
        labels, calls, outcomes = (self.columns[t].kinds for t in (LABEL, PREDICTION, OUTCOME))
        pairs = Counter((labels[n], calls[n]) for n in slides if outcomes[n] != BLANK)
        return Confusion(classes, np.array([[pairs[a, b] for b in classes] for a in classes]))

    @cached_property
    def points(self) -> Floats:
        """(slides, 2) the mean embeddings' principal components; NaN for a slide that has none.

        Embeddings of another width than most have cannot be compared, and are left out too.
        """
        means = {
            number: item.digest.mean_embedding
            for number, item in enumerate(self.items)
            if item.digest and item.digest.mean_embedding is not None
        }
        points = np.full((len(self.items), 2), np.nan)
        for width, _ in Counter(map(len, means.values())).most_common(1):
            alike = [number for number, mean in means.items() if len(mean) == width]
            points[alike] = projection(np.stack([means[number] for number in alike]))
        return points

    def places(self, size: tuple[int, int]) -> Floats:
        """The points, in the pixels of a map of this width and height."""
        places, is_known = self.points.copy(), ~np.isnan(self.points[:, 0])
        if is_known.any():
            places[is_known] = fitted(places[is_known], size)
        return places

    def _class_names(self) -> list[str]:
        names = (item.digest.class_names for item in self.items if item.digest)
        return list(dict.fromkeys(name for each in dict.fromkeys(names) for name in each))

    def map(
        self, title: str, size: tuple[int, int], slides: Sequence[int]
    ) -> tuple[Pixels, list[Swatch]]:
        """These slides in the colours of a column, over the others in grey, and the legend."""
        column, places = self.columns[title], self.places(size)
        kinds = [kind for kind in column.choices if kind != BLANK]
        ramp, own = palettes.heat(np.linspace(0, 0.8, len(kinds))), palettes.distinct_colours
        palette = palettes.as_colours(ramp if column.is_ordered else own(len(kinds)))
        is_few = not column.is_ordered and len(kinds) <= len(palettes.FEW_KINDS)
        colour_of = dict(zip(kinds, palettes.FEW_KINDS if is_few else palette, strict=False))
        if title in (LABEL, PREDICTION) and set(kinds) <= set(classes := self._class_names()):
            colour_of = dict(zip(classes, palettes.class_colours(classes), strict=True))
        is_shown = np.isin(np.arange(len(places)), slides)
        colours = np.array([colour_of.get(kind, PLAIN) for kind in column.kinds], np.uint8)
        colours[~is_shown] = 225
        # Shuffled, or the end of the list would cover its start.
        order = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(places[:, 0])))
        order = order[np.argsort(is_shown[order], kind="stable")]
        side = 3 if len(order) > 2000 else 4 if len(order) > 200 else 7
        commonest = dict(Counter(column.kinds[n] for n in slides).most_common(_MOST_SWATCHES))
        legend = [Swatch(kind, colour_of[kind]) for kind in kinds if kind in commonest]
        if more := len({column.kinds[n] for n in slides} - {*commonest, BLANK}):
            legend.append(Swatch(f"and {more:,} more"))
        return dots(places[order], colours[order], np.full((len(order), 1), side), size), legend


def _named(values: Sequence[str | None]) -> SlideColumn:
    texts = [value or BLANK for value in values]
    keys = [
        (text == BLANK, text.zfill(9) if text.isdecimal() else text.casefold()) for text in texts
    ]
    return SlideColumn(texts, keys, texts)


def _ranged(
    values: Sequence[Any], edges: Sequence[Any], text_of: Callable[[Any], str]
) -> SlideColumn:
    ends = list(map(text_of, edges))
    between = (f"{low} to under {high}" for low, high in pairwise(ends))
    ranges = [f"under {ends[0]}", *between, f"{ends[-1]} or more"]
    return SlideColumn(
        [BLANK if value is None else text_of(value) for value in values],
        [(value is None, value or 0) for value in values],
        [BLANK if value is None else ranges[bisect_right(edges, value)] for value in values],
        is_ordered=True,
    )


def _value_title(names: Sequence[str | None]) -> str:
    return f"Predicted {next(filter(None, names), 'value')}"


def _by_quartiles(
    values: Sequence[float | None], text_of: Callable[[float], str] = decimal
) -> SlideColumn:
    known = [value for value in values if value is not None] or [0]
    edges = np.unique(np.quantile(known, [0.25, 0.5, 0.75], method="higher")).tolist()
    return _ranged(values, edges, text_of)


def _as_typed(texts: Sequence[str]) -> SlideColumn:
    """A column of the user's table. One of measurements is divided at its quartiles."""
    filled = {row: text for row, text in enumerate(texts) if not is_gap_among_numbers(text)}
    try:
        numbers = read_numbers(Path(), "", filled)
    except InputError:
        return _named(texts)
    distinct = set(numbers.values())
    if len(distinct) <= _MOST_CODES and all(value.is_integer() for value in distinct):
        return _named(texts)
    values = [numbers.get(row) for row in range(len(texts))]
    return _by_quartiles(values, "{:g}".format)._replace(texts=_named(texts).texts)
