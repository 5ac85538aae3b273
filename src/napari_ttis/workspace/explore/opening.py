"""Opening files into a workspace: in what order, with which partners, and when to ask."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_ttis.case.loading import (
    given_mpp,
    load_case,
)
from napari_ttis.case.pairing import embeddings_for, slides_for
from napari_ttis.case.placement import AUTO, MisfitError, ResolutionError, misfit_of
from napari_ttis.case.slide_index import SlideIndex
from napari_ttis.core.errors import InputError, QuestionError
from napari_ttis.core.model.mismatch import mismatches_among
from napari_ttis.core.model.number_heads import number_head
from napari_ttis.core.progress import Progress
from napari_ttis.core.records.correction import Correction
from napari_ttis.core.records.provenance import HEAD, options_text
from napari_ttis.core.records.result import Result
from napari_ttis.io.annotations import find_annotations
from napari_ttis.io.files import unchanged_path
from napari_ttis.io.kinds import kind_of
from napari_ttis.io.results import load_result
from napari_ttis.workspace.alias import under_alias
from napari_ttis.workspace.explore.inputs import Inputs
from napari_ttis.workspace.explore.messages import Question
from napari_ttis.workspace.explore.request import Opened, Read, Request, reading

if TYPE_CHECKING:
    from napari_ttis.workspace.explore.state import Workspace


class Files:
    """Opens and closes a workspace's files, each in a job of its own so that it shows at once."""

    def __init__(self, workspace: "Workspace") -> None:
        self._workspace = workspace
        self._latest_case: Request | None = None
        self._unanswered: Request | None = None
        """The model that was asked about. The next case brings the question back."""

    def open_paths(self, *paths: Path) -> None:
        kinds: dict[str, Any] = {kind_of(path) or "slide": path for path in paths}
        self.open(Request(**kinds))

    def open(self, request: Request) -> None:
        self._workspace.cancel_work_on_the_result()
        self._workspace.ask(None)
        if request.changes_the_pair:
            self._latest_case = request
        if request.model is not None or request.result is not None:
            self._unanswered = None
        if request.result:
            self._open_result(request.result, request.saved_as, request.alias)
        if request.allow_mismatch:
            self._step(request, "Starting", reading(partial(replace, allowed=True)))
        for title, read in request.steps():
            self._step(request, title, read)
        if request.pair and request.changes_the_pair:
            search = partial(self._partners, request)
            self._workspace.jobs.submit("open", "Looking for partners", search, self._follow_up)
        else:
            self._finish(request)

    def open_other_slide(self, slide_id: str) -> None:
        """Open another of the patient's slides: its saved result, or else its files, to run."""
        workspace = self._workspace
        result, saved_as, shown = workspace.result, workspace.first.saved_as, workspace.inputs.slide
        slides = result.patient.slides if result and result.patient else ()
        embeddings = next((one.embeddings for one in slides if one.slide_id == slide_id), None)

        def find(_: Progress) -> Request:
            if saved_as and (saved := saved_as.parent / f"{slide_id}.ttis").is_file():
                return Request(result=saved)
            if embeddings is None or not embeddings.exists():
                raise InputError(f"Neither the result nor the embeddings of {slide_id} were found.")
            slide = shown and SlideIndex(shown.path.parent).find(slide_id)
            return Request(slide=slide, embeddings=embeddings, run=True)

        def open_in_place(request: Request) -> None:
            # Embeddings that come without their slide would be drawn on the one that is open.
            self.close("slide", "bag", "annotations")
            self.open(request)

        workspace.jobs.submit("open", "Looking for the slide", find, open_in_place)

    def close(self, *names: str) -> None:
        """Close some of the fields of `Inputs`. The result stays."""
        self._workspace.cancel_work_on_the_result()
        self._workspace.ask(None)
        self._step(Request(), "Closing", reading(lambda inputs: inputs.without(*names)))

    def close_all(self) -> None:
        self._workspace.jobs.cancel()
        self._unanswered = None
        self._workspace.jobs.submit(
            "open", "Closing", lambda _: (Inputs(), None), self._workspace.take_inputs
        )

    def rename_second_classes(self, typed: str) -> None:
        if (second := self._workspace.second) is None or (model := second.inputs.model) is None:
            return

        def read(_: Inputs) -> Inputs:
            choices = {
                "class_names": parse_class_names(typed),
                "options": model.info.stated_options,
            }
            return Request(choices=choices).with_model(_reopened(model), second.inputs)

        self._workspace.comparison.open(read)

    def revise_model(self, class_names: list[str] | None = None, **options: Any) -> None:
        """Change the open model's class names, or some of its options."""
        if (model := self._workspace.inputs.model) is not None:
            earlier = () if number_head(options.get(HEAD)) else model.output_names
            choices = {
                "class_names": class_names or earlier,
                "options": model.info.stated_options | options,
            }
            self.open(Request(model=_reopened(model), choices=choices))

    def rename_classes(self, typed: str) -> None:
        try:
            self.revise_model(parse_class_names(typed))
        except InputError as error:
            self._workspace.jobs.failed.emit(str(error))

    def set_patch_size(self, size: float | None) -> None:
        if (bag := self._workspace.inputs.bag) is None:
            return
        request = Request(embeddings=bag, patch_size=size, pair=False)
        if bag.source is not None and not self._workspace.inputs.is_bag_given:
            request = replace(request, embeddings=bag.source.path, correction=bag.correction)
        self.open(request)

    def set_mpp(self, mpp: float | None) -> None:
        if (slide := self._workspace.inputs.slide) is not None:
            self.open(Request(slide=slide.path, mpp=mpp))

    def _step(self, request: Request, title: str, read: Read) -> None:
        """Queue one step of a request, and turn what it cannot decide into a question."""
        workspace = self._workspace

        def work(_: Progress) -> Opened:
            return read(workspace.inputs, workspace.first.result)

        def offer_a_way_on(error: InputError) -> None:
            if isinstance(error, ResolutionError):
                answers = {e.words: replace(request, correction=e.typed) for e in error.possible}
                self._workspace.ask(self._question(error.question, answers))
            elif isinstance(error, MisfitError) and error.correction is not None:
                self._workspace.ask(self._offer(error.correction, request))
            elif isinstance(error, QuestionError):
                self._ask_about_model(error, request)

        workspace.jobs.submit("open", title, work, workspace.take_inputs, offer_a_way_on)

    def _ask_about_model(self, error: QuestionError, request: Request) -> None:
        self._unanswered = waiting = replace(
            request,
            result=None,
            slide=None,
            embeddings=None,
            vectors=None,
            aligned=None,
            pair=False,
        )
        if request.changes_the_pair:
            # The slide opens meanwhile, and the question comes back with its predictions.
            later: dict[str, Any] = {
                "model": None,
                "second_model": None,
                "scores": (),
                "run": False,
            }
            self.open(replace(request, choices=None, **later))
            self._unanswered = waiting
            return

        def take(keywords: dict[str, Any]) -> None:
            self.open(replace(waiting, choices=_with_answer(waiting.choices, keywords)))

        self._workspace.ask(self._model_question(error, take))

    def _model_question(
        self, error: QuestionError, take: Callable[[dict[str, Any]], None]
    ) -> Question:
        def give_up() -> None:
            self._unanswered = None

        answers = {}
        for words, keywords in error.answers:
            about, *predictions = words.splitlines()
            lines = [about, options_text(keywords["options"]), *predictions]
            answers["\n".join(lines)] = partial(take, keywords)
        return Question(error.question, {**answers, "Do not open it": give_up})

    def _compare(self, request: Request) -> None:
        def take(keywords: dict[str, Any]) -> None:
            choices = _with_answer(request.second_choices, keywords)
            self._compare(replace(request, second_choices=choices))

        def ask(error: QuestionError) -> None:
            self._workspace.ask(self._model_question(error, take))

        self._workspace.comparison.open(request.with_second_model, ask)

    def _open_result(self, given: Path | Result, saved_as: Path | None, alias: str | None) -> None:
        workspace = self._workspace

        def read(_: Progress) -> tuple[Inputs, Result | None]:
            result = given if isinstance(given, Result) else load_result(given)
            inputs = Inputs(guidance=result.class_vectors).allowing(mismatches_among(result.notes))
            info = result.slide
            if info is not None and (slide := unchanged_path(info.source)):
                inputs = load_case(inputs, slide=slide, mpp=given_mpp(info))
            if alias is None:
                return inputs, inputs.attach_result(result)
            inputs, result = under_alias(inputs.with_sources_of(result), result, alias)
            return inputs, result

        def show(read: tuple[Inputs, Result]) -> None:
            workspace.take_saved(*read, given if isinstance(given, Path) else saved_as)

        workspace.jobs.submit("open", "Opening the result", read, show)
        if alias is None:
            # This is a job of its own, so that the result shows before torch has loaded.
            self._step(Request(), "Looking for its embeddings and model", _with_sources)

    def _partners(self, request: Request, _: Progress) -> tuple[Request, str, list[Path]]:
        """Give the request, the kind of file that is still missing, and the candidates for it."""
        slide, bag = self._workspace.inputs.slide, self._workspace.inputs.bag
        if slide is not None and bag is None and self._workspace.result is None:
            return request, "embeddings", embeddings_for(slide.path)
        if slide is None and bag is not None and bag.source is not None and not request.result:
            return request, "slide", slides_for(bag.source.path)
        return request, "", []

    def _follow_up(self, found: tuple[Request, str, list[Path]]) -> None:
        request, kind, candidates = found
        if request is not self._latest_case:
            return  # its partner would open on top of what was asked for since
        rest = replace(request, result=None, slide=None, embeddings=None, model=None, pair=False)
        requests = [replace(rest, **dict[str, Any]({kind: path})) for path in candidates]
        if len(requests) == 1:
            self.open(requests[0])
        elif requests:
            common = os.path.commonpath(candidates)
            names = [str(path.relative_to(common)) for path in candidates]
            text = f"Several files have this name. Which {kind} should open?"
            self._workspace.ask(self._question(text, dict(zip(names, requests, strict=True))))
        else:
            self._finish(request)

    def _finish(self, request: Request) -> None:
        """Queue what must wait until the slide and the embeddings are both open."""
        workspace = self._workspace
        if path := request.annotations:
            self._step(
                request, "Reading the annotations", reading(partial(load_case, annotations=path))
            )
        if request.changes_the_pair:
            workspace.jobs.submit(
                "open", "Checking the alignment", self._check_alignment, workspace.ask
            )
        if request.run:
            workspace.run()
        if request.second_model is not None:
            self._compare(request)
        for scores in request.scores:
            workspace.add_scores(scores)
        if not request.annotations and request.changes_the_pair:
            # Last, so that a bad file that nobody asked for holds nothing up.
            self._step(request, "Looking for annotations", reading(_with_own_annotations))
        if request.changes_the_pair:
            workspace.jobs.submit("open", "Starting", lambda _: None, self._ask_again)

    def _ask_again(self, _: None) -> None:
        if self._unanswered is not None and self._workspace.question is None:
            self.open(self._unanswered)

    def _check_alignment(self, _: Progress) -> Question | None:
        workspace = self._workspace
        slide, patches = workspace.inputs.slide, workspace.inputs.bag or workspace.result
        misfit = slide and patches and misfit_of(patches)
        if not slide or not misfit or misfit.correction is None:
            return None
        request = Request(slide=slide.path, mpp=given_mpp(slide), pair=False)
        return self._offer(misfit.correction, request)

    def _offer(self, correction: Correction, request: Request) -> Question:
        words = correction.in_words()
        answers = {words[0].upper() + words[1:]: replace(request, correction=AUTO)}
        return self._question("A correction would put the patches on the tissue.", answers)

    def _question(self, text: str, answers: dict[str, Request]) -> Question:
        def take(request: Request) -> None:
            """Open it, and run a result that is on show again on the patches as they then are."""
            has_run = self._workspace.result and self._workspace.inputs.bag
            self.open(replace(request, run=request.run or bool(has_run)))

        return Question(text, {words: partial(take, one) for words, one in answers.items()})


def _with_answer(choices: dict[str, Any] | None, keywords: dict[str, Any]) -> dict[str, Any]:
    earlier = choices or {}
    return earlier | {"options": earlier.get("options", {}) | keywords["options"]}


def _reopened(model: Any) -> Any:
    """Give what to open to rename a model's classes, which must never run its code again."""
    from napari_ttis.core.model.own_model import OwnModel  # torch is loaded by now

    return model if isinstance(model, OwnModel) else model.info.source.path


def _with_sources(inputs: Inputs, result: Result | None) -> Opened:
    if result is None:
        return inputs, None
    inputs = inputs.with_sources_of(result)
    return inputs, inputs.attach_result(result)


def _with_own_annotations(inputs: Inputs) -> Inputs:
    if inputs.slide is None or inputs.annotations is not None:
        return inputs
    found = find_annotations(inputs.slide.path)
    return load_case(inputs, annotations=found[0]) if len(found) == 1 else inputs


def parse_class_names(typed: str) -> list[str]:
    """Read "LUAD, LSCC", or "1 = LSCC; 0 = LUAD". In the second form, names may hold commas."""
    numbered = re.split(r"(?:^|[,;])\s*(\d+)\s*[=:]", typed)
    if numbered[0] or len(numbered) == 1:
        return [
            name.strip()
            for name in typed.strip(",; ").split(";" if ";" in typed.strip("; ") else ",")
        ]
    numbers = [int(number) for number in numbered[1::2]]
    if sorted(numbers) != list(range(len(numbers))):
        raise InputError(
            f"The classes are numbered {', '.join(map(str, numbers))}. Number each once, "
            "from 0, or just list the names in the model's order."
        )
    return [name.strip(",; ") for _, name in sorted(zip(numbers, numbered[2::2], strict=True))]
