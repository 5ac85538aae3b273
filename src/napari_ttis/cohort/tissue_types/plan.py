"""Decide from the options and the saved types whether to keep, apply or find types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from napari_ttis.core.errors import InputError
from napari_ttis.core.records.settings import Settings
from napari_ttis.core.records.tissue_types import (
    MOST_TYPES,
    USUAL_TYPES,
    TypeCentres,
    TypeNames,
)
from napari_ttis.io.files import existing_path
from napari_ttis.io.overwriting import OverwriteError
from napari_ttis.io.tissue_types import load_names, load_types
from napari_ttis.review.tissue_types import TissueTypes, types_folder
from napari_ttis.review.worklist import open_worklist


@dataclass(frozen=True, kw_only=True)
class TypeOptions:
    """Hold what the user has asked for."""

    count: int | None = None
    """This and `seed` are None unless the user gave them."""
    seed: int | None = None
    apply: Path | None = None
    """The types of this folder or study are to be used."""
    names: Mapping[int, str] = field(default_factory=dict)
    """These are new names, by the types' numbers."""
    embeddings: Sequence[Path] = ()
    model: Any = None
    device: str = "auto"
    allow_mismatch: bool = False
    overwrite: bool = False

    def __post_init__(self) -> None:
        count = USUAL_TYPES if self.count is None else self.count
        if not isinstance(count, Integral) or not 2 <= count <= MOST_TYPES:
            raise InputError(f"The count is {count!r}. Give a whole number from 2 to {MOST_TYPES}.")
        Settings(seed=self.seed or 0)  # which refuses a bad seed


class Plan(NamedTuple):
    """Say which types the slides are to get."""

    centres: TypeCentres | None
    """This is None if they are to be found, as many as there are `names`."""
    names: TypeNames
    seed: int


def plan_for(known: TissueTypes | None, options: TypeOptions) -> Plan:
    """Decide whether the folder's types stay, others are applied, or new ones are found."""
    is_named = known is not None and any(known.names.given)
    if options.apply is not None:
        if options.count is not None or options.seed is not None:
            raise InputError("Saved types have their own count and seed. Leave those out.")
        source = _folder_with_types(options.apply)
        other, names = load_types(source), load_names(source)
        assert other is not None
        so_far = known and (known.saved.centres.digest, known.names)
        if is_named and so_far != (other.centres.digest, names) and not options.overwrite:
            raise OverwriteError("These results' types have names, which would be lost.")
        return Plan(other.centres, names, other.centres.seed)
    if known is None:
        return Plan(None, TypeNames(("",) * (options.count or USUAL_TYPES)), options.seed or 0)

    own = known.saved.centres
    count = options.count or len(own.centres)
    seed = own.seed if options.seed is None else options.seed
    if (count, seed) == (len(own.centres), own.seed):
        # Names are somebody's work, so named types stay as they are while the cohort changes.
        must_stay = is_named or options.names or known.saved.is_applied
        if must_stay or (is_current(known) and not options.overwrite):
            return Plan(own, known.names, seed)
    elif options.names:
        raise InputError("New types get new numbers. Find them first, and then name them.")
    elif is_named and not options.overwrite:
        raise OverwriteError(f"The types in {known.folder} have names, which new types would lose.")
    return Plan(None, TypeNames(("",) * count), seed)


def _folder_with_types(given: Path) -> Path:
    path = existing_path(given, "saved types")
    folder = path.parent if path.is_file() else path
    if load_types(folder) is not None:
        return folder
    folder = types_folder(open_worklist(path))
    if load_types(folder) is None:
        raise InputError(f"{path} has no tissue types. Find them first: napari-ttis types FOLDER.")
    return folder


def is_current(known: TissueTypes) -> bool:
    """Tell whether the types were counted on just the results that the worklist has now."""
    listed = {item.slide_id for item in known.worklist.items}
    return not known.is_out_of_date and listed == set(known.saved.census.slide_ids)
