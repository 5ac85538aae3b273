"""The other slides of the open slide's patient, from which the patient's prediction is made."""

from pathlib import Path
from typing import NamedTuple

from napari_ttis.case.placement import read_bag
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress, held_at
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.patient import Patient
from napari_ttis.core.records.result import Result
from napari_ttis.io.barcodes import joined_patient
from napari_ttis.io.embeddings.listing import may_be_a_bag
from napari_ttis.io.ids import id_of, patient_key
from napari_ttis.workspace.explore.inputs import Inputs


class _Files(NamedTuple):
    patient: str
    embeddings: tuple[Path, ...]


class OtherSlides:
    """Knows a patient from a saved result or from a barcode, and keeps their slides' runs."""

    def __init__(self, known: Patient | None = None) -> None:
        self._known = _Files("", ())
        if known is not None:
            files = tuple(slide.embeddings for slide in known.slides if slide.embeddings)
            self._known = _Files(known.name, files if len(files) == len(known.slides) else ())
        self._runs: dict[Path, tuple[Bag, Result]] = {}
        self._has_none = False

    def may_exist(self, inputs: Inputs) -> bool:
        """Tell whether it is worth looking for any, without touching the disk."""
        bag = inputs.bag
        if self._has_none or bag is None or bag.source is None or inputs.is_bag_given:
            return False
        # The other slides' aligned embeddings are not known.
        if inputs.model is None or (inputs.guidance and inputs.guidance.aligned):
            return False
        return bag.source.path in self._known.embeddings or bool(joined_patient(bag.slide_id))

    def release(self) -> None:
        """Forget the runs, which were for another slide or model."""
        self._runs, self._has_none = {}, False

    def joined_with(
        self, result: Result, inputs: Inputs, device: str, progress: Progress
    ) -> Result:
        """Give the result with its patient's prediction. A fault is raised only once."""
        assert inputs.bag is not None
        assert inputs.bag.source is not None
        own = inputs.bag.source.path
        name, files = self._known if own in self._known.embeddings else _by_barcode(own)
        if len(files) < 2:
            self._has_none = True
            return result
        others = [file for file in files if file != own]
        try:
            return self._predict(name, others, result, inputs, device, progress)
        except InputError as error:
            self._has_none = True
            raise InputError(f"There is no prediction for the patient {name}. {error}") from error

    def _predict(
        self,
        name: str,
        others: list[Path],
        result: Result,
        inputs: Inputs,
        device: str,
        progress: Progress,
    ) -> Result:
        from napari_ttis.core.engine import Engine  # these load torch
        from napari_ttis.core.patients import (
            PatientEngine,
            check_count,
            check_joinable,
            with_patient,
        )

        assert inputs.bag is not None
        assert inputs.model is not None
        check_count(len(others) + 1)
        pairs = [(inputs.bag, result)]
        for done, file in enumerate(others):
            bag, run = self._runs.get(file) or (read_bag(file), None)
            if (
                run is None
                or run.settings != result.settings
                or run.class_vectors is not inputs.guidance
            ):
                engine = Engine(
                    bag,
                    inputs.model,
                    device=device,
                    guidance=inputs.guidance,
                    allow_mismatch=inputs.allowed,
                )
                steady = held_at(progress, "Running the patient's slides", done / len(others))
                run = engine.run(result.settings, reuse=run, progress=steady)
                self._runs[file] = bag, run
            pairs.append((bag, run))
        pairs.sort(key=lambda pair: pair[1].slide_id)
        bags, results = [bag for bag, _ in pairs], [run for _, run in pairs]
        mismatches = check_joinable(bags, inputs.allowed)
        joined = PatientEngine(bags, inputs.model, device=device)
        found = joined.predict(results, evidence=True, progress=progress)
        return with_patient(result, found.named(name).slides[0].patient, mismatches)


def _by_barcode(own: Path) -> _Files:
    """Find the files of the same kind beside this one, whose names start with its patient."""
    name = joined_patient(id_of(own)) or ""
    files = [
        file
        for file in sorted(own.parent.glob(f"*{own.suffix}"))
        if name and patient_key(joined_patient(file.name) or "") == patient_key(name)
    ]
    return _Files(name, tuple(filter(may_be_a_bag, files)))
