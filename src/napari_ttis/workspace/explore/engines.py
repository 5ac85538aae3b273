"""The engines that one model keeps ready, so that a second run need not start from nothing."""

from typing import TYPE_CHECKING, Any

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.result import Result
from napari_ttis.workspace.explore.inputs import Inputs
from napari_ttis.workspace.explore.other_slides import OtherSlides

if TYPE_CHECKING:
    from napari_ttis.core.engine import Engine


class Engines:
    """Caches one engine for all patches, and one for the patches that were last run afresh."""

    def __init__(self, device: str = "auto") -> None:
        self.device = device
        self.last_whole: Result | None = None
        """The last result from all patches, whose clusters also serve another model."""
        self.other_slides = OtherSlides()
        self._ready: dict[bool, tuple[tuple[Any, ...], Engine]] = {}

    def get(self, inputs: Inputs, keep: Array | None = None) -> "Engine":
        """Give the engine for these inputs and this mask of rows. Call it in a job's work only."""
        from napari_ttis.core.engine import Engine  # loads torch

        if inputs.bag is None:
            raise InputError("Choose the slide's patch embeddings first.")
        rows = None if keep is None or keep.all() else keep.tobytes()
        is_whole, key = rows is None, (inputs.bag, inputs.model, inputs.guidance, rows, self.device)
        ready = self._ready
        if is_whole not in ready or ready[is_whole][0] != key:
            ready.pop(is_whole, None)  # frees the device first
            engine = Engine(
                inputs.bag,
                inputs.model,
                device=self.device,
                guidance=inputs.guidance,
                keep=keep,
                allow_mismatch=inputs.allowed,
            )
            ready[is_whole] = key, engine
        return ready[is_whole][1]

    def another(self) -> "Engines":
        """Give an empty cache for another model or result, on the same device."""
        return Engines(self.device)

    def release(self) -> None:
        """Free the device's memory."""
        self._ready = {}
        self.other_slides.release()

    def retry_device(self) -> None:
        """Forget the engines that fell back to the CPU, so that the next run tries the GPU."""
        self._ready = {slot: ready for slot, ready in self._ready.items() if not ready[1].fell_back}
