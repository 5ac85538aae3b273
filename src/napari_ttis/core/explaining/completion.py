"""What a result still lacks after its run, and the passes of the model that add it."""

from dataclasses import replace
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from napari_ttis.core.explaining.removal import with_decisive_set
from napari_ttis.core.explaining.what_if import blend_within
from napari_ttis.core.progress import Progress, held_at
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.result import Result

if TYPE_CHECKING:  # they load torch, which a saved result does without
    from napari_ttis.core.engine import Engine
    from napari_ttis.core.model.inference import Inference


class Part(Enum):
    """What a run leaves for later, so that its prediction shows at once."""

    EVIDENCE = auto()
    DECISIVE_SET = auto()
    SEEDS = auto()


class Wanted(NamedTuple):
    """Which parts a caller wants."""

    evidence: bool = True
    decisive_set: bool = True
    seeds: int = 1
    """How many seeds to try, the result's own among them."""


EXPLAINED, ONLY_EVIDENCE = Wanted(), Wanted(decisive_set=False)


def missing(result: Result, wanted: Wanted) -> Part | None:
    """Name the next part that is wanted, that the result lacks, and that its model can give."""
    if result.baseline is None:
        return None
    if wanted.evidence and result.baseline.needs_attribution:
        return Part.EVIDENCE
    is_sought = wanted.evidence and wanted.decisive_set
    if is_sought and result.evidence_method is not None and result.decisive is None:
        return Part.DECISIVE_SET
    # After a what-if, a seed whose views are all emptied has no blend, however often it is tried.
    is_settled = result.seeds is not None and result.held is not None
    if wanted.seeds > len(result.seeds or [result.settings.seed]) and not is_settled:
        return Part.SEEDS
    return None


def advance(
    engine: "Engine", result: Result, wanted: Wanted, progress: Progress | None = None
) -> Result:
    """Add the next missing part, if there is one."""
    match missing(result, wanted):
        case Part.EVIDENCE:
            return _with_attribution(engine, result, progress)
        case Part.DECISIVE_SET:
            return with_decisive_set(engine, result, progress)
        case Part.SEEDS:
            return _with_seeds(engine, result, wanted.seeds, progress)
        case None:
            return result


def complete(
    engine: "Engine", result: Result, wanted: Wanted = EXPLAINED, progress: Progress | None = None
) -> Result:
    """Add all the missing parts."""
    while missing(result, wanted) is not None:
        result = advance(engine, result, wanted, progress)
    return result


def _with_attribution(engine: "Engine", result: Result, progress: Progress | None) -> Result:
    def attribute(inference: "Inference") -> Result:
        assert result.baseline is not None
        found = engine.attribute(inference, result.rows)
        baseline = replace(result.baseline, attribution=found, needs_attribution=False)
        if found is None:
            return replace(
                result, baseline=baseline, notes=(*result.notes, NoteKind.NO_GRADIENTS())
            )
        return replace(result, baseline=baseline, decisive=None)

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
