"""What a result still lacks after its run, and the passes of the model that add it."""

from dataclasses import replace
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from napari_ttis.core.arrays import Ints
from napari_ttis.core.explaining.removal import (
    evidence_deletion_curve,
    with_decisive_set,
    with_hotspot_tests,
)
from napari_ttis.core.explaining.what_if import blend_within
from napari_ttis.core.progress import Progress, held_at, part
from napari_ttis.core.records.hotspots import untested_hotspots
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.core.records.result import Result, View, with_predictions

if TYPE_CHECKING:  # they load torch, which a saved result does without
    from napari_ttis.core.engine import Engine
    from napari_ttis.core.model.inference import Inference


class Part(Enum):
    """What a run leaves for later, so that its prediction shows at once."""

    EVIDENCE = auto()
    DECISIVE_SET = auto()
    HOTSPOT_TESTS = auto()
    ALL_PATCHES_EVIDENCE = auto()
    SEEDS = auto()
    DELETION_CURVE = auto()


class Wanted(NamedTuple):
    """Which parts a caller wants."""

    evidence: bool = True
    removals: bool = True
    """Whether to seek the decisive set and to test the hotspots."""
    seeds: int = 1
    """How many seeds to try, the result's own among them."""
    deletion_curve: bool = False


EXPLAINED, ONLY_EVIDENCE = Wanted(), Wanted(removals=False)


def missing(result: Result, wanted: Wanted) -> Part | None:
    """Name the next part that is wanted, that the result lacks, and that its model can give."""
    if result.blend is None or result.baseline is None:
        return None
    if wanted.evidence and result.blend.needs_attribution:
        return Part.EVIDENCE
    if wanted.evidence and wanted.removals and result.evidence_method is not None:
        if result.decisive is None and result.has_classes:
            return Part.DECISIVE_SET
        if untested_hotspots(result):
            return Part.HOTSPOT_TESTS
    if wanted.evidence and result.baseline.needs_attribution:
        return Part.ALL_PATCHES_EVIDENCE
    # After a what-if, a seed whose views are all emptied has no blend, however often it is tried.
    is_settled = result.seeds is not None and result.held is not None
    if wanted.seeds > len(result.seeds or [result.settings.seed]) and not is_settled:
        return Part.SEEDS
    if wanted.deletion_curve and result.explained is not None and result.deletion is None:
        return Part.DELETION_CURVE
    return None


def advance(
    engine: "Engine", result: Result, wanted: Wanted, progress: Progress | None = None
) -> Result:
    """Add the next missing part, if there is one."""
    lacking = missing(result, wanted)
    return result if lacking is None else _with_part(engine, result, lacking, wanted, progress)


def complete(
    engine: "Engine", result: Result, wanted: Wanted = EXPLAINED, progress: Progress | None = None
) -> Result:
    """Add all the missing parts."""
    while (lacking := missing(result, wanted)) is not None:
        result = _with_part(engine, result, lacking, wanted, progress)
    return result


def _with_part(
    engine: "Engine", result: Result, lacking: Part, wanted: Wanted, progress: Progress | None
) -> Result:
    match lacking:
        case Part.EVIDENCE:
            return _with_views_attributed(engine, result, progress)
        case Part.DECISIVE_SET:
            return with_decisive_set(engine, result, progress)
        case Part.HOTSPOT_TESTS:
            return with_hotspot_tests(engine, result, progress)
        case Part.ALL_PATCHES_EVIDENCE:
            assert result.baseline is not None
            baseline = engine.attributed_baseline(result.baseline, result.rows, progress)
            return replace(result, baseline=baseline)
        case Part.DELETION_CURVE:
            curve = evidence_deletion_curve(engine, result, progress=progress)
            return replace(result, deletion=curve)
        case Part.SEEDS:
            return _with_seeds(engine, result, wanted.seeds, progress)


def attributed_views(
    engine: "Engine", inference: "Inference", views: dict[str, View], blend: Prediction, rows: Ints
) -> tuple[dict[str, View], Prediction]:
    """Give the views and their blend with their evidence, for a model without exact shares."""
    predictions = []
    for done, view in enumerate(views.values()):
        with part(done / len(views), (done + 1) / len(views)):
            predictions.append(engine.attributed_view(inference, view, rows))
    return with_predictions(views, predictions, blend.output)


def _with_views_attributed(engine: "Engine", result: Result, progress: Progress | None) -> Result:
    def attribute(inference: "Inference") -> Result:
        assert result.blend is not None
        views, blend = attributed_views(engine, inference, result.views, result.blend, result.rows)
        notes = result.notes if blend.attribution else (*result.notes, NoteKind.NO_GRADIENTS())
        return replace(result, views=views, blend=blend, notes=notes, decisive=None, deletion=None)

    return engine.passes("Weighing the evidence", progress, attribute)


def _with_seeds(engine: "Engine", result: Result, count: int, progress: Progress | None) -> Result:
    """Add the blends of `count` seeds, from the result's own on."""
    assert result.blend is not None
    own, *others = seeds = [(result.settings.seed + step) % 2**32 for step in range(count)]
    blends, reruns = {own: result.blend.output}, engine.runs_by_seed
    for unused in reruns.keys() - seeds:
        del reruns[unused]
    for step, seed in enumerate(others):
        steady = held_at(progress, "Trying other seeds", step / len(others))
        settings = replace(result.settings, seed=seed)
        reruns[seed] = engine.run(settings, reuse=reruns.get(seed), progress=steady)
        if (blend := blend_within(engine, reruns[seed], result, steady)) is not None:
            blends[seed] = blend
    return replace(result, seeds=blends)
