"""The results in a workspace, and the runs and what-ifs that make them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from psygnal import Signal

from napari_ttis.case.loading import load_case
from napari_ttis.case.scores import with_scores
from napari_ttis.core.arrays import Array, Ints
from napari_ttis.core.class_vectors import ClassVectors
from napari_ttis.core.errors import InputError, NoViewLeftError, QuestionError
from napari_ttis.core.mismatch import MismatchError
from napari_ttis.core.progress import Progress
from napari_ttis.core.result import Result
from napari_ttis.core.run_inputs import Aspect, same_run
from napari_ttis.core.settings import Settings
from napari_ttis.io.results import save_result
from napari_ttis.overlay.maps import renamed_map
from napari_ttis.workspace.display import Display, Step
from napari_ttis.workspace.explore.inputs import Inputs
from napari_ttis.workspace.explore.runner import Runner
from napari_ttis.workspace.explore.second_model import SecondModel
from napari_ttis.workspace.jobs import Jobs, Post

if TYPE_CHECKING:
    from napari_ttis.core.explainer import Explainer


SEEDS = 5
"""How many seeds, with its own, a run is tried with."""


_Step = Callable[["Explainer", Result, Progress], Result]


class Question(NamedTuple):
    text: str
    answers: Mapping[str, Callable[[], object]]


class Runs:
    """Methods return at once; their work runs in `jobs`, and `changed` follows."""

    changed = Signal()
    saved = Signal(Path)

    def __init__(self, post: Post) -> None:
        self.jobs = Jobs(post)
        self.inputs, self.settings, self.display = Inputs(), Settings(), Display()
        self.question: Question | None = None
        self.second: SecondModel | None = None
        self.result: Result | None = None
        """That of the model which is open. Its `other` is the second model's."""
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

    def show_map(self, name: str) -> None:
        self.show(self.display.with_map(name))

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
            if result is None:
                return runner.run(self.inputs, self.settings, progress)
            return runner.run_like(result, self.inputs, self.settings, progress)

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
        again = partial(self.run, without_model=without_model)
        self.jobs.submit("run", "Starting", work, apply, self._offering_mismatch(again))

    def guide_by(self, guidance: ClassVectors | None) -> None:
        """Run with these class vectors, or with None, from the patches' own logits."""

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
            settings = replace(result.settings, ratio=ratio)
            return self._runner.run_like(result, self._inputs_of(result), settings, progress)

        # An update under way is left to finish, or a drag would show nothing until it ends.
        self.jobs.drop_waiting("ratio")
        self.jobs.cancel("check")
        if self.result is not None or self.jobs.busy:
            self.jobs.submit("ratio", "Updating", work, self._set_result)
        self.configure(ratio=ratio)

    def exclude(self, rows: Ints, *, keep_only: bool = False) -> None:
        """Take these patches, or all others, out of the selections. Earlier exclusions stay."""

        def keep(result: Result) -> Array:
            return np.isin(np.arange(len(result.clusters)), rows) == keep_only

        def take_out(result: Result, progress: Progress) -> Result | None:
            if keep(result)[result.rows].all():
                return None
            return self.analysis_of(result).what_if(result, keep(result), progress)

        def offer_a_fresh_run(error: InputError) -> None:
            if isinstance(error, NoViewLeftError):
                answers = {"Run TTIS afresh": partial(self.run_afresh, keep)}
                self.ask(Question("TTIS can cluster and sample them anew.", answers))

        self._what_if(take_out, offer_a_fresh_run)

    def run_afresh(self, keep: Callable[[Result], Array] | None = None) -> None:
        """Cluster and sample the remaining patches anew, as if the bag held no others."""

        def run(result: Result, progress: Progress) -> Result:
            rows = (result.clusters >= 0) & (keep(result) if keep else True)
            return self._runner.run(self._inputs_of(result), result.settings, progress, keep=rows)

        self._what_if(run)

    def restore_all(self) -> None:
        def run(result: Result, progress: Progress) -> Result | None:
            if not len(result.excluded):
                return None
            inputs = self._inputs_of(result)
            return self._runner.run(inputs, result.settings, progress, reuse=result)

        self._what_if(run)

    def undo_exclusion(self) -> None:
        def work(progress: Progress) -> Result | None:
            if (result := self.result) is None or not self.before_exclusions:
                return None
            earlier, inputs = self.before_exclusions[-1], self._inputs_of(result)
            return self._runner.run_like(earlier, inputs, result.settings, progress)

        def apply(result: Result | None) -> None:
            if result is not None:
                self.before_exclusions.pop()
                self._set_result(result)

        self.jobs.cancel("check")
        self.jobs.submit("what if", "Undoing", work, apply)

    def complete(self, then: Callable[[], object] = lambda: None) -> None:
        """Finish what a saved result or a figure should hold, and call `then`."""

        def work(progress: Progress) -> tuple[Result | None, SecondModel | None]:
            result = self.result
            while result and (step := self._next_step(result, with_seeds=False)):
                result = step(self.analysis_of(result), result, progress)
            return result, self._second_beside(result, progress)

        def apply(found: tuple[Result | None, SecondModel | None]) -> None:
            if found != (self.result, self.second):
                self.second = found[1]
                self._set_result(found[0])
            then()

        self.jobs.submit("complete", "Finishing", work, apply)

    def weigh_evidence(self, kind: str) -> None:
        """Bring the evidence forward, for a job of this kind that needs it."""

        def work(progress: Progress) -> Result | None:
            result = self.result
            if result and result.evidence_is_due and not self.why_no_rerun():
                return self.analysis_of(result).with_evidence(result, progress)
            return None

        self.jobs.submit(kind, "Starting", work, self._take_if_any)

    def save_result(self, path: Path) -> None:
        def write(_: Progress) -> None:
            if self.result is None:
                raise InputError("There is no result to save. Press Run first.")
            save_result(self.result, path)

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

    def analysis_of(self, result: Result) -> "Explainer":
        """For a job's work."""
        return self._runner.analysis(self._inputs_of(result), result.sampled_from)

    def cancel_work_on_the_result(self) -> None:
        self.jobs.cancel("run", "ratio", "what if", "check")

    def take_inputs(self, read: tuple[Inputs, Result | None]) -> None:
        (inputs, result), earlier = read, self.inputs
        if (inputs.bag, inputs.model) != (earlier.bag, earlier.model):
            self._runner.release()
        last = self.result
        if (
            result is None
            and last
            and last.model
            and inputs.model
            and not inputs.model.info.has_weights_of(last.model)
        ):
            # Another model's result does not end this one: it stands beside it.
            self.second = SecondModel(
                earlier, Runner(self._runner.device), replace(last, other=None)
            )
        if self.second and not self.second.inputs.is_of_slide(inputs, self.second.result):
            self.second = None
        self.inputs, path = inputs, self.result_path
        is_as_saved = result and self.result and result.coords is self.result.coords
        self._set_result(result, path if is_as_saved else None)

    def take_second(self, second: SecondModel | None) -> None:
        self.second = second
        self._set_result(self.result)

    def add_scores(self, given: Any) -> None:
        """Match the user's own scores with the result's patches, and show the first of them."""

        def work(_: Progress) -> Result:
            if self.result is None:
                raise InputError(
                    "Scores are shown with a result. Open the embeddings, and press Run."
                )
            return with_scores(self.result, given)

        def apply(result: Result) -> None:
            known = self.result.scores if self.result else {}
            name = next(n for n, values in result.scores.items() if known.get(n) is not values)
            self.display = self.display.with_map(f"score:{name}")
            self._set_result(result)

        self.jobs.submit("open", "Reading the scores", work, apply)

    def drop_scores(self) -> None:
        def apply(_: None) -> None:
            if self.result is not None:
                self.result, self.result_path = replace(self.result, scores={}), None
                self.changed.emit()

        self.jobs.submit("open", "Closing", lambda _: None, apply)

    def close_second(self) -> None:
        self.jobs.submit("open", "Closing", lambda _: None, self.take_second)

    def compare_with(
        self,
        read: Callable[[Inputs], Inputs],
        on_question: Callable[[QuestionError], None] | None = None,
    ) -> None:
        """Run a second model, which `read` puts into the open case in place of the first."""

        def on_error(error: InputError) -> None:
            if isinstance(error, MismatchError):
                self._offering_mismatch(partial(self.compare_with, read, on_question))(error)
            elif isinstance(error, QuestionError) and on_question is not None:
                on_question(error)

        def work(progress: Progress) -> SecondModel:
            second = SecondModel(
                read(self.inputs.without("model", "guidance")), Runner(self._runner.device)
            )
            if second.inputs.bag is None:
                raise InputError("A second model needs embeddings. Open them first.")
            return second.run_beside(self.result, progress) if self.result else second

        def apply(second: SecondModel) -> None:
            self.display = self.display.with_step(Step.MODELS)
            self.take_second(second)

        self.jobs.submit("open", "Running the second model", work, apply, on_error)

    def swap_models(self) -> None:
        """The second model becomes the one that the dock explains and questions."""

        def apply(_: None) -> None:
            if self.second and self.second.result and self.result:
                first = SecondModel(self.inputs, self._runner, replace(self.result, other=None))
                own = self.second
                self.inputs = replace(
                    own.inputs, slide=self.inputs.slide, annotations=self.inputs.annotations
                )
                self._runner, self.second, self.before_exclusions = own.runner, first, []
                self._set_result(own.result)

        self.cancel_work_on_the_result()
        self.jobs.submit("open", "Swapping", lambda _: None, apply)

    def take_saved(self, inputs: Inputs, result: Result, path: Path | None) -> None:
        self._runner.release()
        self.inputs, self.settings, self.before_exclusions = inputs, result.settings, []
        self.second = None
        self._set_result(result, path)

    def _what_if(
        self,
        change: Callable[[Result, Progress], Result | None],
        on_error: Callable[[InputError], None] | None = None,
    ) -> None:
        asked_of = self.result

        def work(progress: Progress) -> Result | None:
            result = self.result
            is_meant = result is not None and same_run(result, asked_of, Aspect.BAG)
            return change(result, progress) if result and is_meant else None

        def apply(result: Result | None) -> None:
            if result is not None and self.result is not None:
                self.before_exclusions.append(self.result)
                self._set_result(result)

        self.jobs.cancel("check")
        self.ask(None)
        self.jobs.submit("what if", "Starting", work, apply, on_error)

    def _offering_mismatch(self, again: Callable[[], object]) -> Callable[[InputError], None]:
        """Give the handler that offers to accept a job's mismatch, and then to do it `again`."""

        def accept(notes: tuple[str, ...]) -> None:
            self.inputs = self.inputs.allowing(notes)
            if self.second is not None:
                self.second = replace(self.second, inputs=self.second.inputs.allowing(notes))
            again()

        def offer(error: InputError) -> None:
            if isinstance(error, MismatchError):
                # As a job, since the inputs must hold still while another one works.
                job = "open", "Starting", lambda _: error.notes, accept
                answers = {error.answers[0].words: lambda: self.jobs.submit(*job)}
                self.ask(Question(error.question, answers))

        return offer

    def _inputs_of(self, result: Result) -> Inputs:
        """With its own class vectors, whatever the dock now shows."""
        if reason := self.why_no_rerun():
            raise InputError(reason)
        return replace(self.inputs, guidance=result.class_vectors)

    def _next_step(self, result: Result, *, with_seeds: bool = True) -> _Step | None:
        """What a run leaves for later, so that its prediction shows at once."""
        if self.why_no_rerun():
            return None
        if not result.has_stand_ins:
            return lambda analysis, *given: analysis.with_stand_ins(*given)
        if result.evidence_is_due:
            return lambda analysis, *given: analysis.with_evidence(*given)
        if result is self.result and self.result_path:  # it stays as it was saved
            return None
        if result.decisive is None and result.evidence_method:
            return lambda analysis, *given: analysis.with_decisive_set(*given)
        if with_seeds and result.seeds is None and result.model:
            return lambda analysis, own, progress: analysis.with_seeds(own, SEEDS, progress)
        return None

    def _second_beside(self, first: Result | None, progress: Progress) -> SecondModel | None:
        second = self.second
        is_due = second and first and second.is_behind(first)
        return second.run_beside(first, progress) if second and first and is_due else second

    def _follow_up(self) -> None:
        def work(progress: Progress) -> Result | None:
            result = self.result
            step = result and self._next_step(result)
            return step(self.analysis_of(result), result, progress) if result and step else None

        self.jobs.drop_waiting("follow-up")
        if self.second and self.result and self.second.is_behind(self.result):
            title = "Running the second model"
            self.jobs.submit(
                "follow-up",
                title,
                lambda progress: self._second_beside(self.result, progress),
                self.take_second,
                self._offering_mismatch(self._follow_up),
                gives_way=True,
            )
        if self.result and self._next_step(self.result):
            self.jobs.submit("follow-up", "Explaining", work, self._take_if_any, gives_way=True)

    def _take_if_any(self, result: Result | None) -> None:
        if result is not None:
            self._set_result(result)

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
            if earlier and same_run(earlier, result, Aspect.BAG) and not result.scores and not path:
                result = replace(result, scores=earlier.scores)
            self._runner.remember(result)
            if earlier and self.display.map:
                name = renamed_map(self.display.map, earlier, result)
                if name != self.display.map:  # the canvas redraws for a new display
                    self.display = replace(self.display, map=name)
        path = self.result_path if result is earlier else path
        other = self.second.result if self.second and result and result.model else None
        if result is not None and result.other is not other:
            result = replace(result, other=other)
        self.result, self.result_path = result, path
        self.changed.emit()
        self._follow_up()
