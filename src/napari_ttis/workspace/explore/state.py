"""The workspace: what is open, run and shown. Widgets display it, and forward intent to it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from psygnal import Signal

from napari_ttis.case.loading import load_case
from napari_ttis.case.scores import with_scores
from napari_ttis.core.errors import InputError
from napari_ttis.core.explaining.completion import EXPLAINED, ONLY_EVIDENCE, Wanted
from napari_ttis.core.model.mismatch import MismatchError
from napari_ttis.core.progress import Progress
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.settings import Settings
from napari_ttis.io.results import save_result, with_tissue_types
from napari_ttis.overlay.maps import renamed_map
from napari_ttis.workspace.display import Display
from napari_ttis.workspace.explore.comparison import Comparison
from napari_ttis.workspace.explore.inputs import Inputs
from napari_ttis.workspace.explore.messages import Question
from napari_ttis.workspace.explore.model_run import ModelRun
from napari_ttis.workspace.explore.opening import Files
from napari_ttis.workspace.explore.other_slides import OtherSlides
from napari_ttis.workspace.explore.replacing import Origin, is_same_slide
from napari_ttis.workspace.explore.what_ifs import WhatIfs
from napari_ttis.workspace.jobs import Jobs, Post

SEEDS = 5
"""How many seeds, with its own, a run is tried with."""

_IN_THE_BACKGROUND = Wanted(seeds=SEEDS)


class Workspace:
    """Holds the state of the explore dock, which has no other.

    `runs` has a `ModelRun` for the model that the dock explains, and then one for a second model,
    if there is one. Methods return at once: their work waits its turn in `jobs`, and `changed`
    follows when it has been applied. So do those of `files`, `what_ifs` and `comparison`.
    """

    changed = Signal()
    saved = Signal(Path)

    def __init__(self, post: Post) -> None:
        self.jobs, self.files = Jobs(post), Files(self)
        self.what_ifs, self.comparison = WhatIfs(self), Comparison(self)
        self.runs = [ModelRun()]
        self.settings = Settings()
        """Those of the next run."""
        self.question: Question | None = None
        self._display = Display()
        self._result: Result | None = None

    @property
    def first(self) -> ModelRun:
        return self.runs[0]

    @property
    def second(self) -> ModelRun | None:
        return self.runs[1] if len(self.runs) > 1 else None

    @property
    def inputs(self) -> Inputs:
        return self.first.inputs

    @property
    def result(self) -> Result | None:
        """Give the first model's result, with the second model's as its `other`."""
        return self._result

    @property
    def display(self) -> Display:
        """Give what is on show. Only `show` changes it."""
        return self._display

    def show(self, display: Display | None = None, **changes: Any) -> None:
        self._display = replace(display or self._display, **changes)
        self.changed.emit()

    def show_map(self, name: str) -> None:
        self.show(self.display.with_map(name))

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
        if device != self.first.engines.device:
            for run in self.runs:
                run.engines.device = device
                run.engines.release()
            self.changed.emit()

    def run(self, *, without_model: bool = False) -> None:
        """Run TTIS, but ask first if a prediction would be lost for want of its model."""

        def work(progress: Progress) -> ModelRun | None:
            has_prediction = self.result is not None and self.result.model is not None
            if has_prediction and self.inputs.bag and not (self.inputs.model or without_model):
                return None
            return self.first.run(self.settings, progress)

        def apply(run: ModelRun | None) -> None:
            if run is not None:
                self._set_first(run)
                return
            text = (
                "This result's model is not open, so a new run would have no prediction. "
                "Open the model first to keep one."
            )
            anyway = partial(self.run, without_model=True)
            self.ask(
                Question(text, {"Run without a model": anyway, "Keep this result": lambda: None})
            )

        self.jobs.cancel("run", "ratio", "check")
        again = partial(self.run, without_model=without_model)
        self.jobs.submit("run", "Starting", work, apply, self.offering_mismatch(again))

    def guide_by(self, guidance: ClassVectors | None) -> None:
        """Run with these class vectors, or with None, from the patches' own logits."""

        def take(_: Progress) -> tuple[Inputs, Result | None]:
            return load_case(self.inputs.without("guidance"), guidance=guidance), self.first.result

        self.jobs.submit("open", "Starting", take, self.take_inputs)
        if guidance is not None:
            self.configure(views=(*self.settings.views, "class"))
        self.run()

    def set_ratio(self, ratio: float) -> None:
        """Change the ratio of the next run, and of the result on show, which keeps its clusters."""
        # An update under way is left to finish, or a drag would show nothing until it ends.
        self.jobs.drop_waiting("ratio")
        self.jobs.cancel("check")
        if self.result is not None or self.jobs.busy:
            self.change("ratio", "Updating", lambda run, progress: run.at_ratio(ratio, progress))
        self.configure(ratio=ratio)

    def renew_types(self, near: Path) -> None:
        """Take the tissue types as they are now saved near a file, if they are this bag's."""

        def renew(run: ModelRun, _: Progress) -> ModelRun:
            return replace(run, result=run.result and with_tissue_types(run.result, near))

        self.change("open", "Reading the tissue types", renew)

    def complete(self, then: Callable[[], object] = lambda: None) -> None:
        """Finish now what a saved result or a figure should hold, and then call `then`."""

        def work(progress: Progress) -> list[ModelRun]:
            first = self.first.completed(EXPLAINED, progress)
            with suppress(InputError):  # another slide's fault must not keep this one unsaved
                first = first.with_patient(progress)
            return self._caught_up_with(first, progress)

        def apply(runs: list[ModelRun]) -> None:
            if runs != self.runs:
                self.take_runs(runs)
            then()

        self.jobs.submit("complete", "Finishing", work, apply)

    def save_result(self, path: Path) -> None:
        def write(_: Progress) -> None:
            if self.first.result is None:
                raise InputError("There is no result to save. Press Run first.")
            save_result(self.first.result, path)

        def tell(_: None) -> None:
            self.runs[0] = replace(self.first, saved_as=path)
            self.saved.emit(path)

        self.complete()
        self.jobs.submit("save", "Saving", write, tell)

    def change(
        self,
        kind: str,
        title: str,
        change: Callable[[ModelRun, Progress], ModelRun],
        on_error: Callable[[InputError], None] | None = None,
        *,
        gives_way: bool = False,
    ) -> None:
        """Queue a change to the first model's run, as that will be when the job starts."""

        def work(progress: Progress) -> ModelRun:
            return change(self.first, progress)

        self.jobs.submit(kind, title, work, self._set_first, on_error, gives_way=gives_way)

    def cancel_work_on_the_result(self) -> None:
        self.jobs.cancel("run", "ratio", "what if", "check")

    def offering_mismatch(self, again: Callable[[], object]) -> Callable[[InputError], None]:
        """Give the handler that offers to accept a job's mismatch, and then to do it `again`."""

        def accept(notes: tuple[str, ...]) -> None:
            self.runs = [replace(run, inputs=run.inputs.allowing(notes)) for run in self.runs]
            again()

        def offer(error: InputError) -> None:
            if isinstance(error, MismatchError):
                # It is a job, since the inputs must hold still while another one works.
                job = "open", "Starting", lambda _: error.notes, accept
                answers = {error.answers[0].words: lambda: self.jobs.submit(*job)}
                self.ask(Question(error.question, answers))

        return offer

    def take_runs(self, runs: list[ModelRun], display: Display | None = None) -> None:
        """Take new runs, tell the widgets, and start on what the results still lack."""
        earlier, self._display = self._result, display or self._display
        # Widgets redraw for a new object, so the result is joined anew only if a part is new.
        if [run.result for run in runs] != [run.result for run in self.runs]:
            self._result = _joined(runs)
        self.runs = runs
        if earlier is None and self._result is not None:
            self._display = replace(self.display, hidden=False)
        if earlier is not None and self._result is not None and self.display.map:
            name = renamed_map(self.display.map, earlier, self._result)
            if name != self.display.map:
                self._display = replace(self.display, map=name)
        self.changed.emit()
        self._follow_up()

    def take_inputs(self, read: tuple[Inputs, Result | None]) -> None:
        """Take what a job has opened or closed, with the result if that is still theirs."""
        (inputs, result), first, others = read, self.first, self.runs[1:]
        earlier = first.result.model if first.result else None
        has_new_model = earlier and inputs.model and not inputs.model.info.has_weights_of(earlier)
        if result is None and has_new_model:
            # Another model does not end this one's result, which stands beside its own.
            others = [
                ModelRun(inputs=first.inputs, result=first.result, engines=first.engines.another())
            ]
        slide = Origin.of(inputs)
        others = [run for run in others if is_same_slide(Origin.of(run.inputs, run.result), slide)]
        others = [run.placed_like(inputs) for run in others]
        self.take_runs([first.with_inputs(inputs, result), *others])

    def take_saved(self, inputs: Inputs, result: Result, path: Path | None) -> None:
        """Replace all that is open with a finished result, which is from `path` or from Python."""
        engines = self.first.engines.another()
        engines.other_slides = OtherSlides(result.patient)
        if result.sampled_from.all():
            engines.last_whole = result
        if result.other is not None:
            result = replace(result, other=None)
        self.settings = result.settings
        self.take_runs([ModelRun(inputs=inputs, result=result, saved_as=path, engines=engines)])

    def add_scores(self, given: Any) -> None:
        """Match the user's own scores with the result's patches, and show the first of them."""

        def work(_: Progress) -> Result:
            if self.first.result is None:
                raise InputError(
                    "Scores are shown with a result. Open the embeddings, and press Run."
                )
            return with_scores(self.first.result, given)

        def apply(result: Result) -> None:
            known = self.result.scores if self.result else {}
            name = next(n for n, values in result.scores.items() if known.get(n) is not values)
            runs = [self.first.with_result(result), *self.runs[1:]]
            self.take_runs(runs, self.display.with_map(f"score:{name}"))

        self.jobs.submit("open", "Reading the scores", work, apply)

    def drop_scores(self) -> None:
        def drop(run: ModelRun, _: Progress) -> ModelRun:
            if run.result is None:
                return run
            return replace(run, result=replace(run.result, scores={}), saved_as=None)

        self.change("open", "Closing", drop)

    def _caught_up_with(self, first: ModelRun, progress: Progress) -> list[ModelRun]:
        """Give the runs with this one first, and a second model's brought up to date with it."""
        return [first, *(run.beside(first.result, progress) for run in self.runs[1:])]

    def _set_first(self, run: ModelRun) -> None:
        if run is not self.first:
            self.take_runs([run, *self.runs[1:]])

    def _follow_up(self) -> None:
        """Queue the work that nobody waits for: the second model, and then each missing part."""

        def catch_up(progress: Progress) -> list[ModelRun]:
            return self._caught_up_with(self.first, progress)

        def explain(run: ModelRun, progress: Progress) -> ModelRun:
            return run.advanced(_IN_THE_BACKGROUND, progress)

        self.jobs.drop_waiting("follow-up")
        if self.second and self.result and self.second.is_behind(self.result):
            title, on_error = "Running the second model", self.offering_mismatch(self._follow_up)
            self.jobs.submit("follow-up", title, catch_up, self.take_runs, on_error, gives_way=True)
        if self.first.may_lack_patient and not self.first.lacks(ONLY_EVIDENCE):
            self.change("follow-up", "Joining the slides", ModelRun.with_patient, gives_way=True)
        if self.first.lacks(_IN_THE_BACKGROUND):
            self.change("follow-up", "Explaining", explain, gives_way=True)


def _joined(runs: list[ModelRun]) -> Result | None:
    """Give the first model's result, with the second model's as its `other`."""
    first, *others = (run.result for run in runs)
    if first is None or first.model is None or not others or others[0] is None:
        return first
    return replace(first, other=others[0])
