"""A second model in a workspace: opening it, swapping it with the first, and closing it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from napari_ttis.core.errors import InputError, QuestionError
from napari_ttis.core.model.mismatch import MismatchError
from napari_ttis.core.progress import Progress
from napari_ttis.core.records.run_inputs import Aspect, same_run
from napari_ttis.workspace.display import Step
from napari_ttis.workspace.explore.inputs import Inputs
from napari_ttis.workspace.explore.model_run import ModelRun

if TYPE_CHECKING:
    from napari_ttis.workspace.explore.state import Workspace


class Comparison:
    """Queues the changes to which models a workspace holds, and in which order."""

    def __init__(self, workspace: "Workspace") -> None:
        self._workspace = workspace

    def open(
        self,
        read: Callable[[Inputs], Inputs],
        on_question: Callable[[QuestionError], None] | None = None,
    ) -> None:
        """Run a second model, which `read` puts into the open case in place of the first."""
        workspace = self._workspace

        def on_error(error: InputError) -> None:
            if isinstance(error, MismatchError):
                workspace.offering_mismatch(partial(self.open, read, on_question))(error)
            elif isinstance(error, QuestionError) and on_question is not None:
                on_question(error)

        def work(progress: Progress) -> ModelRun:
            inputs = read(workspace.inputs.without("model", "guidance"))
            if inputs.bag is None:
                raise InputError("A second model needs embeddings. Open them first.")
            second = ModelRun(inputs=inputs, engines=workspace.first.engines.another())
            return second.beside(workspace.first.result, progress)

        def apply(second: ModelRun) -> None:
            workspace.take_runs([workspace.first, second], workspace.display.with_step(Step.MODELS))

        workspace.jobs.submit("open", "Running the second model", work, apply, on_error)

    def close(self) -> None:
        workspace = self._workspace
        workspace.jobs.submit("open", "Closing", lambda _: workspace.runs[:1], workspace.take_runs)

    def swap(self) -> None:
        """Make the second model the one that the dock explains and questions."""
        workspace = self._workspace

        def swap(progress: Progress) -> list[ModelRun]:
            first, second = workspace.first, workspace.second
            if second is None or second.result is None or first.result is None:
                return workspace.runs
            # If it still lagged behind, it would take the first model back to older settings.
            second = second.beside(first.result, progress)
            assert second.result is not None
            # The slide, the annotations and the user's scores stay where they are on screen.
            shown = first.inputs
            inputs = replace(second.inputs, slide=shown.slide, annotations=shown.annotations)
            if same_run(first.result, second.result, Aspect.BAG):
                inputs = replace(inputs, guidance=shown.guidance)
            promoted = ModelRun(inputs=inputs, result=first.result, engines=second.engines)
            return [promoted.with_result(second.result), first]

        workspace.cancel_work_on_the_result()
        workspace.jobs.submit("open", "Swapping", swap, workspace.take_runs)
