"""Opening files into a workspace, finding their partners, and asking when in doubt."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import napari_ttis as ttis
from napari_ttis.case.pairing import embeddings_for, slides_for
from napari_ttis.case.placement import AUTO, MisfitError, misfit_of
from napari_ttis.core.correction import Correction
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress
from napari_ttis.core.result import Result
from napari_ttis.io.annotations import find_annotations
from napari_ttis.io.kinds import kind_of
from napari_ttis.workspace.explore.class_names import parse_class_names
from napari_ttis.workspace.explore.inputs import Inputs, unchanged_path
from napari_ttis.workspace.explore.request import Request

if TYPE_CHECKING:
    from napari_ttis.workspace.explore.state import Workspace


class Question(NamedTuple):
    text: str
    answers: dict[str, Request | None]
    """None leaves all as it is."""


class Files:
    def __init__(self, workspace: "Workspace") -> None:
        self._workspace = workspace
        self.question: Question | None = None
        self._latest_case: Request | None = None

    def open_paths(self, *paths: Path) -> None:
        kinds: dict[str, Any] = {kind_of(path) or "slide": path for path in paths}
        self.open(Request(**kinds))

    def open(self, request: Request) -> None:
        self._workspace.cancel_work_on_the_result()
        self.ask(None)
        if request.changes_the_pair:
            self._latest_case = request
        if request.result:
            self._open_result(request.result)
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
        self.ask(None)
        self._step(Request(), "Closing", lambda inputs: inputs.without(*names))

    def ask(self, question: Question | None) -> None:
        if question is not self.question:
            self.question = question
            self._workspace.changed.emit()

    def answer(self, request: Request | None) -> None:
        """A result on show is run again, on the patches as they then are."""
        if request is None:
            self.ask(None)
            return
        workspace = self._workspace
        has_run = workspace.result is not None and workspace.inputs.bag is not None
        self.open(replace(request, run=request.run or has_run))

    def revise_model(self, class_names: list[str] | None = None, **options: Any) -> None:
        """Change the open model's class names, or some of its options."""
        if (model := self._workspace.inputs.model) is not None and model.info.source:
            choices = {
                "class_names": class_names or model.output_names,
                "options": model.info.stated_options | options,
            }
            self.open(Request(model=model.info.source.path, choices=choices))

    def rename_classes(self, typed: str) -> None:
        try:
            self.revise_model(parse_class_names(typed))
        except InputError as error:
            self._workspace.jobs.failed.emit(str(error))

    def set_patch_size(self, size: float | None) -> None:
        if (bag := self._workspace.inputs.bag) is not None and bag.source is not None:
            path, correction = bag.source.path, bag.correction
            self.open(Request(embeddings=path, patch_size=size, correction=correction, pair=False))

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
            return inputs, result and inputs.fitted(result, correction)

        def offer_correction(error: InputError) -> None:
            if isinstance(error, MisfitError) and error.correction is not None:
                self.ask(_offer(error.correction, request))

        workspace.jobs.submit("open", title, work, workspace.take_inputs, offer_correction)

    def _open_result(self, path: Path) -> None:
        workspace = self._workspace

        def read(_: Progress) -> tuple[Inputs, Result | None]:
            result = ttis.load_result(path)
            inputs, info = Inputs(guidance=result.class_vectors), result.slide
            if info is not None and (slide := unchanged_path(info.source)):
                inputs = inputs.with_slide(slide, info.mpp if info.mpp_is_given else None)
            return inputs, inputs.fitted(result)

        def show(read: tuple[Inputs, Result]) -> None:
            workspace.take_saved(*read, path)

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
            self.ask(Question(text, dict(zip(names, requests, strict=True))))
        else:
            self._finish(request)

    def _finish(self, request: Request) -> None:
        """What must wait until slide and embeddings are both open."""
        workspace = self._workspace
        if path := request.annotations:
            self._step(request, "Reading the annotations", lambda now: now.with_annotations(path))
        if request.changes_the_pair:
            workspace.jobs.submit("open", "Checking the alignment", self._doubts, self.ask)
        if request.run:
            workspace.run(without_model=request.without_model)
        if not request.annotations and request.changes_the_pair:
            # Last, so that a bad file that nobody asked for holds nothing up.
            self._step(request, "Looking for annotations", _with_own_annotations)

    def _doubts(self, _: Progress) -> Question | None:
        workspace = self._workspace
        slide, patches = workspace.inputs.slide, workspace.inputs.bag or workspace.result
        misfit = slide and patches and misfit_of(patches)
        if not slide or not misfit or misfit.correction is None:
            return None
        mpp = slide.mpp if slide.mpp_is_given else None
        return _offer(misfit.correction, Request(slide=slide.path, mpp=mpp, pair=False))


def _offer(correction: Correction, request: Request) -> Question:
    words = correction.in_words()
    return Question(
        "A correction would put the patches on the tissue.",
        {words[0].upper() + words[1:]: replace(request, correction=AUTO)},
    )


def _with_own_annotations(inputs: Inputs) -> Inputs:
    if inputs.slide is None or inputs.annotations is not None:
        return inputs
    found = find_annotations(inputs.slide.path)
    return inputs.with_annotations(found[0]) if len(found) == 1 else inputs
