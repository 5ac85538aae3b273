"""TTIS on many slides, into one folder."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from napari_ttis.case.bag_files import AlignedFiles, Neighbours, embedding_files
from napari_ttis.case.slide_index import SlideIndex
from napari_ttis.cohort.batch.changes import digest, stamp
from napari_ttis.cohort.batch.folder import ResultFolder
from napari_ttis.cohort.batch.recipe import Done, Job, Recipe, compute, model_id, read
from napari_ttis.cohort.folds import Fold, assign
from napari_ttis.cohort.workers import Workers
from napari_ttis.core.errors import InputError, OutputError
from napari_ttis.core.own_model import OwnModel
from napari_ttis.io.model_code import ModelCode, open_model
from napari_ttis.io.suffixes import store_of
from napari_ttis.models.base import MilModel

__all__ = ["Batch", "Done", "Recipe", "embedding_files", "models_of"]


def models_of(
    given: list[Fold] | Path | ModelCode | None, choices: dict[str, Any]
) -> dict[int | None, MilModel | OwnModel]:
    """Load the one checkpoint, or each fold's. `choices` go to `load_model`."""
    if not isinstance(given, list):
        return {None: open_model(given, **choices)} if given else {}
    first, *others = models = [open_model(fold.checkpoint, **choices) for fold in given]
    for other in others:
        if other.class_names != first.class_names:
            raise InputError(
                f"{first.info.name} has the classes {', '.join(first.class_names)}, but "
                f"{other.info.name} has {', '.join(other.class_names)}. Keep the folds of one "
                "training in a folder of their own."
            )
    return {fold.number: model for fold, model in zip(given, models, strict=True)}


class Batch:
    """Making one works out which slides need work, and opens none of their files."""

    def __init__(
        self,
        files: dict[str, Path],
        out: Path,
        recipe: Recipe,
        *,
        slides: Path | None = None,
        aligned: Path | None = None,
        folds: list[Fold] | None = None,
    ) -> None:
        index, neighbours = SlideIndex(slides) if slides else None, Neighbours()
        seconds = AlignedFiles(aligned) if aligned else None
        assigned = assign(folds, files) if folds else {}
        self._recipe, self._folder = recipe, ResultFolder(out.expanduser().absolute())
        self._keys: dict[Job, str] = {}
        self._faults: dict[str, InputError] = {}
        self.statuses: Counter[str] = Counter()
        """How many slides are held out, trained on and unknown."""

        self._slide_ids = list(files)
        recipes = {fold: recipe.digest(fold) for fold in (None, *recipe.models)}
        self._digest = digest(list(recipes.values()))
        for slide_id, file in files.items():
            split_status = assigned[slide_id].split_status if folds else None
            self.statuses.update([split_status.status] if split_status else [])
            try:
                slide = index.find(slide_id) if index else None
                second = seconds.of(slide_id) if seconds else None
            except InputError as error:
                self._faults[slide_id] = error
                continue
            lacks_slide = index is not None and slide is None
            target = self._folder.target(slide_id)
            job = Job(slide_id, file, target, slide, lacks_slide, split_status, second)
            others = filter(None, [slide, second and store_of(second)])
            inputs = [store_of(file), *neighbours.of(file), *others]
            key = digest(job, recipes[job.fold], stamp(inputs))
            if not self._folder.is_current(slide_id, key):
                self._keys[job] = key
        self.unfinished = {job.slide_id for job in self._keys} | self._faults.keys()

    def run(self, workers: Workers, tell: Callable[[str, Done | InputError], None]) -> None:
        """Tell each slide's outcome. However it ends, list the folder's results in a table."""
        with self._folder.claimed(self._digest, self._slide_ids):
            try:
                for slide_id in self._slide_ids:
                    self._folder.mark(slide_id, is_out_of_date=slide_id in self.unfinished)
                self._compute(workers, tell)
            except BaseException:
                with suppress(OutputError):  # what stopped the run matters more
                    self._folder.write_table()
                raise
            self._folder.write_table()

    def other_models(self) -> Counter[str]:
        """After the run: how many results in the folder are of each model but this run's."""
        own = {model_id(model.info) for model in self._recipe.models.values()} or {""}
        listed = self._folder.models()
        return Counter(
            f"{name} ({key})" if key else "no model" for name, key in listed if key not in own
        )

    def _compute(self, workers: Workers, tell: Callable[[str, Done | InputError], None]) -> None:
        for slide_id, fault in self._faults.items():
            tell(slide_id, fault)
        with (
            workers,
            closing(workers.map(compute, self._keys, self._recipe, read=read)) as outcomes,
        ):
            for job, outcome in outcomes:
                if not isinstance(outcome, InputError):
                    self._folder.add(job.slide_id, self._keys[job], outcome)
                    self.unfinished.discard(job.slide_id)
                tell(job.slide_id, outcome)
