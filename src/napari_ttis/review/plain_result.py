"""The list of what a plain pack holds of a result: a blinded one's parts, and names of files."""

from collections.abc import Container
from dataclasses import replace
from pathlib import Path

from napari_ttis.core.records.class_vectors import Aligned, ClassVectors
from napari_ttis.core.records.notes import Note
from napari_ttis.core.records.patient import Patient, PatientSlide
from napari_ttis.core.records.provenance import ModelInfo, Source
from napari_ttis.core.records.result import Result, SplitStatus
from napari_ttis.core.suffixes import slide_name
from napari_ttis.review.blinding import WITHHELD_NOTE, blinded, fields_of
from napari_ttis.wording.names import Names

_OF_RESULT = (
    *("correction", "scores", "mean_embedding"),
    *("bag_fingerprint", "device", "device_description"),
)
_OF_MODEL = (
    *("architecture", "input_width", "options", "option_choices", "assumed", "patch_microns"),
    "joins_slides",
    *("weights_digest", "code_digest", "domain_digest"),
)
_NAMES = Names(are_hidden=False)


def without_folders(result: Result, packed_ids: Container[str] = ()) -> Result:
    """Give the result with its files' names and fingerprints, but not where they lie."""
    least = blinded(result, slide_name(result.slide_id))
    slide, model, status = least.slide, least.model, result.split_status
    if slide and result.slide:
        slide = replace(slide, source=_source(result.slide.source))
    if model and result.model:
        model = _model(model, result.model)
    if status:
        status = SplitStatus(status=status.status, fold=status.fold, note=_note(status.note))
    return replace(
        least,
        **fields_of(result, _OF_RESULT),
        slide=slide,
        model=model,
        split_status=status,
        patient=result.patient and _patient(result.patient, packed_ids),
        embeddings=result.embeddings and _source(result.embeddings),
        encoder=result.encoder and _NAMES.encoder(result.encoder),
        size_source=result.size_source and _NAMES.unlisted(result.size_source),
        settings=replace(least.settings, calibration=result.settings.calibration),
        class_vectors=result.class_vectors and _class_vectors(result.class_vectors),
        class_source=_NAMES.class_source(result),
        notes=_notes(result.notes),
    )


def _source(source: Source) -> Source:
    return Source(Path(_NAMES.file(source.path) or ""), source.fingerprint, source.checksum)


def _patient(patient: Patient, packed_ids: Container[str]) -> Patient | None:
    """Keep the prediction without the patient's name, if it tells of no slide that stays behind."""
    if any(slide.slide_id not in packed_ids for slide in patient.slides):
        return None
    slides = tuple(PatientSlide(s.slide_id, s.output, s.logit_shares) for s in patient.slides)
    return Patient(name="", slides=slides, **fields_of(patient, ("output", "baseline", "weights")))


def _model(least: ModelInfo, model: ModelInfo) -> ModelInfo:
    return replace(
        least,
        **fields_of(model, _OF_MODEL),
        encoder=model.encoder and _NAMES.encoder(model.encoder),
        notes=_notes(model.notes),
        source=model.source and _source(model.source),
    )


def _class_vectors(guidance: ClassVectors) -> ClassVectors:
    if aligned := guidance.aligned:
        notes = _notes(aligned.notes)
        aligned = Aligned(similarity=aligned.similarity, bag=aligned.bag, notes=notes)
    return ClassVectors(
        **fields_of(guidance, ("vectors", "names", "prompts", "projection")),
        source=_NAMES.unlisted(guidance.source) or "class vectors",
        encoder=guidance.encoder and _NAMES.encoder(guidance.encoder),
        aligned=aligned,
    )


def _notes(notes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(_note, notes)))


def _note(note: str) -> str:
    if isinstance(note, Note):
        return _NAMES.note(note)
    return _NAMES.unlisted(note) or WITHHELD_NOTE
