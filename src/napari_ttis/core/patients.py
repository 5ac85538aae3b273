"""One prediction for a patient: TTIS selects within each slide, and the model sees them joined."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import torch

from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.engine import Engine
from napari_ttis.core.errors import InputError
from napari_ttis.core.explaining.completion import attributed_views
from napari_ttis.core.model.inference import Inference
from napari_ttis.core.model.mismatch import (
    Allowed,
    Extraction,
    cohort_mismatches,
    refuse_mismatches,
)
from napari_ttis.core.model.positions import positions_for
from napari_ttis.core.progress import Progress
from napari_ttis.core.records.bag import Bag, joined
from napari_ttis.core.records.headline import verdict
from napari_ttis.core.records.patient import Patient, PatientSlide
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.core.records.result import Result, View
from napari_ttis.core.words import counted

MOST_SLIDES = 64
"""A patient's bags are in memory together. A group of more is likely a site, and no patient."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PatientResult:
    """The outcome of `run_patient`. Per-patch arrays have the slides' rows one after another.

    Attributes
    ----------
    slides : tuple of Result
        Each slide's own result, as `run` gives it.
    probabilities : (C,) array, or value : float
        The answer of the blend, each of whose views joins the slides' selections.
    blend, baseline : Prediction
        The prediction of TTIS, and that from all patches of all the slides.
    views : dict
        By name, each joined view, as in a `Result`.
    """

    slides: tuple[Result, ...]
    views: dict[str, View]
    blend: Prediction
    baseline: Prediction

    def __repr__(self) -> str:
        words = f"{verdict(self.blend)}; all patches: {verdict(self.baseline)}".replace("\xa0", " ")
        return f"PatientResult({counted(len(self.slides), 'slide')}: {words})"

    @property
    def probabilities(self) -> Floats | None:
        return self.blend.probabilities

    @property
    def value(self) -> float | None:
        return self.blend.value

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.blend.task.class_names

    def evidence(self, for_class: str | int | None = None) -> Floats:
        """Give each patch's evidence in the patient's blend, as `Result.evidence` does."""
        return self.blend.evidence(for_class)

    def evidence_by_slide(self, for_class: str | int | None = None) -> Floats:
        """Give the sum of `evidence` over each slide's patches."""
        return self._summed_by_slide(self.evidence(for_class))

    def named(self, name: str) -> "PatientResult":
        """Let each slide's result carry the patient's prediction, which is then saved with it."""
        if len(self.slides) == 1:
            return self
        shares = self.blend.shares
        sums = [None] * len(self.slides) if shares is None else self._summed_by_slide(shares)
        slides = []
        for result, own in zip(self.slides, sums, strict=True):
            assert result.blend is not None
            file = result.embeddings.path if result.embeddings else None
            slides.append(PatientSlide(result.slide_id, result.blend.output, own, file))
        patient = Patient(
            name=name,
            slides=tuple(slides),
            output=self.blend.output,
            baseline=self.baseline.output,
            weights={view_name: view.weight or 0 for view_name, view in self.views.items()},
        )
        return replace(self, slides=tuple(replace(one, patient=patient) for one in self.slides))

    def _summed_by_slide(self, values: Floats) -> Floats:
        ends = np.cumsum([len(result.clusters) for result in self.slides])
        parts = np.split(values, ends[:-1])
        return np.array([np.nansum(part, axis=0, dtype=np.float64) for part in parts])


class PatientEngine:
    """Keeps a patient's joined slides and a model ready, to predict from the slides' results."""

    def __init__(
        self, bags: Sequence[Bag], model: torch.nn.Module, *, device: str | torch.device = "auto"
    ) -> None:
        bag = joined(bags, positions_for(model, *bags))
        # The slides' own engines have checked each against the model's training.
        self._engine = Engine(bag, model, device=device, allow_mismatch=True)
        self._starts = np.cumsum([0, *map(len, bags)])[:-1]

    def output_of(self, rows: Ints) -> Floats:
        """Give the model's output from some ascending rows of the joined slides."""
        return self._engine.predict(rows)

    def predict(
        self, results: Sequence[Result], *, evidence: bool, progress: Progress | None = None
    ) -> PatientResult:
        """Predict each view from the slides' selections together, and blend the views."""
        engine, rows = self._engine, self._joined([result.rows for result in results])
        names = dict.fromkeys(name for result in results for name in result.views)
        selections = {name: self._joined_view(name, results) for name in names}

        def predict(inference: Inference) -> PatientResult:
            views, blend = engine.blend(inference, selections, results[0].blending, rows)
            if evidence and blend.needs_attribution:
                views, blend = attributed_views(engine, inference, views, blend, rows)
            baseline, _ = engine.baseline(inference, rows)
            return PatientResult(slides=tuple(results), views=views, blend=blend, baseline=baseline)

        return engine.passes("Predicting for the patient", progress, predict)

    def with_baseline_attributed(
        self, patient: PatientResult, progress: Progress | None = None
    ) -> PatientResult:
        """Add the evidence from all patches, for a model that has no exact shares."""
        if not patient.baseline.needs_attribution:
            return patient
        rows = self._joined([result.rows for result in patient.slides])
        baseline = self._engine.attributed_baseline(patient.baseline, rows, progress)
        return replace(patient, baseline=baseline)

    def _joined_view(self, name: str, results: Sequence[Result]) -> View:
        # A what-if can have emptied this view in one slide.
        nothing = np.zeros(0, np.int64)
        empty = View(indices=nothing, order=nothing, starts=nothing)
        views = [result.views.get(name, empty) for result in results]
        return View(
            indices=self._joined([view.indices for view in views]),
            order=self._joined([view.order for view in views]),
            starts=self._joined([view.starts for view in views]),
        )

    def _joined(self, rows: Sequence[Ints]) -> Ints:
        return np.concatenate([own + start for own, start in zip(rows, self._starts, strict=True)])


def check_count(slides: int) -> None:
    if not 0 < slides <= MOST_SLIDES:
        raise InputError(f"The patient has {slides:,} slides. Give 1 to {MOST_SLIDES}.")


def with_patient(result: Result, patient: Patient | None, mismatches: Sequence[str]) -> Result:
    """Give a slide's result its patient's prediction, and the warnings of `check_joinable`."""
    new = [note for note in mismatches if note not in result.notes]
    return replace(result, patient=patient, notes=(*result.notes, *new))


def check_joinable(bags: Sequence[Bag], allow_mismatch: Allowed = False) -> list[str]:
    """Refuse slides that cannot be one patient's bag, and give the mismatches that are allowed."""
    check_count(len(bags))
    mismatches = []
    for one, other in combinations(bags, 2):
        if one.features.shape[1] != other.features.shape[1]:
            raise InputError(
                f"{one.slide_id} has {one.features.shape[1]} features per patch, but "
                f"{other.slide_id} has {other.features.shape[1]}. Use one encoder for all slides."
            )
        extractions = (Extraction(b.slide_id, b.encoder, b.patch_microns) for b in (one, other))
        mismatches += cohort_mismatches(*extractions)
    refuse_mismatches(mismatches, allow_mismatch)
    return mismatches
