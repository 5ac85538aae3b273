"""Run TTIS on many slides, and save the results in one folder."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_ttis.case.bag_files import Neighbours
from napari_ttis.cohort.batch import patients
from napari_ttis.cohort.batch.changes import digest, stamp
from napari_ttis.cohort.batch.folder import Key, ResultFolder, results_in
from napari_ttis.cohort.batch.patients import PatientDone, PatientJob
from napari_ttis.cohort.batch.recipe import Done, Job, Recipe
from napari_ttis.cohort.folds import Fold, assign
from napari_ttis.cohort.read_ahead import readers_for
from napari_ttis.cohort.reading import SlideFinder
from napari_ttis.cohort.slide_patients import check_names_a_patient, find_patients, patient_lookup
from napari_ttis.cohort.workers import Workers
from napari_ttis.core.errors import InputError, OutputError
from napari_ttis.core.model.mismatch import Extraction
from napari_ttis.core.patients import MOST_SLIDES
from napari_ttis.core.records.result import SplitStatus
from napari_ttis.core.suffixes import store_of
from napari_ttis.io.embeddings import read_embeddings
from napari_ttis.io.labels import LabelTable
from napari_ttis.io.overwriting import sole_writer
from napari_ttis.io.results import is_marked

__all__ = ["Batch", "Done", "Recipe"]

Tell = Callable[[str, Done | InputError], None]
TellPatient = Callable[[str, str | InputError], None]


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
        labels: LabelTable | None = None,
    ) -> None:
        finder, out = SlideFinder(slides, aligned), out.expanduser().absolute()
        earlier_results = results_in(out)
        slide_ids = {*files, *earlier_results}
        owners, self.notes = find_patients(slide_ids, labels)
        check_names_a_patient(labels, owners, files)
        self.knows_patients = not owners.keys().isdisjoint(files)

        split_statuses: dict[str, SplitStatus] = {}
        if folds:
            assigned = assign(folds, files, patient_lookup(labels, slide_ids) if labels else None)
            split_statuses = {slide_id: own.split_status for slide_id, own in assigned.items()}
        self.statuses = Counter(own.status for own in split_statuses.values())
        """This counts the slides that are held out, trained on and unknown."""

        self._files, self._recipe, self._owners = files, recipe, owners
        self._folder = ResultFolder(out, recipe, owners)
        self._slides_of: dict[str, list[str]] = defaultdict(list)
        """Each patient's slides are listed here, if there is a model to join them."""
        if recipe.models:
            for slide_id, name in owners.items():
                self._slides_of[name].append(slide_id)

        jobs = []
        self._faults: dict[str, InputError] = {}
        for slide_id, file in files.items():
            try:
                found = finder.find(slide_id, file)
            except InputError as error:
                self._faults[slide_id] = error
                continue
            lacks_slide = slides is not None and found.slide is None
            target = self._folder.target(slide_id)
            jobs.append(Job(slide_id, found, target, lacks_slide, split_statuses.get(slide_id)))
        self._keys = self._keys_of(jobs)
        self._jobs = self._due(earlier_results)
        due = [own for job in self._jobs for own in job.jobs]
        self.unfinished = {job.slide_id for job in due} | self._faults.keys()
        self._as_before = {job.slide_id for job in due if self._is_as_before(job)}
        """These slides' results are in order but for this run's recipe."""

    def _keys_of(self, jobs: list[Job]) -> dict[Job, Key]:
        """Identify all that each slide's result will be made from."""
        recipes = {fold: self._recipe.digest(fold) for fold in (None, *self._recipe.models)}
        neighbours, keys = Neighbours(), {}
        for job in jobs:
            file, slide, aligned = job.files
            others = stamp(filter(None, [slide, aligned and store_of(aligned)]))
            name = self._owners.get(job.slide_id, "")
            together = self._slides_of[name]
            patient = (name, together) if len(together) > 1 else None
            # The embeddings have their own digest, to tell changed data from a changed recipe.
            keys[job] = Key(
                stamp([store_of(file), *neighbours.of(file)]),
                digest(job, recipes[job.fold], others, patient),
            )
        return keys

    def _due(self, results: dict[str, Path]) -> list[PatientJob]:
        """List the patients of whom any slide needs a run, since that changes their prediction."""
        groups: dict[tuple[str, ...], list[Job]] = defaultdict(list)
        for job in self._keys:
            together = self._slides_of[self._owners.get(job.slide_id, "")] or [job.slide_id]
            groups[tuple(together)].append(job)
        due = []
        for slide_ids, jobs in groups.items():
            name = self._owners.get(slide_ids[0], "")
            failed = sorted(self._faults.keys() & slide_ids)
            changed = [job for job in jobs if self._folder.key_of(job.slide_id) != self._keys[job]]
            if len(slide_ids) > MOST_SLIDES:
                due += [PatientJob(name, (job,)) for job in changed]
            elif changed or failed:
                earlier = tuple(results[s] for s in slide_ids if s not in self._files)
                obstacle = f"{failed[0]} failed." if failed else None
                due.append(PatientJob(name, tuple(jobs), earlier, obstacle))
        return due

    def _is_as_before(self, job: Job) -> bool:
        earlier = self._folder.key_of(job.slide_id)
        has_same_embeddings = earlier and earlier.embeddings == self._keys[job].embeddings
        return bool(has_same_embeddings) and not is_marked(job.target)

    def run(self, workers: Workers, tell: Tell, tell_patient: TellPatient) -> None:
        """Tell each slide's and joined patient's outcome. However it ends, write the tables."""
        with sole_writer(self._folder.path):
            self._folder.check(redone=self.unfinished)
            to_do = len(self.unfinished)
            try:
                for slide_id in self._files:
                    self._folder.mark(slide_id, is_out_of_date=slide_id in self.unfinished)
                self._compute(workers, tell, tell_patient)
            except BaseException:
                with suppress(OutputError):  # what stopped the run matters more
                    self._folder.write_tables()
                raise
            if len(self.unfinished) == to_do:
                # Every slide was refused, so the folder still holds its earlier recipe, whole.
                for slide_id in self._as_before:
                    self._folder.mark(slide_id, is_out_of_date=False)
            self._folder.write_tables()

    def _with_first(self) -> Recipe:
        """Let the first slide stand for the training, as far as the model does not record that."""
        if not (self._jobs and self._recipe.models and len(self._files) > 1):
            return self._recipe
        info = next(iter(self._recipe.models.values())).info
        try:
            bag = read_embeddings(next(iter(self._files.values())))
        except InputError:  # it will fail by name
            return self._recipe
        encoder = None if info.encoder else bag.encoder
        microns = None if info.patch_microns else bag.stated_microns
        return replace(self._recipe, first=Extraction(bag.slide_id, encoder, microns))

    def _compute(self, workers: Workers, tell: Tell, tell_patient: TellPatient) -> None:
        for slide_id, fault in self._faults.items():
            tell(slide_id, fault)

        def record(job: PatientJob, outcome: PatientDone | InputError) -> None:
            if isinstance(outcome, InputError):
                outcome = PatientDone([outcome] * len(job.jobs), None)
            # No key vouches for slides that could not be joined, so the next run tries again.
            is_settled = not isinstance(outcome.answer, InputError)
            for own, done in zip(job.jobs, outcome.slides, strict=True):
                if not isinstance(done, InputError):
                    self._folder.add(own.slide_id, self._keys[own] if is_settled else None, done)
                    self.unfinished.discard(own.slide_id)
                tell(own.slide_id, done)
            if outcome.answer is not None:
                tell_patient(job.name, outcome.answer)

        files = (own.files.embeddings for job in self._jobs for own in job.jobs)
        with workers:
            workers.for_each(
                patients.compute,
                self._jobs,
                self._with_first(),
                read=patients.read,
                save=patients.save,
                tell=record,
                readers=readers_for(files, max((len(job.jobs) for job in self._jobs), default=1)),
            )
