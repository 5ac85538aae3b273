"""Tissue types: the kinds of patch that a cohort's slides share, and what people call them."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Array, Floats, Ints
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.measure import Measure

USUAL_TYPES, MOST_TYPES = 12, 50
LONGEST_NAME = 60

Members = tuple[int, ...]
"""The numbers of the types that are merged into one, ascending. Types count from 1."""


@dataclass(frozen=True)
class TypeNames:
    """Holds the names of types. Those of one name are merged, under the lowest of their numbers."""

    given: tuple[str, ...]
    """By type, from the first. One that has no name has ""."""

    def title(self, number: int) -> str:
        """Give a type's name, or else its number in words."""
        return self.given[number - 1] or f"type {number}"

    @cached_property
    def members(self) -> dict[int, Members]:
        """Give the types that each merged type is made of, by its number."""
        groups: dict[str, list[int]] = {}
        for number in range(1, len(self.given) + 1):
            groups.setdefault(self.title(number).casefold(), []).append(number)
        return {group[0]: tuple(group) for group in groups.values()}

    def renamed(self, names: Mapping[int, str]) -> "TypeNames":
        """Name types by their numbers, and those merged with them. Without a name, they part."""
        given = list(self.given)
        for number, typed in names.items():
            if not 1 <= number <= len(given):
                raise InputError(f"There is no type {number}. Give one from 1 to {len(given)}.")
            if len(name := " ".join(typed.split())) > LONGEST_NAME:
                raise InputError(
                    f"A type's name has at most {LONGEST_NAME} characters. Shorten it."
                )
            for member in next(group for group in self.members.values() if number in group):
                given[member - 1] = name
        return TypeNames(tuple(given))


@dataclass(frozen=True, eq=False)
class PatchTypes:
    """Says which type each patch of one slide is of."""

    unmerged: Array
    """(N,) the number of the type whose centre is nearest."""
    names: TypeNames

    @cached_property
    def numbers(self) -> Ints:
        """Give the (N,) numbers of the merged types."""
        merged = np.zeros(len(self.names.given) + 1, np.int64)
        for number, members in self.names.members.items():
            merged[list(members)] = number
        return merged[self.unmerged]

    def title_at(self, row: int) -> str:
        return self.names.title(int(self.numbers[row]))

    def rows_of(self, number: int) -> Ints:
        return np.flatnonzero(self.numbers == number)


@dataclass(frozen=True, kw_only=True, eq=False)
class TypeCentres:
    """Holds all that it takes to find the same types in other slides."""

    centres: Floats
    """(K, D) the types' centres, by k-means."""
    encoder: str | None
    patch_microns: float | None
    seed: int
    agreement: float
    """The adjusted Rand index between these types and those of other seeds, on average."""
    stability: Floats
    """(K,) each type's Jaccard index with its best match from another seed, on average."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.centres.tobytes()).hexdigest()[:16]


class Removal(NamedTuple):
    """Says what removing a type does to the blend, and what removing as many kept patches does."""

    class_index: int
    slides: int
    """How many were tested, with or without the type."""
    change: float
    """The mean change of the class's log-odds, or of the risk or the value itself."""
    random_change: float
    turned: int
    """How many of the slides then get another class."""
    random_turned: float


@dataclass(frozen=True, kw_only=True, eq=False)
class TypeCensus:
    """Holds how much of each type S slides have, and how much it counts on each."""

    class_names: tuple[str, ...]
    slide_ids: tuple[str, ...]
    fingerprints: tuple[str, ...]
    """The results' fingerprints, which tell when the census is out of date."""
    bag_fingerprints: tuple[str, ...]
    shares: Floats
    """(S, K) the share of each slide's patches that are of the type."""
    kept: Floats
    """(S, K) the share of each slide's patches that are of the type and in a view, on average."""
    evidence: Floats
    """(S, K, C) in the blend. Over the types, it adds up to the slide's."""
    typical_rows: Ints
    """(S, K) the patch nearest to the centre, or -1 if the slide has none of the type."""
    typical_distances: Floats
    """(S, K) its squared distance, or infinity."""
    measure: Measure | None = None
    """That of a risk or a value, whose two sides are then the `class_names`."""

    @property
    def decimals(self) -> int:
        """Count the decimals to write. A number's unit may be of any size, unlike log-odds."""
        largest = float(np.abs(self.evidence.mean(axis=0)).max())
        if self.measure is None or not largest:
            return 2
        return max(0, 2 - math.floor(math.log10(largest)))


class TypeRow(NamedTuple):
    """Describes one merged type. Its shares and evidence are means over the slides."""

    number: int
    members: Members
    title: str
    share: float
    slides: int
    kept: float
    """The part of its patches that a view keeps, on average. NaN if it has none."""
    evidence: Floats
    """(C,) for each class."""
    class_index: int
    """The class that it speaks for."""
    when_right: Floats
    """(C,) for each class, on the slides that were rightly called so. NaN if there are none."""
    when_wrong: Floats
    """(C,) the same on those that were wrongly called so."""
    removal: Removal | None
    stability: float
    flags: tuple[str, ...]
    """Reasons for doubt, in a few words that name nobody."""
