"""The results in a workspace, and the runs and what-ifs that make them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from psygnal import Signal

import napari_ttis as ttis
from napari_ttis.case.loading import load_case
from napari_ttis.core.arrays import Array, Ints
from napari_ttis.core.class_vectors import ClassVectors
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress
from napari_ttis.core.result import Result
from napari_ttis.core.run_inputs import Aspect, same_run
from napari_ttis.core.settings import VIEWS, Settings
from napari_ttis.overlay.maps import renamed_map
from napari_ttis.workspace.display import Display
from napari_ttis.workspace.explore.inputs import Inputs
from napari_ttis.workspace.explore.runner import Runner
from napari_ttis.workspace.jobs import Jobs, Post

if TYPE_CHECKING:
    from napari_ttis.core.pipeline import Analysis


class Question(NamedTuple):
    text: str
    answers: dict[str, Callable[[], object]]


class Runs:
    """Methods return at once; their work runs in `jobs`, and `changed` follows."""

    changed = Signal()
    saved = Signal(Path)

    def __init__(self, post: Post) -> None:
        self.jobs = Jobs(post)
        self.inputs, self.settings, self.display = Inputs(), Settings(), Display()
        self.question: Question | None = None
        self.results: list[Result] = []
        """The latest result of each model that was run on these patches."""
        self.result: Result | None = None
        """The one on show: that of the model which is open."""
        self.result_path: Path | None = None
        """The file that holds the result as it now is."""
        self.before_exclusions: list[Result] = []
        self._runner = Runner("auto")

    def ask(self, question: Question | None) -> None:
        if question is not self.question:
            self.question = question
            self.changed.emit()

    def answer(self, words: str) -> None:
        if (question := self.question) is not None:
            self.ask(None)
            question.answers[words]()

    def configure(self, **changes: Any) -> None:
        """Change settings for the next run."""
        self.settings = replace(self.settings, **changes)
        self.changed.emit()

    def set_device(self, device: str) -> None:
        if device != self._runner.device:
            self._runner = Runner(device)
            self.changed.emit()

    def show(self, display: Display | None = None, **changes: Any) -> None:
        self.display = replace(display or self.display, **changes)
        self.changed.emit()

    def show_map(self, name: str | None) -> None:
        """The first map takes the selections' place, since together they are hard to read."""
        views = self.display.views
        if (name is None) != (self.display.map is None):
            views = () if name else views or VIEWS
        self.show(map=name, views=views, hidden=False)

    def run(self, *, without_model: bool = False) -> None:
        """Exclusions stay in force. It asks before a prediction is lost for want of its model."""

        def work(progress: Progress) -> Result | None:
            runner, result = self._runner, self.result
            if (
                result
                and result.model
                and self.inputs.bag
                and not (self.inputs.model or without_model)
            ):
                return None
            runner.release(only_after_fallback=True)
            keep = None if result is None else result.clusters >= 0
            reuse = result if result is not None and len(result.excluded) else None
            return runner.run(self.inputs, self.settings, progress, keep=keep, reuse=reuse)

        def apply(result: Result | None) -> None:
            if result is None:
                text = (
                    "This result's model is not open, so a new run would have no prediction. "
                    "Open the model first to keep one."
                )
                run = partial(self.run, without_model=True)
                self.ask(
                    Question(text, {"Run without a model": run, "Keep this result": lambda: None})
                )
            else:
                self._set_result(result)

        self.jobs.cancel("run", "ratio", "check")
        self.jobs.submit("run", "Starting", work, apply)

    def guide_by(self, guidance: ClassVectors | None) -> None:
        """Run with these class vectors, or with None, from the model's own evidence."""

        def take(_: Progress) -> tuple[Inputs, Result | None]:
            return load_case(self.inputs.without("guidance"), guidance=guidance), self.result

        self.jobs.submit("open", "Starting", take, self.take_inputs)
        if guidance is not None:
            self.configure(views=(*self.settings.views, "class"))
        self.run()

    def set_ratio(self, ratio: float) -> None:
        """Change the ratio of the next run, and of the result on show, which keeps its clusters."""

        def work(progress: Progress) -> Result | None:
            result = self.result
            if result is None or self.why_no_rerun() or result.settings.ratio == ratio:
                return result
            changed = replace(result, settings=replace(result.settings, ratio=ratio))
            return self._again(changed, result.clusters >= 0, result, progress, stand_ins=False)

        # An update under way is left to finish, or a drag would show nothing until it ends.
        self.jobs.drop_waiting("ratio")
        self.jobs.cancel("check")
        if self.result is not None or self.jobs.busy:
            self.jobs.submit("ratio", "Updating", work, self._set_result)
        self.configure(ratio=ratio)

    def exclude(self, rows: Ints, *, keep_only: bool = False) -> None:
        """Run again without these patches, or with them alone. Earlier exclusions stay."""

        def keep(result: Result) -> Array:
            return (np.isin(np.arange(len(result.clusters)), rows) == keep_only) & (
                result.clusters >= 0
            )

        self._what_if(keep)

    def restore_all(self) -> None:
        self._what_if(lambda result: np.ones(len(result.clusters), bool))

    def undo_exclusion(self) -> None:
        def work(progress: Progress) -> Result | None:
            if self.result is None or not self.before_exclusions:
                return None
            earlier = self.before_exclusions[-1]
            return self._again(self.result, earlier.clusters >= 0, earlier, progress)

        def apply(result: Result | None) -> None:
            if result is not None:
                self.before_exclusions.pop()
                self._set_result(result)

        self.jobs.cancel("check")
        self.jobs.submit("what if", "Undoing", work, apply)

    def complete(self, then: Callable[[], object] = lambda: None) -> None:
        """Add the stand-ins, which the slider leaves out for speed, and call `then`."""

        def work(progress: Progress) -> Result | None:
            result = self.result
            if result is None or result.has_stand_ins or self.why_no_rerun():
                return result
            return self._again(result, result.clusters >= 0, result, progress)

        def apply(result: Result | None) -> None:
            if result is not self.result:
                self._set_result(result)
            then()

        self.jobs.submit("complete", "Finding stand-ins", work, apply)

    def save_result(self, path: Path) -> None:
        def write(_: Progress) -> None:
            if self.result is None:
                raise InputError("There is no result to save. Press Run first.")
            ttis.save_result(self.result, path)

        def tell(_: None) -> None:
            self.result_path = path
            self.saved.emit(path)

        self.complete()
        self.jobs.submit("save", "Saving", write, tell)

    def why_no_rerun(self, what: str = "Running again") -> str | None:
        """Why the result cannot be worked out anew, if it cannot."""
        if self.result is not None and self.inputs.bag is None:
            return f"{what} needs this result's embeddings, which are not open."
        if self.result is not None and self.result.model and self.inputs.model is None:
            return f"{what} needs this result's model, which is not open."
        return None

    def analysis_of(self, result: Result) -> "Analysis":
        """For a job's work."""
        inputs = replace(self.inputs, guidance=result.class_vectors)
        return self._runner.analysis(inputs, result.clusters >= 0)

    def cancel_work_on_the_result(self) -> None:
        self.jobs.cancel("run", "ratio", "what if", "check")

    def take_inputs(self, read: tuple[Inputs, Result | None]) -> None:
        (inputs, result), earlier = read, self.inputs
        if (inputs.bag, inputs.model) != (earlier.bag, earlier.model):
            self._runner.release()
        self.inputs, path = inputs, self.result_path
        is_as_saved = result and self.result and result.coords is self.result.coords
        self._set_result(result, path if is_as_saved else None)

    def take_saved(self, inputs: Inputs, result: Result, path: Path) -> None:
        self._runner.release()
        self.inputs, self.settings, self.before_exclusions = inputs, result.settings, []
        self._set_result(result, path)

    def _what_if(self, keep_of: Callable[[Result], Array]) -> None:
        asked_of = self.result

        def work(progress: Progress) -> Result | None:
            result = self.result
            if not (result and same_run(result, asked_of, Aspect.BAG)):
                return None
            if not (keep := keep_of(result)).any():
                raise InputError("That would leave no patch. Keep at least one.")
            if np.array_equal(keep, result.clusters >= 0):
                return None
            return self._again(result, keep, None, progress)

        def apply(result: Result | None) -> None:
            if result is not None and self.result is not None:
                self.before_exclusions.append(self.result)
                self._set_result(result)

        self.jobs.cancel("check")
        self.jobs.submit("what if", "Starting", work, apply)

    def _again(
        self,
        like: Result,
        keep: Array,
        reuse: Result | None,
        progress: Progress,
        stand_ins: bool = True,
    ) -> Result:
        """With the settings and class vectors of `like`, whatever the dock now shows."""
        if reason := self.why_no_rerun():
            raise InputError(reason)
        inputs = replace(self.inputs, guidance=like.class_vectors)
        return self._runner.run(
            inputs, like.settings, progress, keep=keep, reuse=reuse, stand_ins=stand_ins
        )

    def _set_result(self, result: Result | None, path: Path | None = None) -> None:
        earlier = self.result
        if result is None:
            self.before_exclusions = []
        elif result is not earlier:
            slide = self.inputs.slide.info if self.inputs.slide else None
            if slide is None and earlier and same_run(earlier, result, Aspect.BAG):
                slide = earlier.slide  # a saved result's thumbnail
            if slide is not result.slide and not path:
                result = replace(result, slide=slide)
            result = result if path else result.with_split_status_of(earlier)
            self._runner.remember(result)
            if earlier and self.display.map:
                name = renamed_map(self.display.map, earlier, result)
                self.display = replace(self.display, map=name)
        if result is not earlier:
            self.result, self.result_path = result, path
        self._hold(result)
        self.changed.emit()

    def _hold(self, result: Result | None) -> None:
        """Another model's result stays for as long as its patches do."""
        if result is None:
            patches = replace(self.inputs, model=None)
            self.results = [held for held in self.results if patches.bag and patches.made(held)]
            return
        from_files = (held for held in self.results if held.model and held.model.source)
        others = (held for held in from_files if not same_run(held, result, Aspect.MODEL))
        self.results = [*(held for held in others if same_run(held, result, Aspect.BAG)), result]
