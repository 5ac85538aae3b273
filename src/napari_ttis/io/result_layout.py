"""Lay a result out as the datasets of a .ttis file, and back. docs/results.md lists them."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.method.calibration import Calibration
from napari_ttis.core.model.tasks import Classification, Task
from napari_ttis.core.records.class_vectors import Aligned, ClassVectors
from napari_ttis.core.records.correction import Correction
from napari_ttis.core.records.deletion import DeletionCurve
from napari_ttis.core.records.digest import Digest, digest_of
from napari_ttis.core.records.hotspots import HotspotTest, Rows
from napari_ttis.core.records.notes import Note, NoteKind, recognised
from napari_ttis.core.records.patient import Patient, PatientSlide
from napari_ttis.core.records.prediction import Attribution, Prediction
from napari_ttis.core.records.provenance import ModelInfo, SlideInfo, Source
from napari_ttis.core.records.result import (
    ALL_PATCHES,
    BLEND,
    OVERALL_PREDICTIONS,
    DecisiveSet,
    HeldClusters,
    Result,
    SplitStatus,
    View,
)
from napari_ttis.core.records.settings import VIEWS, Settings
from napari_ttis.io.hdf5 import read_array

_DIGEST_FIELDS = {field.name for field in fields(Digest)}
_BLANK = np.full((1, 1, 3), 255, np.uint8)
_ARRAYS = (
    "coords",
    "clusters",
    "subclusters",
    "appearance",
    "attention",
    "class_similarity",
    "unfamiliarity",
    "mean_embedding",
)
_VIEW_ARRAYS = ("indices", "order", "starts")
_OUTPUTS = {name: name for name in OVERALL_PREDICTIONS} | {"blend": "probabilities"}
"""These datasets hold the predictions' outputs."""
_EVIDENCE_ARRAYS = ("patch_logits", "logit_shares")
_EVIDENCE_FOLDERS = {ALL_PATCHES: "", BLEND: "blend/"} | {v: f"views/{v}/" for v in VIEWS}
"""Each prediction's evidence lies in its folder."""
_CURVE_ARRAYS = ("fractions", "removed", "probabilities", "attention", "random")
_PLAIN = (
    "slide_id",
    "patch_size",
    "class_source",
    "device",
    "device_description",
    "version",
    "bag_fingerprint",
    "encoder",
)


def datasets_of(result: Result, folder: Path) -> dict[str, Array]:
    """Give the datasets by name, for a file in this folder."""
    arrays = {name: getattr(result, name) for name in _ARRAYS}
    for name, view in result.views.items():
        arrays |= {f"views/{name}/{each}": getattr(view, each) for each in _VIEW_ARRAYS}
        if view.prediction is not None:
            arrays[f"views/{name}/probabilities"] = view.prediction.output
    for name, dataset in _OUTPUTS.items():
        if (prediction := getattr(result, name)) is not None:
            arrays[dataset] = prediction.output
    for whose, prediction in result.predictions.items():
        prefix = _EVIDENCE_FOLDERS[whose]
        arrays |= {prefix + name: getattr(prediction, name) for name in _EVIDENCE_ARRAYS}
        arrays |= _as_group(f"{prefix}attribution", prediction.attribution)
    arrays |= _as_group("held", result.held)
    arrays |= _as_group("decisive", result.decisive)
    if result.deletion is not None:
        arrays |= {f"deletion/{name}": getattr(result.deletion, name) for name in _CURVE_ARRAYS}
    for number, values in enumerate(result.scores.values()):
        arrays[f"scores/{number}"] = values
    if result.class_vectors is not None:
        arrays["class_vectors"] = result.class_vectors.vectors
        arrays["class_projection"] = result.class_vectors.projection
    if result.slide is not None:
        arrays["thumbnail"] = result.slide.thumbnail
    arrays["record"] = _as_array(_record_of(result, folder))
    arrays["digest"] = _as_array(_without(digest_of(result), "mean_embedding"))
    return {name: array for name, array in arrays.items() if array is not None}


def _record_of(result: Result, folder: Path) -> dict[str, Any]:
    """Gather all that is no dataset of its own."""
    model, slide, guidance = result.model, result.slide, result.class_vectors
    sources = {
        "embeddings": result.embeddings,
        "model": model and model.source,
        "slide": slide and slide.source,
    }
    curve = result.deletion
    return {
        **{name: getattr(result, name) for name in _PLAIN},
        "class_names": result.class_names,
        "notes": result.notes,
        "note_kinds": {n: (n.kind.name, n.values) for n in result.notes if isinstance(n, Note)},
        "settings": asdict(result.settings),
        "views": {n: {"weight": v.weight, "entropy": v.entropy} for n, v in result.views.items()},
        "model": model and _without(model, "source"),
        "slide": slide and _without(slide, "thumbnail", "source"),
        "class_vectors": guidance and _without(guidance, "vectors", "projection", "aligned"),
        "aligned": guidance and guidance.aligned and _without(guidance.aligned, "similarity"),
        "evidence_left_out": [
            whose for whose, each in result.predictions.items() if each.needs_attribution
        ],
        "hotspot_tests": [
            (rows, test.without.tolist(), test.alone.tolist())
            for rows, test in result.hotspot_tests.items()
        ],
        "deletion": curve and _without(curve, "task", *_CURVE_ARRAYS),
        "seeds": result.seeds and [(seed, p.tolist()) for seed, p in result.seeds.items()],
        "scores": list(result.scores),
        "unit": result.unit,
        "size_source": result.size_source,
        "correction": result.correction and asdict(result.correction),
        "standing": result.split_status and asdict(result.split_status),
        "patient": result.patient and _patient_record(result.patient, folder),
        "sources": {role: _source_record(s, folder) for role, s in sources.items() if s},
    }


def result_in(h5: h5py.File, file: Path, *, with_thumbnail: bool) -> Result:
    """Read an open file of any format version so far. Its damage may raise any error."""
    result = _StoredResult(h5, file).read(with_thumbnail)
    _check_consistent(result)
    return result


def identity_in(h5: h5py.File, file: Path) -> tuple[str, set[str], Path | None]:
    """Read the slide's id, the names of the scores and the slide's path, but no patches."""
    record = json.loads(h5["record"][()].tobytes())
    slide = record["sources"].get("slide")
    return record["slide_id"], set(record.get("scores", ())), slide and _path(slide, file.parent)


def digest_from(stored: Array, mean_embedding: Array | None) -> Digest:
    """Build a digest from its two datasets."""
    facts = json.loads(stored.tobytes())
    # Earlier releases stored facts that a digest no longer holds.
    known = {name: facts[name] for name in facts.keys() & _DIGEST_FIELDS}
    return Digest(**_tuples(known), mean_embedding=mean_embedding)


class _StoredResult:
    """Read the parts of a result. One that the file lacks is None."""

    def __init__(self, h5: h5py.File, file: Path) -> None:
        self._h5, self._file = h5, file
        self._record = record = json.loads(self._array("record").tobytes())
        _restore_notes(record)
        self._sources = {role: _source(s, file.parent) for role, s in record["sources"].items()}
        self._model = self._read_model()
        names = tuple(record["class_names"])
        self._task: Task = Classification(names)
        if self._model is not None:
            self._task = replace(self._model, class_names=names).task

    def read(self, with_thumbnail: bool) -> Result:
        record = self._record
        correction, status = record.get("correction"), record.get("standing")
        seeds, patient = record.get("seeds"), record.get("patient")
        scores = enumerate(record.get("scores", ()))
        return Result(
            **{name: record[name] for name in _PLAIN},
            **{name: self._optional(name) for name in _ARRAYS},
            blend=self._prediction(_OUTPUTS["blend"], BLEND),
            baseline=self._prediction(_OUTPUTS["baseline"], ALL_PATCHES),
            original=self._prediction(_OUTPUTS["original"]),
            original_baseline=self._prediction(_OUTPUTS["original_baseline"]),
            views={name: self._view(name) for name in record["views"]},
            held=self._group("held", HeldClusters),
            decisive=self._group("decisive", DecisiveSet),
            hotspot_tests=_hotspot_tests(record),
            deletion=self._deletion_curve(),
            scores={name: self._array(f"scores/{number}") for number, name in scores},
            seeds=seeds and {seed: np.array(output) for seed, output in seeds},
            notes=tuple(dict.fromkeys(record["notes"])),
            settings=_settings(**record["settings"]),
            embeddings=self._sources.get("embeddings"),
            model=self._model,
            slide=self._slide(with_thumbnail),
            unit=record.get("unit", "px"),
            size_source=record.get("size_source"),
            correction=correction and Correction(**correction),
            class_vectors=self._class_vectors(),
            split_status=status and SplitStatus(**status),
            patient=patient and _patient(patient, self._file.parent),
        )

    def _read_model(self) -> ModelInfo | None:
        if not (stored := self._record["model"]):
            return None
        model = _tuples(stored)
        model["option_choices"] = _tuples(stored["option_choices"])
        return ModelInfo(**model, source=self._sources.get("model"))

    def _slide(self, with_thumbnail: bool) -> SlideInfo | None:
        if not (stored := self._record["slide"]):
            return None
        thumbnail = self._array("thumbnail") if with_thumbnail else _BLANK
        return SlideInfo(**_tuples(stored), thumbnail=thumbnail, source=self._sources["slide"])

    def _class_vectors(self) -> ClassVectors | None:
        if not (stored := self._record.get("class_vectors")):
            return None
        if aligned := self._record.get("aligned"):
            aligned = Aligned(**_tuples(aligned), similarity=self._array("class_similarity"))
        return ClassVectors(
            **_tuples(stored),
            vectors=self._array("class_vectors"),
            projection=self._optional("class_projection"),
            aligned=aligned,
        )

    def _view(self, name: str) -> View:
        return View(
            **{each: self._array(f"views/{name}/{each}") for each in _VIEW_ARRAYS},
            prediction=self._prediction(f"views/{name}/probabilities", name),
            weight=self._record["views"][name]["weight"],
        )

    def _prediction(self, dataset: str, whose: str | None = None) -> Prediction | None:
        """Read an output and, with `whose`, that prediction's evidence."""
        if (output := self._optional(dataset)) is None:
            return None
        if whose is None:
            return Prediction(self._task, output)
        prefix = _EVIDENCE_FOLDERS[whose]
        return Prediction(
            self._task,
            output,
            **{name: self._optional(prefix + name) for name in _EVIDENCE_ARRAYS},
            attribution=self._group(f"{prefix}attribution", Attribution),
            needs_attribution=whose in _left_out(self._record),
        )

    def _deletion_curve(self) -> DeletionCurve | None:
        if not (stored := self._record.get("deletion")):
            return None
        required = (name for name in _CURVE_ARRAYS if name != "attention")
        return DeletionCurve(
            **{name: self._array(f"deletion/{name}") for name in required},
            attention=self._optional("deletion/attention"),
            task=self._task,
            class_index=stored["class_index"],
            is_of_blend=stored["is_of_blend"],
        )

    def _group(self, name: str, kind: Any) -> Any:
        if name not in self._h5:
            return None
        return kind(**{each.name: self._array(f"{name}/{each.name}") for each in fields(kind)})

    def _array(self, name: str) -> Any:
        return read_array(self._file, self._h5, name)

    def _optional(self, name: str) -> Any:
        return self._array(name) if name in self._h5 else None


def _as_group(name: str, record: object | None) -> dict[str, Array]:
    if record is None:
        return {}
    return {f"{name}/{field}": values for field, values in vars(record).items()}


def _as_array(record: dict[str, Any]) -> Array:
    """Store JSON as an array, so that it has a checksum like the rest."""
    return np.frombuffer(json.dumps(record, default=lambda n: n.tolist()).encode(), np.uint8)


def _settings(calibration: dict[str, Any] | None = None, **others: Any) -> Settings:
    return Settings(**others, calibration=Calibration(**calibration) if calibration else None)


def _left_out(record: dict[str, Any]) -> list[str]:
    """Name the predictions whose evidence is still to be worked out."""
    if record.get("evidence_is_left_out"):  # up to version 3, one flag stood for all
        return list(_EVIDENCE_FOLDERS)
    return record.get("evidence_left_out", [])


def _hotspot_tests(record: dict[str, Any]) -> dict[Rows, HotspotTest]:
    return {
        tuple(rows): HotspotTest(np.array(without), np.array(alone))
        for rows, without, alone in record.get("hotspot_tests", ())
    }


def _restore_notes(record: dict[str, Any]) -> None:
    kinds = record.get("note_kinds", {})

    def restored(text: str) -> str:
        name, values = kinds.get(text, ("", {}))
        return NoteKind[name](**values) if name in NoteKind.__members__ else recognised(text)

    for part in filter(None, (record, record["model"], record.get("aligned"))):
        part["notes"] = list(map(restored, part["notes"]))
    if standing := record.get("standing"):
        standing["note"] = restored(standing["note"])


def _check_consistent(result: Result) -> None:
    count = len(result.clusters)
    per_patch: list[Array | None] = [result.subclusters, result.coords, result.attention]
    per_patch += [result.class_similarity, result.clustered.clusters, result.clustered.subclusters]
    per_patch += [*result.scores.values(), result.unfamiliarity]
    for each in result.predictions.values():
        per_patch += [each.patch_logits, each.logit_shares]
        per_patch.append(each.attribution.shares if each.attribution else None)
    listed = [getattr(view, name) for view in result.views.values() for name in _VIEW_ARRAYS]
    if result.decisive is not None:
        listed.append(result.decisive.rows)
    rows = np.concatenate(listed)
    if (
        any(values is not None and len(values) != count for values in per_patch)
        or not 0 <= rows.min() <= rows.max() < count
        or len(result.appearance) != result.clustered.subclusters.max() + 1
    ):
        raise ValueError("its arrays disagree in size")


def _without(record: object, *names: str) -> dict[str, Any]:
    return {name: value for name, value in vars(record).items() if name not in names}


def _tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(v) if isinstance(v, list) else v for key, v in record.items()}


def _patient_record(patient: Patient, folder: Path) -> dict[str, Any]:
    slides = [
        slide._asdict() | {"embeddings": slide.embeddings and _place(slide.embeddings, folder)}
        for slide in patient.slides
    ]
    return vars(patient) | {"slides": slides}


def _patient(record: dict[str, Any], folder: Path) -> Patient:
    slides = tuple(
        PatientSlide(
            slide["slide_id"],
            np.array(slide["output"]),
            slide["logit_shares"] and np.array(slide["logit_shares"]),
            slide["embeddings"] and _path(slide["embeddings"], folder),
        )
        for slide in record["slides"]
    )
    outputs = {name: np.array(record[name]) for name in ("output", "baseline")}
    return Patient(name=record["name"], slides=slides, weights=record["weights"], **outputs)


def _source_record(source: Source, folder: Path) -> dict[str, str]:
    record = _place(source.path, folder) | {"fingerprint": source.fingerprint}
    if source.checksum:
        record["checksum"] = source.checksum
    return record


def _source(record: dict[str, str], folder: Path) -> Source:
    return Source(_path(record, folder), record["fingerprint"], record.get("checksum"))


def _place(path: Path, folder: Path) -> dict[str, str]:
    record = {"path": path.as_posix()}
    if path.is_absolute():  # a pack's paths count from the result's folder already
        with suppress(ValueError):  # on Windows, another drive has no relative path
            record["relative"] = Path(os.path.relpath(path, folder)).as_posix()
    return record


def _path(place: dict[str, str], folder: Path) -> Path:
    """Find a file by its relative path first, so that a folder can move as a whole."""
    nearby = os.path.normpath(folder / place.get("relative", place["path"]))
    return Path(nearby if os.path.exists(nearby) else place["path"])  # noqa: PTH110
