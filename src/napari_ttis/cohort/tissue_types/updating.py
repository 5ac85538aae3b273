"""Find the tissue types of a worklist, or apply saved ones, and bring its files up to date."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_ttis.cohort.tissue_types.census import in_order, patch_types_from, take_census
from napari_ttis.cohort.tissue_types.centres import find_centres
from napari_ttis.cohort.tissue_types.plan import Plan, TypeOptions, is_current, plan_for
from napari_ttis.cohort.tissue_types.reading import CohortReader
from napari_ttis.cohort.tissue_types.removal import measure_removals
from napari_ttis.core.devices import choose_device
from napari_ttis.core.errors import Answer, InputError, QuestionError
from napari_ttis.core.model.tasks import HIGHER
from napari_ttis.core.progress import Progress, stage
from napari_ttis.core.records.tissue_types import TypeCensus
from napari_ttis.io.files import existing_path
from napari_ttis.io.overwriting import sole_writer
from napari_ttis.io.tissue_types import (
    TYPES_FILE,
    SavedTypes,
    load_names,
    load_types,
    save_names,
    save_types,
    saved_patch_types,
)
from napari_ttis.review.tissue_types import TissueTypes, types_folder
from napari_ttis.review.type_tables import writing_tables
from napari_ttis.review.worklist import OWN_TABLES, Worklist, open_worklist


def update_types(path: Path, options: TypeOptions, progress: Progress | None = None) -> TissueTypes:
    """Give a worklist's types, doing only the work that its files still lack."""
    choose_device(options.device)  # which refuses a wrong one before anything is replaced
    with stage(progress, "Reading the results"):
        path, worklist = _whole_cohort(existing_path(path, "the results"))
    folder, reader = types_folder(worklist), CohortReader(options.embeddings, options.model)
    _refuse_rivals(worklist, folder)
    with sole_writer(folder), ExitStack() as held:
        known = _known_types(path, worklist, folder, options.overwrite)
        may_replace = options.overwrite or bool(known and known.has_own_tables)
        held.enter_context(writing_tables(path, may_replace))

        plan = plan_for(known, options)
        plan.names.renamed(options.names)  # which refuses a wrong number
        if known and plan.centres is known.saved.centres and is_current(known):
            saved = known.saved
        else:
            saved = _count_and_save(path, worklist, reader, plan, known, options, progress)
        names = load_names(folder) if plan.centres is None else plan.names
        names = names.renamed(options.names)
        if names != load_names(folder):
            save_names(folder, saved.centres, names)
        found = TissueTypes(worklist, folder, saved, names)
        found.write_tables()  # since the removals may fail or be cancelled
        found = _with_removals(found, reader, options.device, progress)
    return replace(found, failed=reader.left_out)


def _whole_cohort(path: Path) -> tuple[Path, Worklist]:
    """Open the results' own worklist in place of another table, which may list only mistakes."""
    folder = types_folder(worklist := open_worklist(path))
    if path.is_file() and any((folder / name).is_file() for name in OWN_TABLES):
        return folder, open_worklist(folder)
    return path, worklist


def _refuse_rivals(worklist: Worklist, folder: Path) -> None:
    """Refuse results that have types in a folder above or below, since a result takes only one."""
    files = (item.result_path.resolve() for item in worklist.items if item.result_path)
    own = {item.digest.fingerprint for item in worklist.items if item.digest}
    for other in {near for file in files for near in file.parents[:2]} - {folder.resolve()}:
        if (saved := load_types(other)) and own.intersection(saved.census.fingerprints):
            raise InputError(
                f"Some of these results have types in {other / TYPES_FILE}. Use those, or move "
                "that file away."
            )


def _known_types(
    path: Path, worklist: Worklist, folder: Path, overwrite: bool
) -> TissueTypes | None:
    """Give the folder's types so far. A damaged file counts as none, if it may be overwritten."""
    try:
        saved = load_types(folder)
    except InputError:
        if overwrite:
            return None
        raise
    if saved is None:
        return None
    return TissueTypes(worklist, folder, replace(saved, worklist=path), load_names(folder))


def _refuse_other_embeddings(earlier: TypeCensus, census: TypeCensus) -> None:
    """Refuse to keep types once most slides have other embeddings, whose encoder is not known."""
    before = dict(zip(earlier.slide_ids, earlier.bag_fingerprints, strict=True))
    now = zip(census.slide_ids, census.bag_fingerprints, strict=True)
    changed = [before[slide_id] != own for slide_id, own in now if slide_id in before]
    if sum(changed) > len(changed) / 2:
        raise QuestionError(
            "The slides have other embeddings than the types were found in. If those are of "
            "another encoder, find new types with another --seed.",
            [Answer("If they are of the same encoder", {"allow_mismatch": True})],
        )


def _count_and_save(
    path: Path,
    worklist: Worklist,
    reader: CohortReader,
    plan: Plan,
    known: TissueTypes | None,
    options: TypeOptions,
    progress: Progress | None,
) -> SavedTypes:
    """Give every patch its type, and save that."""
    items, allowed = worklist.items, options.allow_mismatch
    given, count, seed = plan.centres, len(plan.names.given), plan.seed
    centres = given or find_centres(items, reader, count, seed, allowed, progress)
    with tempfile.TemporaryFile() as scratch:
        with stage(progress, "Giving each patch its type"):
            census = take_census(items, reader, centres, allowed, scratch) if centres else None
        if centres is None or census is None:
            slide_id, reason = next(iter(reader.left_out.items()))
            raise InputError(f"No slide of {path} can be used for types. {slide_id}: {reason}")
        if known and given is known.saved.centres and not (centres.encoder or allowed):
            _refuse_other_embeddings(known.saved.census, census)
        # New types are numbered by their evidence, and saved ones keep their numbers.
        strengths = census.evidence.mean(axis=0).max(axis=1)
        order = np.arange(len(strengths)) if given else np.argsort(-strengths, kind="stable")
        centres, census = in_order(centres, census, order)
        is_applied = bool(options.apply or (given and known and known.saved.is_applied))
        saved = SavedTypes(
            centres=centres, census=census, removals={}, worklist=path, is_applied=is_applied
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
    if saved.census.measure:  # so that a change is that of the number itself
        wanted = dict.fromkeys(wanted, HIGHER)
    new = measure_removals(found.items, reader, saved.centres, wanted, device, progress)
    saved = replace(saved, removals=saved.removals | new)
    save_types(found.folder, saved, saved_patch_types(found.folder, saved.census.bag_fingerprints))
    found = replace(found, saved=saved)
    found.write_tables()
    return found
