"""Find the tissue types of a worklist, or apply saved ones, and bring its files up to date."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from napari_ttis.cohort.tissue_types.census import in_order, patch_types_from, take_census
from napari_ttis.cohort.tissue_types.centres import find_centres
from napari_ttis.cohort.tissue_types.reading import CohortReader
from napari_ttis.cohort.tissue_types.removal import measure_removals
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress, stage
from napari_ttis.core.records.settings import Settings
from napari_ttis.core.records.tissue_types import MOST_TYPES, USUAL_TYPES, TypeCentres, TypeNames
from napari_ttis.io.files import existing_path
from napari_ttis.io.overwriting import OverwriteError, sole_writer
from napari_ttis.io.tissue_types import (
    SavedTypes,
    load_names,
    load_types,
    save_names,
    save_types,
    saved_patch_types,
)
from napari_ttis.review.tissue_types import TissueTypes, types_folder, writing_tables
from napari_ttis.review.worklist import Worklist, open_worklist


@dataclass(frozen=True, kw_only=True)
class TypeOptions:
    count: int | None = None
    """This and `seed` are None unless the user gave them."""
    seed: int | None = None
    apply: Path | None = None
    """The folder or study whose types are to be used."""
    names: Mapping[int, str] = field(default_factory=dict)
    """New names, by the types' numbers."""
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


def update_types(path: Path, options: TypeOptions, progress: Progress | None = None) -> TissueTypes:
    """Give a worklist's types, doing only the work that its files still lack."""
    path = existing_path(path, "the results")
    with stage(progress, "Reading the results"):
        worklist = open_worklist(path)
    folder, reader = types_folder(worklist), CohortReader(options.embeddings, options.model)
    with sole_writer(folder), ExitStack() as held:
        earlier = _earlier_types(folder, options.overwrite)
        known = earlier and TissueTypes(
            worklist, folder, replace(earlier, worklist=path), load_names(folder)
        )
        may_replace = options.overwrite or bool(known and known.has_own_tables)
        held.enter_context(writing_tables(path, may_replace))
        centres, names = _types_to_keep(folder, earlier, options)
        if earlier and not options.overwrite and _is_current(earlier, worklist, centres, options):
            saved = earlier
        else:
            saved = _counted(path, worklist, reader, centres, options, progress)
        names = names or load_names(folder)
        for number, name in options.names.items():
            names = names.renamed(number, name)
        if names != load_names(folder):
            save_names(folder, saved.centres, names)
        found = TissueTypes(worklist, folder, replace(saved, worklist=path), names)
        found = _with_removals(found, reader, options.device, progress)
        found.write_tables()
    return replace(found, failed=reader.left_out)


def _earlier_types(folder: Path, overwrite: bool) -> SavedTypes | None:
    try:
        return load_types(folder)
    except InputError:
        if overwrite:
            return None
        raise


def _types_to_keep(
    folder: Path, earlier: SavedTypes | None, options: TypeOptions
) -> tuple[TypeCentres | None, TypeNames | None]:
    """Give the centres that are not to be found anew, and the names that come with them."""
    is_named = earlier is not None and any(load_names(folder).given)
    if options.apply is not None:
        if options.count is not None or options.seed is not None:
            raise InputError("Saved types have their own count and seed. Leave those out.")
        source = _folder_with_types(options.apply)
        other, names = load_types(source), load_names(source)
        assert other is not None
        if earlier and is_named and not options.overwrite:
            is_same = other.centres.digest == earlier.centres.digest
            if not is_same or names != load_names(folder):
                raise OverwriteError(f"The types in {folder} have names, which would be lost.")
        return other.centres, names
    if earlier is None or not is_named:
        return None, None
    # Names are somebody's work, so named types stay as they are while the cohort changes.
    own = earlier.centres
    if options.count in (None, len(own.centres)) and options.seed in (None, own.seed):
        return own, None
    if not options.overwrite:
        raise OverwriteError(f"The types in {folder} have names, which new types would lose.")
    return None, None


def _folder_with_types(given: Path) -> Path:
    path = existing_path(given, "saved types")
    folder = path.parent if path.is_file() else path
    if (
        load_types(folder) is None
        and load_types(folder := types_folder(open_worklist(path))) is None
    ):
        raise InputError(f"{path} has no tissue types. Find them first: napari-ttis types FOLDER.")
    return folder


def _is_current(
    earlier: SavedTypes, worklist: Worklist, centres: TypeCentres | None, options: TypeOptions
) -> bool:
    own, census = earlier.centres, earlier.census
    if centres is None:
        wanted = options.count or USUAL_TYPES, options.seed or 0
        are_same = not earlier.is_applied and wanted == (len(own.centres), own.seed)
    else:
        are_same = centres.digest == own.digest
    listed = {item.slide_id: item.digest and item.digest.fingerprint for item in worklist.items}
    return are_same and listed == dict(zip(census.slide_ids, census.fingerprints, strict=True))


def _counted(
    path: Path,
    worklist: Worklist,
    reader: CohortReader,
    given: TypeCentres | None,
    options: TypeOptions,
    progress: Progress | None,
) -> SavedTypes:
    """Give every patch its type, and save that."""
    items, allowed = worklist.items, options.allow_mismatch
    count, seed = options.count or USUAL_TYPES, options.seed or 0
    centres = given or find_centres(items, reader, count, seed, allowed, progress)
    with tempfile.TemporaryFile() as scratch:
        with stage(progress, "Giving each patch its type"):
            census = take_census(items, reader, centres, allowed, scratch) if centres else None
        if centres is None or census is None:
            slide_id, reason = next(iter(reader.left_out.items()))
            raise InputError(f"No slide of {path} can be used for types. {slide_id}: {reason}")
        # New types are numbered by their evidence, and saved ones keep their numbers.
        strengths = census.evidence.mean(axis=0).max(axis=1)
        order = np.arange(len(strengths)) if given else np.argsort(-strengths, kind="stable")
        centres, census = in_order(centres, census, order)
        saved = SavedTypes(
            centres=centres, census=census, removals={}, worklist=path, is_applied=bool(given)
        )
        patch_types = patch_types_from(scratch, len(census.slide_ids), order)
        save_types(types_folder(worklist), saved, patch_types)
    return saved


def _with_removals(
    found: TissueTypes, reader: CohortReader, device: str, progress: Progress | None
) -> TissueTypes:
    saved, wanted = found.saved, {row.members: row.class_index for row in found.unmeasured}
    if not wanted:
        return found
    new = measure_removals(found.items, reader, saved.centres, wanted, device, progress)
    saved = replace(saved, removals=saved.removals | new)
    save_types(found.folder, saved, saved_patch_types(found.folder, saved.census.bag_fingerprints))
    return replace(found, saved=saved)
