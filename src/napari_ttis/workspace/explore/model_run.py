"""One model on one case: its inputs, its result, and the runs and what-ifs that change it."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from napari_ttis.case.loading import load_case
from napari_ttis.core.arrays import Array, are_equal
from napari_ttis.core.errors import InputError
from napari_ttis.core.explaining.completion import (
    EXPLAINED,
    ONLY_EVIDENCE,
    Wanted,
    advance,
    complete,
    missing,
)
from napari_ttis.core.explaining.what_if import what_if, with_original
from napari_ttis.core.progress import Progress
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.run_inputs import Aspect, same_run
from napari_ttis.core.records.settings import Settings
from napari_ttis.workspace.explore.engines import Engines
from napari_ttis.workspace.explore.inputs import Inputs

if TYPE_CHECKING:
    from napari_ttis.core.engine import Engine


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelRun:
    """Holds all that belongs to one model in the workspace.

    It never changes. Each method gives a new one, or itself if there is nothing to do, so a job
    that fails or is cancelled leaves no trace. Those that take `progress` belong in a job's work.
    """

    inputs: Inputs = field(default_factory=Inputs)
    result: Result | None = None
    saved_as: Path | None = None
    """The file that holds the result as it now is."""
    before_exclusions: tuple[Result, ...] = ()
    """The result before each what-if that can still be undone."""
    engines: Engines = field(default_factory=Engines)

    def why_no_rerun(self, what: str = "Running again") -> str | None:
        """Say why the result cannot be worked out anew, if it cannot."""
        if self.result is not None and self.inputs.bag is None:
            return f"{what} needs this result's embeddings, which are not open."
        if self.result is not None and self.result.model and self.inputs.model is None:
            return f"{what} needs this result's model, which is not open."
        return None

    def engine(self) -> "Engine":
        """Give the engine that questions the result. Call it in a job's work only."""
        assert self.result is not None
        return self.engines.get(self._inputs_of_result(), self.result.sampled_from)

    def run(self, settings: Settings, progress: Progress) -> "ModelRun":
        """Run TTIS with these settings. Exclusions stay in force."""
        self.engines.retry_device()
        if self.result is None:
            return self.with_result(self._run(self.inputs, settings, progress))
        return self.with_result(self._run_like(self.result, self.inputs, settings, progress))

    def at_ratio(self, ratio: float, progress: Progress) -> "ModelRun":
        """Sample the result's clusters again at another ratio."""
        result = self.result
        if result is None or self.why_no_rerun() or result.settings.ratio == ratio:
            return self
        inputs, settings = self._inputs_of_result(), replace(result.settings, ratio=ratio)
        return self.with_result(self._run_like(result, inputs, settings, progress))

    def keeping(self, keep: Array, progress: Progress) -> "ModelRun":
        """Take the rows outside a mask out of the selections. Earlier exclusions stay."""
        if self.result is None or keep[self.result.rows].all():
            return self
        return self._with_what_if(what_if(self.engine(), self.result, keep, progress))

    def afresh(self, keep: Array | None, progress: Progress) -> "ModelRun":
        """Cluster and sample the remaining patches anew, as if the bag held no others."""
        if self.result is None:
            return self
        remaining = self.result.clusters >= 0
        if keep is not None:
            remaining &= keep
        inputs, settings = self._inputs_of_result(), self.result.settings
        return self._with_what_if(self._run(inputs, settings, progress, keep=remaining))

    def restored(self, progress: Progress) -> "ModelRun":
        """Bring back every excluded patch."""
        if self.result is None or not len(self.result.excluded):
            return self
        inputs, settings = self._inputs_of_result(), self.result.settings
        return self._with_what_if(self._run(inputs, settings, progress, reuse=self.result))

    def undone(self, progress: Progress) -> "ModelRun":
        """Take back the last what-if, and keep the settings that have changed since."""
        if self.result is None or not self.before_exclusions:
            return self
        *older, last = self.before_exclusions
        result = self._run_like(last, self._inputs_of_result(), self.result.settings, progress)
        return replace(self.with_result(result), before_exclusions=tuple(older))

    def lacks(self, wanted: Wanted) -> bool:
        """Tell whether `advanced` would add anything to the result."""
        if self.result is None or self.why_no_rerun():
            return False
        return missing(self.result, self._within_reach(wanted)) is not None

    def advanced(self, wanted: Wanted, progress: Progress) -> "ModelRun":
        """Add the next part that the result lacks."""
        if self.result is None or not self.lacks(wanted):
            return self
        wanted = self._within_reach(wanted)
        return self.with_result(advance(self.engine(), self.result, wanted, progress))

    def completed(self, wanted: Wanted, progress: Progress) -> "ModelRun":
        """Add all the parts that the result lacks."""
        run = self
        while run.lacks(wanted):
            run = run.advanced(wanted, progress)
        return run

    @property
    def may_lack_patient(self) -> bool:
        """Tell whether the result may be of one of several slides, and does not say so yet."""
        result = self.result
        if result is None or result.blend is None or result.patient or self.saved_as:
            return False
        return not self.why_no_rerun() and self.engines.other_slides.may_exist(
            self._inputs_of_result()
        )

    def with_patient(self, progress: Progress) -> "ModelRun":
        """Add the prediction from all the patient's slides, if they have others."""
        if self.result is None or not self.may_lack_patient:
            return self
        others, inputs = self.engines.other_slides, self._inputs_of_result()
        return self.with_result(
            others.joined_with(self.result, inputs, self.engines.device, progress)
        )

    def is_behind(self, first: Result) -> bool:
        """Tell whether it can be run, and `beside` would then give it another result."""
        if self.inputs.bag is None or self.inputs.model is None:
            return False
        own = self.result
        if own is None or own.settings != first.settings or missing(own, ONLY_EVIDENCE):
            return True
        if not same_run(own, first, Aspect.BAG):
            return False
        is_alike = same_run(own, first, Aspect.ROWS | Aspect.CLASS_VECTORS)
        return not (is_alike and np.array_equal(own.sampled_from, first.sampled_from))

    def beside(self, first: Result | None, progress: Progress) -> "ModelRun":
        """Catch up with the first model's result.

        On the same bag it takes that result's clusters, class vectors and exclusions, so that the
        two differ in the model alone.
        """
        if first is None or self.inputs.bag is None or not self.is_behind(first):
            return self
        if (slide := self.inputs.slide) is not None and self.inputs.bag.slide is not slide.info:
            placed = self.with_inputs(load_case(self.inputs, slide=slide), None)
            return placed.beside(first, progress)
        if self.inputs.bag.fingerprint() == first.bag_fingerprint:
            inputs = replace(self.inputs, guidance=first.class_vectors)
            result = self._run_like(first, inputs, first.settings, progress)
        else:
            inputs = self.inputs.without("guidance")
            result = self._run(inputs, first.settings, progress, reuse=self.result)
        engine = self.engines.get(inputs, result.sampled_from)
        result = complete(engine, result, EXPLAINED, progress)
        result = replace(result, slide=first.slide or result.slide)
        return replace(self, result=result, saved_as=None, before_exclusions=())

    def with_inputs(self, inputs: Inputs, result: Result | None) -> "ModelRun":
        """Take other inputs, with the result as it is attached to them, or None if it is not."""
        if (inputs.bag, inputs.model) != (self.inputs.bag, self.inputs.model):
            self.engines.release()
        run, earlier = replace(self, inputs=inputs), self.result
        if result is None or earlier is None:
            return replace(run, result=result, saved_as=None, before_exclusions=())
        is_as_saved = result.coords is earlier.coords and result.class_names == earlier.class_names
        if self.saved_as is not None and is_as_saved:
            return replace(run, result=result)
        return run.with_result(result)

    def placed_like(self, first: Inputs) -> "ModelRun":
        """Follow a new scale, correction or patch size of the first model's inputs."""
        own, bag = self.inputs.bag, first.bag
        if own is None or bag is None or own is bag:
            return self
        if own.features.shape == bag.features.shape and own.checksum() == bag.checksum():
            if are_equal((own.coords, own.patch_size), (bag.coords, bag.patch_size)):
                return self
            return self.with_inputs(replace(self.inputs, slide=first.slide, bag=bag), None)
        if first.slide in (None, self.inputs.slide) or self.inputs.model is None:
            return self
        # `beside` places its own embeddings on this slide, off a window's main thread.
        return self.with_inputs(replace(self.inputs, slide=first.slide), None)

    def with_result(self, result: Result) -> "ModelRun":
        """Take a new result, which inherits what the engine does not know from the one before."""
        if result is (earlier := self.result):
            return self
        slide = self.inputs.slide.info if self.inputs.slide else None
        if earlier is not None and same_run(earlier, result, Aspect.BAG):
            slide = slide or earlier.slide  # a saved result's thumbnail
            if earlier.scores and not result.scores:
                result = replace(result, scores=earlier.scores)
            if earlier.tissue_types not in (None, result.tissue_types):  # it has the latest names
                result = replace(result, tissue_types=earlier.tissue_types)
        if slide is not result.slide:
            result = replace(result, slide=slide)
        return replace(self, result=result.with_split_status_of(earlier), saved_as=None)

    def _with_what_if(self, result: Result) -> "ModelRun":
        assert self.result is not None
        before = (*self.before_exclusions, self.result)
        return replace(self.with_result(result), before_exclusions=before)

    def _within_reach(self, wanted: Wanted) -> Wanted:
        """Leave a saved result as it was saved, but for the evidence that its maps need."""
        return wanted if self.saved_as is None else wanted._replace(removals=False, seeds=1)

    def _inputs_of_result(self) -> Inputs:
        """Give the inputs with the result's own class vectors, whichever are open by now."""
        assert self.result is not None
        if reason := self.why_no_rerun():
            raise InputError(reason)
        return replace(self.inputs, guidance=self.result.class_vectors)

    def _run(
        self,
        inputs: Inputs,
        settings: Settings,
        progress: Progress,
        *,
        keep: Array | None = None,
        reuse: Result | None = None,
    ) -> Result:
        """Run on the rows of the mask `keep`, or on all."""
        if keep is None or keep.all():
            return self._run_whole(inputs, settings, progress, reuse)
        # The whole bag is run too, so that before and after differ in nothing but the rows.
        whole = self._run_whole(inputs, settings, progress, reuse) if inputs.model else None
        result = self.engines.get(inputs, keep).run(settings, reuse=reuse, progress=progress)
        return result if whole is None else with_original(result, whole)

    def _run_whole(
        self, inputs: Inputs, settings: Settings, progress: Progress, reuse: Result | None
    ) -> Result:
        if reuse is None or not reuse.sampled_from.all():
            reuse = self.engines.last_whole
        whole = self.engines.get(inputs).run(settings, reuse=reuse, progress=progress)
        self.engines.last_whole = whole
        return whole

    def _run_like(
        self, like: Result, inputs: Inputs, settings: Settings, progress: Progress
    ) -> Result:
        """Run on the rows that `like` was sampled from, and take out those that it took out."""
        result = self._run(inputs, settings, progress, keep=like.sampled_from, reuse=like)
        if like.held is None:
            return result
        engine = self.engines.get(inputs, like.sampled_from)
        return what_if(engine, result, like.clusters >= 0, progress)
