"""Opening files into a workspace: in what order, with which partners, and when to ask."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import napari_ttis as ttis
from napari_ttis.case.loading import (
    check_scan,
    could_be_mistaken,
    given_mpp,
    is_same_scan,
    load_case,
)
from napari_ttis.case.pairing import embeddings_for, slides_for
from napari_ttis.case.placement import AUTO, MisfitError, misfit_of
from napari_ttis.core.bag import Bag
from napari_ttis.core.correction import Correction
from napari_ttis.core.errors import InputError, QuestionError
from napari_ttis.core.mismatch import mismatches_among
from napari_ttis.core.progress import Progress
from napari_ttis.core.provenance import SlideInfo, options_text
from napari_ttis.core.result import Result
from napari_ttis.io.annotations import find_annotations
from napari_ttis.io.files import unchanged_path
from napari_ttis.io.ids import same_id
from napari_ttis.io.kinds import kind_of
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.suffixes import id_of
from napari_ttis.workspace.explore.inputs import Inputs, remember_choices
from napari_ttis.workspace.explore.runs import Question, Runs


@dataclass(frozen=True, kw_only=True)
class Request:
    """Files or objects to open together, named as `kind_of` names them, and how to read them."""

    result: Path | Result | None = None
    slide: Path | Slide | None = None
    embeddings: Path | Bag | None = None
    model: Any = None
    """What `open_model` takes."""
    second_model: Any = None
    second_choices: dict[str, Any] | None = None
    second_embeddings: Path | Bag | None = None
    scores: tuple[Any, ...] = ()
    """Each is what `scores_for` takes."""
    annotations: Path | None = None
    vectors: Path | None = None
    aligned: Path | None = None
    mpp: float | None = None
    patch_size: float | None = None
    correction: Correction | str | None = None
    choices: dict[str, Any] | None = None
    """The model's `class_names` and `options`, which are remembered for this checkpoint."""
    pair: bool = True
    """Whether to look for the files that belong with these. Objects have none."""
    run: bool = False
    allow_mismatch: bool = False

    @property
    def changes_the_pair(self) -> bool:
        return bool(self.result or self.slide or self.embeddings)

    def displaces(self, patches: Bag | Result, inputs: Inputs) -> bool:
        """A slide that comes alone, and has embeddings of its own, is a new case."""
        slide = self.slide if self.pair and not (self.embeddings or self.result) else None
        # Patches made in Python have no file name to go by; a known slide is compared itself.
        is_judged_by_name = isinstance(patches, Bag) or (patches.embeddings and not patches.slide)
        if not isinstance(slide, Path) or inputs.slide is not None or not is_judged_by_name:
            return False
        return not same_id(patches.slide_id, slide.name) and self._slide_has_embeddings

    @cached_property
    def _slide_has_embeddings(self) -> bool:
        """Searched once, so that a bag and its result get the same answer from a slow disk."""
        return isinstance(self.slide, Path) and bool(embeddings_for(self.slide))

    def steps(self) -> Iterator[tuple[str, Callable[[Inputs], Inputs]]]:
        """What to read, by title, in an order in which the files can be checked together."""
        if self.slide:
            yield "Opening the slide", partial(self._with_slide, self.slide)
        if self.embeddings:
            yield "Reading the embeddings", partial(self._with_embeddings, self.embeddings)
        elif self.model is not None:
            yield "Loading the model", partial(self._with_model, self.model)
        if self.vectors or self.aligned:
            yield "Reading the class vectors", self._with_vectors

    def _with_slide(self, path: Path | Slide, inputs: Inputs) -> Inputs:
        if self.embeddings or (inputs.bag and self.displaces(inputs.bag, inputs)):
            inputs = inputs.without("bag")
        return load_case(inputs, slide=path, mpp=self.mpp, correction=self.correction)

    def _with_embeddings(self, path: Path | Bag, inputs: Inputs) -> Inputs:
        # Embeddings that come alone, and have another slide of their own, are a new case.
        slide = inputs.slide if self.pair and not self.slide else None
        if (
            slide
            and isinstance(path, Path)
            and not same_id(id_of(path), slide.path.name)
            and slides_for(path)
        ):
            inputs = inputs.without("slide")
        # Without a slide, an automatic correction waits for the one that is found next.
        correction = self.correction if inputs.slide or self.correction != AUTO else None
        inputs = load_case(
            inputs, embeddings=path, patch_size=self.patch_size, correction=correction
        )
        if self.model is None:
            return inputs.checked("close the model first")
        # In one step, so that neither is checked against the other's forerunner.
        return self._with_model(self.model, inputs)

    def _with_model(self, given: Any, inputs: Inputs) -> Inputs:
        inputs = inputs.with_model(given, self.choices)
        if self.choices and isinstance(given, Path) and inputs.model is not None:
            remember_choices(inputs.model)
        return inputs

    def with_second_model(self, inputs: Inputs) -> Inputs:
        if self.second_embeddings is not None:
            own = inputs.bag
            inputs = load_case(inputs, embeddings=self.second_embeddings)
            if (
                own
                and inputs.bag
                and own.source
                and inputs.bag.source
                and not same_id(own.slide_id, inputs.bag.slide_id)
            ):
                raise InputError(
                    f"The second embeddings are named {inputs.bag.slide_id}, but the first "
                    f"{own.slide_id}. Two models are compared on one slide."
                )
        return inputs.with_model(self.second_model, self.second_choices)

    def _with_vectors(self, inputs: Inputs) -> Inputs:
        guidance = ttis.load_class_vectors(self.vectors) if self.vectors else None
        return load_case(inputs, guidance=guidance, aligned=self.aligned)


class Files:
    """Opens and closes a workspace's files, each in a job of its own so that it shows at once."""

    def __init__(self, workspace: Runs) -> None:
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
            self._open_result(request.result)
        if request.allow_mismatch:
            self._step(request, "Starting", lambda inputs: replace(inputs, allowed=True))
        for title, read in request.steps():
            self._step(request, title, read)
        if request.pair and request.changes_the_pair:
            search = partial(self._partners, request)
            self._workspace.jobs.submit("open", "Looking for partners", search, self._follow_up)
        else:
            self._finish(request)

    def close(self, *names: str) -> None:
        """Close some of the fields of `Inputs`. The result stays."""
        self._workspace.cancel_work_on_the_result()
        self._workspace.ask(None)
        self._step(Request(), "Closing", lambda inputs: inputs.without(*names))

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
            return Request(choices=choices)._with_model(_reopened(model), second.inputs)

        self._workspace.compare_with(read)

    def revise_model(self, class_names: list[str] | None = None, **options: Any) -> None:
        """Change the open model's class names, or some of its options."""
        if (model := self._workspace.inputs.model) is not None:
            choices = {
                "class_names": class_names or model.output_names,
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

    def _step(self, request: Request, title: str, read: Callable[[Inputs], Inputs]) -> None:
        workspace = self._workspace

        def work(_: Progress) -> tuple[Inputs, Result | None]:
            inputs = read(workspace.inputs)
            is_for_result = inputs.slide is not workspace.inputs.slide and not request.embeddings
            correction = request.correction if is_for_result else None
            result = workspace.result
            if result and request.displaces(result, workspace.inputs):
                return inputs, None
            is_meant_for_it = request.result is not None or not request.embeddings
            if result and inputs.slide and is_meant_for_it:
                _refuse_namesake(result, inputs.slide.info)
            return inputs, result and inputs.fitted(result, correction)

        def offer_a_way_on(error: InputError) -> None:
            if isinstance(error, MisfitError) and error.correction is not None:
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

        self._workspace.compare_with(request.with_second_model, ask)

    def _open_result(self, given: Path | Result) -> None:
        workspace = self._workspace

        def read(_: Progress) -> tuple[Inputs, Result | None]:
            result = given if isinstance(given, Result) else ttis.load_result(given)
            inputs = Inputs(guidance=result.class_vectors).allowing(mismatches_among(result.notes))
            info = result.slide
            if info is not None and (slide := unchanged_path(info.source)):
                inputs = load_case(inputs, slide=slide, mpp=given_mpp(info))
            return inputs, inputs.fitted(result)

        def show(read: tuple[Inputs, Result]) -> None:
            workspace.take_saved(*read, given if isinstance(given, Path) else None)

        workspace.jobs.submit("open", "Opening the result", read, show)
        # Second, so that the result shows before torch has loaded.
        self._step(
            Request(),
            "Looking for its embeddings and model",
            lambda inputs: inputs.with_sources_of(workspace.result) if workspace.result else inputs,
        )

    def _partners(self, request: Request, _: Progress) -> tuple[Request, str, list[Path]]:
        """The request, the kind of file that is still missing, and the candidates for it."""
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
        """What must wait until slide and embeddings are both open."""
        workspace = self._workspace
        if path := request.annotations:
            self._step(request, "Reading the annotations", partial(load_case, annotations=path))
        if request.changes_the_pair:
            workspace.jobs.submit("open", "Checking the alignment", self._doubts, workspace.ask)
        if request.run:
            workspace.run()
        if request.second_model is not None:
            self._compare(request)
        for scores in request.scores:
            workspace.add_scores(scores)
        if not request.annotations and request.changes_the_pair:
            # Last, so that a bad file that nobody asked for holds nothing up.
            self._step(request, "Looking for annotations", _with_own_annotations)
        if request.changes_the_pair:
            workspace.jobs.submit("open", "Starting", lambda _: None, self._ask_again)

    def _ask_again(self, _: None) -> None:
        if self._unanswered is not None and self._workspace.question is None:
            self.open(self._unanswered)

    def _doubts(self, _: Progress) -> Question | None:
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
            """A result on show is run again, on the patches as they then are."""
            has_run = self._workspace.result and self._workspace.inputs.bag
            self.open(replace(request, run=request.run or bool(has_run)))

        return Question(text, {words: partial(take, one) for words, one in answers.items()})


def _with_answer(choices: dict[str, Any] | None, keywords: dict[str, Any]) -> dict[str, Any]:
    earlier = choices or {}
    return earlier | {"options": earlier.get("options", {}) | keywords["options"]}


def _refuse_namesake(result: Result, slide: SlideInfo) -> None:
    """Refuse a scan that has the name and size of the result's own, but other pixels."""
    known = result.slide
    if known and could_be_mistaken(known, slide) and not is_same_scan(known, slide):
        check_scan(result, slide)


def _reopened(model: Any) -> Any:
    """What to open, to change a model's names: its checkpoint, or itself, but never its code."""
    from napari_ttis.core.own_model import OwnModel  # torch is loaded by now

    return model if isinstance(model, OwnModel) else model.info.source.path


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
