"""Running TTIS again and again on one bag, with all that can be kept from run to run."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress
from napari_ttis.core.result import Prediction, Result
from napari_ttis.core.settings import Settings
from napari_ttis.workspace.explore.inputs import Inputs

if TYPE_CHECKING:
    from napari_ttis.core.explainer import Explainer


class Runner:
    """It keeps two analyses ready: of all patches, and of those that were run afresh."""

    def __init__(self, device: str) -> None:
        self.device = device
        self._ready: dict[bool, tuple[tuple[Any, ...], Explainer]] = {}
        self._whole: Result | None = None

    def release(self, *, only_after_fallback: bool = False) -> None:
        """Free the device's memory; the next run then tries the device anew."""
        self._ready = {
            slot: ready
            for slot, ready in self._ready.items()
            if only_after_fallback and not ready[1].fell_back
        }

    def remember(self, result: Result) -> None:
        """Its clusters outlive it, for a run with another model."""
        if result.sampled_from.all():
            self._whole = result

    def run(
        self,
        inputs: Inputs,
        settings: Settings,
        progress: Progress,
        *,
        keep: Array | None = None,
        reuse: Result | None = None,
    ) -> Result:
        """On part of a bag, the whole is run too, so that the two differ in nothing else."""
        is_whole = keep is None or bool(keep.all())
        if is_whole or inputs.model is not None:
            earlier = reuse if reuse is not None and reuse.sampled_from.all() else self._whole
            self._whole = whole = self.analysis(inputs, None).run(
                settings, reuse=earlier, progress=progress, stand_ins=False
            )
            if is_whole:
                return whole
        result = self.analysis(inputs, keep).run(
            settings, reuse=reuse, progress=progress, stand_ins=False
        )
        if inputs.model is None or whole.probabilities is None:
            return result
        return replace(
            result, original=Prediction(whole.probabilities), original_baseline=whole.baseline
        )

    def run_like(
        self, like: Result, inputs: Inputs, settings: Settings, progress: Progress
    ) -> Result:
        """Run on the rows that `like` was sampled from, and take out those that it took out."""
        result = self.run(inputs, settings, progress, keep=like.sampled_from, reuse=like)
        if like.held is None:
            return result
        return self.analysis(inputs, like.sampled_from).what_if(
            result, like.clusters >= 0, progress
        )

    def analysis(self, inputs: Inputs, keep: Array | None) -> "Explainer":
        from napari_ttis.core.explainer import Explainer  # imports torch

        if inputs.bag is None:
            raise InputError("Choose the slide's patch embeddings first.")
        rows = None if keep is None or keep.all() else keep.tobytes()
        slot, key = rows is None, (inputs.bag, inputs.model, inputs.guidance, rows)
        if slot not in self._ready or self._ready[slot][0] != key:
            self._ready.pop(slot, None)  # frees the device first
            options: dict[str, Any] = {
                "guidance": inputs.guidance,
                "keep": keep,
                "allow_mismatch": inputs.allowed,
            }
            self._ready[slot] = (
                key,
                Explainer(inputs.bag, inputs.model, device=self.device, **options),
            )
        return self._ready[slot][1]
