"""The workspace: what is open, run and shown. Widgets display it, and forward intent to it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from psygnal import Signal

import napari_ttis as ttis
from napari_ttis.core.errors import InputError
from napari_ttis.core.geometry import check_fit
from napari_ttis.core.progress import Progress
from napari_ttis.core.result import Result
from napari_ttis.core.settings import VIEWS, Settings
from napari_ttis.io import suffixes
from napari_ttis.workspace.class_names import parse_class_names
from napari_ttis.workspace.display import Display
from napari_ttis.workspace.inputs import Inputs, unchanged_path
from napari_ttis.workspace.jobs import Jobs, Post
from napari_ttis.workspace.remembered import remember_model

if TYPE_CHECKING:
    from napari_ttis.core.pipeline import Analysis


class Workspace:
    """Methods return at once; their work runs in `jobs`, and `changed` follows."""

    changed = Signal()
    saved = Signal(Path)

    def __init__(self, post: Post) -> None:
        self.jobs = Jobs(post)
        self.inputs = Inputs()
        self.settings = Settings()
        self.device = "auto"
        self.display = Display()
        self.result: Result | None = None
        self._clustered: Result | None = None  # outlives `result` when only the model changes
        self._analysis: tuple[tuple[Any, ...], Analysis] | None = None

    def open(self, *paths: Path) -> None:
        """Open files by their suffixes, in an order in which they can be checked together."""
        for known, opener in (
            (suffixes.RESULTS, self.open_result),
            (suffixes.SLIDES, self.open_slide),
            (suffixes.EMBEDDINGS, self.open_embeddings),
            (suffixes.MODELS, self.open_model),
        ):
            for path in paths:
                if path.suffix.lower() in known:
                    opener(path)

    def open_slide(self, path: Path) -> None:
        def read() -> Inputs:
            inputs, result = self.inputs.with_slide(path), self.result
            # A slide of another name that does not fit simply takes the result's place.
            meant_for_it = result is not None and result.slide_id == suffixes.id_of(path)
            if inputs.slide and result and result.coords is not None and meant_for_it:
                check_fit(
                    result.coords, result.patch_size, inputs.slide.size, result.slide_id, path.name
                )
            return inputs

        self._change_inputs("Opening the slide", read)

    def open_embeddings(self, path: Path, patch_size: float | None = None) -> None:
        self._change_inputs(
            "Reading the embeddings", lambda: self.inputs.with_embeddings(path, patch_size)
        )

    def open_model(self, path: Path, choices: dict[str, Any] | None = None) -> None:
        """`choices`, the `class_names` and `options`, are remembered for this checkpoint."""

        def read() -> Inputs:
            inputs = self.inputs.with_model(path, choices)
            if choices and inputs.model is not None:
                remember_model(inputs.model.info)
            return inputs

        self._change_inputs("Loading the model", read)

    def revise_model(self, class_names: list[str] | None = None, **options: Any) -> None:
        """Change the open model's class names, or some of its options."""
        if self.inputs.model is not None and (source := self.inputs.model.info.source):
            info = self.inputs.model.info
            choices = {
                "class_names": class_names or info.class_names,
                "options": info.stated_options | options,
            }
            self.open_model(source.path, choices)

    def rename_classes(self, typed: str) -> None:
        try:
            self.revise_model(parse_class_names(typed))
        except InputError as error:
            self.jobs.failed.emit(str(error))

    def set_patch_size(self, size: float | None) -> None:
        if self.inputs.bag is not None and self.inputs.bag.source is not None:
            self.open_embeddings(self.inputs.bag.source.path, size)

    def close_inputs(self, *names: str) -> None:
        """Close some of "slide", "bag" and "model". The result stays."""
        closed: dict[str, Any] = dict.fromkeys(names)
        self._change_inputs("Closing", lambda: replace(self.inputs, **closed))

    def open_result(self, path: Path) -> None:
        def read(_: Progress) -> tuple[Result, Inputs]:
            result = ttis.load_result(path)
            slide = unchanged_path(result.slide.source if result.slide else None)
            return result, Inputs().with_slide(slide) if slide else Inputs()

        def show(read: tuple[Result, Inputs]) -> None:
            result, inputs = read
            self.result = self._clustered = result
            self.inputs, self.settings, self._analysis = inputs, result.settings, None
            self.changed.emit()

        def sources(_: Progress) -> Inputs:
            return self.inputs.with_sources_of(self.result) if self.result else self.inputs

        self.jobs.cancel("run", "ratio")
        self.jobs.submit("open", "Opening the result", read, show)
        # Second, so that the result shows before torch has loaded.
        self.jobs.submit("open", "Looking for its embeddings and model", sources, self._set_inputs)

    def save_result(self, path: Path) -> None:
        def write(_: Progress) -> Path:
            if self.result is None:
                raise InputError("There is no result to save. Press Run first.")
            ttis.save_result(self.result, path)
            return path

        self.jobs.submit("save", "Saving", write, self.saved.emit)

    def configure(self, **changes: Any) -> None:
        """Change settings for the next run."""
        self.settings = replace(self.settings, **changes)
        self.changed.emit()

    def set_device(self, device: str) -> None:
        if device != self.device:
            self.device, self._clustered = device, None
            self.changed.emit()

    def show(self, **changes: Any) -> None:
        self.display = replace(self.display, **changes)
        self.changed.emit()

    def show_map(self, name: str | None) -> None:
        """The first map takes the selections' place, since together they are hard to read."""
        views = self.display.views
        if (name is None) != (self.display.map is None):
            views = () if name else views or VIEWS
        self.show(map=name, views=views, hidden=False)

    def run(self) -> None:
        def work(progress: Progress) -> Result:
            return self._analysed(None).run(self.settings, reuse=self._clustered, progress=progress)

        self.jobs.cancel("run", "ratio")
        self.jobs.submit("run", "Starting", work, self._set_result)

    def set_ratio(self, ratio: float) -> None:
        """Change the ratio of the next run, and of the result on show, which keeps its clusters."""

        def work(progress: Progress) -> Result | None:
            result = self.result
            if result is None or self.why_ratio_is_fixed() or result.settings.ratio == ratio:
                return result
            settings = replace(result.settings, ratio=ratio)
            return self._analysed(result).run(settings, reuse=result, progress=progress)

        # An update under way is left to finish, or a drag would show nothing until it ends.
        self.jobs.drop_waiting("ratio")
        if self.result is not None or self.jobs.busy:
            self.jobs.submit("ratio", "Updating", work, self._set_result)
        self.configure(ratio=ratio)

    def why_ratio_is_fixed(self) -> str | None:
        result = self.result
        if result is None:
            return None
        if self.inputs.bag is None:
            return "Changing the ratio needs this result's embeddings, which are not open."
        if result.model is not None and self.inputs.model is None:
            return "Changing the ratio needs this result's model, which is not open."
        if result.class_source == "class vectors":
            return "Changing the ratio needs the class vectors that this result was made with."
        return None

    def notes(self) -> list[str]:
        """Warnings about what is on show."""
        slide, bag, model, result = (
            self.inputs.slide,
            self.inputs.bag,
            self.inputs.model,
            self.result,
        )
        notes = [*(bag.notes if bag else ()), *(model.info.notes if model else ())]
        patches = result or bag
        if result is not None:
            notes = list(result.notes)
            if slide is None and result.slide is not None:
                notes.append(
                    f"Showing a thumbnail: choose {result.slide.source.path.name} for detail."
                )
        if slide and patches and patches.slide_id != suffixes.id_of(slide.path):
            notes.append(
                f"The embeddings are named {patches.slide_id}, but the slide is "
                f"{slide.path.name}. Check that they belong together."
            )
        return notes

    def _change_inputs(self, title: str, read: Callable[[], Inputs]) -> None:
        self.jobs.cancel("run", "ratio")
        self.jobs.submit("open", title, lambda _: read(), self._set_inputs)

    def _set_inputs(self, inputs: Inputs) -> None:
        result = self.result
        self.inputs, self._analysis = inputs, None
        if result is not None and not inputs.made(result):
            result = None
        if result is not None and result.model is not None and inputs.model is not None:
            notes = [note for note in result.notes if note not in result.model.notes]
            info = inputs.model.info
            result = replace(
                result,
                model=info,
                class_names=inputs.model.class_names,
                notes=(*notes, *info.notes),
            )
        self._set_result(result)

    def _set_result(self, result: Result | None) -> None:
        if result is not None:
            slide = self.inputs.slide.info if self.inputs.slide else None
            if (
                slide is None
                and self.result
                and self.result.bag_fingerprint == result.bag_fingerprint
            ):
                slide = self.result.slide  # a saved result's thumbnail
            if slide is not result.slide:
                result = replace(result, slide=slide)
            self._clustered = result
        self.result = result
        self.changed.emit()

    def _analysed(self, like: Result | None) -> "Analysis":
        """The inputs, ready on the device: all rows, or those that took part in `like`."""
        from napari_ttis.core.pipeline import Analysis  # imports torch

        bag = self.inputs.bag
        if bag is None:
            raise InputError("Choose the slide's patch embeddings first.")
        keep = None if like is None or like.patches == len(bag) else like.clusters >= 0
        key = self.device, None if keep is None else keep.tobytes()
        if (
            self._analysis is None
            or self._analysis[0] != key
            or (like is None and self._analysis[1].fell_back)
        ):
            self._analysis = None  # frees the device first
            self._analysis = key, Analysis(bag, self.inputs.model, device=self.device, keep=keep)
        return self._analysis[1]
