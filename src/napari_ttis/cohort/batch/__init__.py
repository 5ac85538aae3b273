"""Run TTIS on many slides, and save the results in one folder."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_ttis.case.bag_files import Neighbours
from napari_ttis.cohort.batch.changes import digest, stamp
from napari_ttis.cohort.batch.folder import Key, ResultFolder
from napari_ttis.cohort.batch.recipe import Done, Job, Recipe, compute, read, save
from napari_ttis.cohort.folds import Fold, assign
from napari_ttis.cohort.read_ahead import readers_for
from napari_ttis.cohort.reading import SlideFinder
from napari_ttis.cohort.workers import Workers
from napari_ttis.core.errors import InputError, OutputError
from napari_ttis.core.model.mismatch import Extraction
from napari_ttis.core.suffixes import store_of
from napari_ttis.io.embeddings import read_embeddings
from napari_ttis.io.overwriting import sole_writer
from napari_ttis.io.results import is_marked

__all__ = ["Batch", "Done", "Recipe"]


class Batch:
    """Work out which slides need a run, without opening their files, and then run them."""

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
        finder, neighbours = SlideFinder(slides, aligned), Neighbours()
        assigned = assign(folds, files) if folds else {}
        self._recipe, self._folder = recipe, ResultFolder(out.expanduser().absolute(), recipe)
        self._keys: dict[Job, Key] = {}
        self._faults: dict[str, InputError] = {}
        self.statuses: Counter[str] = Counter()
        """This counts the slides that are held out, trained on and unknown."""

        self._files = files
        self._as_before: set[str] = set()
        """These slides' results are in order but for this run's recipe."""
        recipes = {fold: recipe.digest(fold) for fold in (None, *recipe.models)}
        for slide_id, file in files.items():
            split_status = assigned[slide_id].split_status if folds else None
            self.statuses.update([split_status.status] if split_status else [])
            try:
                found = finder.find(slide_id, file)
            except InputError as error:
                self._faults[slide_id] = error
                continue
            lacks_slide = slides is not None and found.slide is None
            target = self._folder.target(slide_id)
            job = Job(slide_id, found, target, lacks_slide, split_status)
            others = stamp(filter(None, [found.slide, found.aligned and store_of(found.aligned)]))
            # The embeddings have their own digest, to tell changed data from a changed recipe.
            key = Key(
                stamp([store_of(file), *neighbours.of(file)]),
                digest(job, recipes[job.fold], others),
            )
            if (earlier := self._folder.key_of(slide_id)) != key:
                self._keys[job] = key
                if earlier and earlier.embeddings == key.embeddings and not is_marked(target):
                    self._as_before.add(slide_id)
        self.unfinished = {job.slide_id for job in self._keys} | self._faults.keys()

    def run(self, workers: Workers, tell: Callable[[str, Done | InputError], None]) -> None:
        """Tell each slide's outcome. However it ends, list the folder's results in a table."""
        with sole_writer(self._folder.path):
            self._folder.check(redone=self.unfinished)
            to_do = len(self.unfinished)
            try:
                for slide_id in self._files:
                    self._folder.mark(slide_id, is_out_of_date=slide_id in self.unfinished)
                self._compute(workers, tell)
            except BaseException:
                with suppress(OutputError):  # what stopped the run matters more
                    self._folder.write_table()
                raise
            if len(self.unfinished) == to_do:
                # Every slide was refused, so the folder still holds its earlier recipe, whole.
                for slide_id in self._as_before:
                    self._folder.mark(slide_id, is_out_of_date=False)
            self._folder.write_table()

    def _with_first(self) -> Recipe:
        """Let the first slide stand for the training, as far as the model does not record that."""
        if not (self._keys and self._recipe.models and len(self._files) > 1):
            return self._recipe
        info = next(iter(self._recipe.models.values())).info
        try:
            bag = read_embeddings(next(iter(self._files.values())))
        except InputError:  # it will fail by name
            return self._recipe
        encoder = None if info.encoder else bag.encoder
        microns = None if info.patch_microns else bag.stated_microns
        return replace(self._recipe, first=Extraction(bag.slide_id, encoder, microns))

    def _compute(self, workers: Workers, tell: Callable[[str, Done | InputError], None]) -> None:
        for slide_id, fault in self._faults.items():
            tell(slide_id, fault)

        def record(job: Job, outcome: Done | InputError) -> None:
            if not isinstance(outcome, InputError):
                self._folder.add(job.slide_id, self._keys[job], outcome)
                self.unfinished.discard(job.slide_id)
            tell(job.slide_id, outcome)

        with workers:
            workers.for_each(
                compute,
                self._keys,
                self._with_first(),
                read=read,
                save=save,
                tell=record,
                readers=readers_for(job.files.embeddings for job in self._keys),
            )
