"""The .ttis file: one result in HDF5. docs/results.md describes the layout."""

import json
import os
from contextlib import closing, suppress
from dataclasses import asdict, fields, replace
from io import BytesIO
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError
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
from napari_ttis.io.files import PathLike, as_path, existing_file, writing, written_atomically
from napari_ttis.io.hdf5 import check_text, read_array, reading
from napari_ttis.io.overwriting import OverwriteError, holds_work, is_as_written, refuse_input
from napari_ttis.io.tissue_types import patch_types_near

FORMAT = "napari-ttis result"
FORMAT_VERSION = 5
SAVE_RESULT = "save_result"
"""The name under which the public call records what it has written."""

_MOST = 1_000_000
"""Values of a digest, so that a damaged size cannot exhaust the memory."""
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
"""The dataset that holds each prediction's output."""
_EVIDENCE_ARRAYS = ("patch_logits", "logit_shares")
_EVIDENCE_FOLDERS = {ALL_PATCHES: "", BLEND: "blend/"} | {v: f"views/{v}/" for v in VIEWS}
"""Where each prediction's evidence lies."""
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


def save_result(result: Result, path: PathLike) -> None:
    """Write a .ttis file, which replaces an earlier one only once it is whole."""
    file = as_path(path)
    model, slide, guidance = result.model, result.slide, result.class_vectors
    sources = {
        "embeddings": result.embeddings,
        "model": model and model.source,
        "slide": slide and slide.source,
    }
    refuse_input(file, result.input_files)
    predictions = {_EVIDENCE_FOLDERS[whose]: each for whose, each in result.predictions.items()}
    groups = {
        "held": result.held,
        "decisive": result.decisive,
        **{f"{folder}attribution": each.attribution for folder, each in predictions.items()},
    }
    curve = result.deletion
    record = {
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
        "patient": result.patient and _patient_record(result.patient, file.parent),
        "sources": {role: _source_record(s, file.parent) for role, s in sources.items() if s},
    }
    arrays = {
        **{name: getattr(result, name) for name in _ARRAYS},
        **{f"views/{n}/{a}": getattr(v, a) for n, v in result.views.items() for a in _VIEW_ARRAYS},
        **{
            f"views/{name}/probabilities": view.prediction.output
            for name, view in result.views.items()
            if view.prediction
        },
        **{key: made.output for name, key in _OUTPUTS.items() if (made := getattr(result, name))},
        **{
            folder + name: getattr(each, name)
            for folder, each in predictions.items()
            for name in _EVIDENCE_ARRAYS
        },
        **{f"deletion/{name}": getattr(curve, name) for name in _CURVE_ARRAYS if curve},
        **{
            f"{name}/{field}": values
            for name, group in groups.items()
            if group is not None
            for field, values in vars(group).items()
        },
        **{f"scores/{number}": values for number, values in enumerate(result.scores.values())},
        "class_vectors": guidance and guidance.vectors,
        "class_projection": guidance and guidance.projection,
        "thumbnail": slide and slide.thumbnail,
        "record": _as_array(record),
        "digest": _as_array(_without(digest_of(result), "mean_embedding")),
    }
    # In memory first: once a write to its own file has failed, HDF5 crashes the process.
    content = BytesIO()
    with writing(file), h5py.File(content, "w", libver="v110") as h5:
        h5.attrs.update(format=np.bytes_(FORMAT), format_version=FORMAT_VERSION)
        for name, array in arrays.items():
            if array is not None:
                h5.create_dataset(name, data=array, compression=1, shuffle=True, fletcher32=True)
    with written_atomically(file) as scratch:
        scratch.write_bytes(content.getbuffer())
    mark_out_of_date(file, False)


def check_replaceable(file: Path, by: Result) -> None:
    """Refuse to replace anything but a result whose exclusions and scores the new one keeps."""
    refuse_input(file, by.input_files)
    if not holds_work(file):
        return
    try:
        earlier = load_result(file)
    except InputError:
        raise OverwriteError(f"{file} exists, and is no result that this version reads.") from None
    is_same_model = earlier.model is None or earlier.model.is_same_model(by.model)
    is_rerun = earlier.slide_id == by.slide_id and is_same_model
    if not (is_rerun or is_as_written(file, SAVE_RESULT)):
        raise OverwriteError(f"{file} holds the result of another slide or model.")
    is_same_bag = earlier.bag_fingerprint == by.bag_fingerprint
    if len(earlier.excluded) and not (is_same_bag and np.array_equal(earlier.rows, by.rows)):
        raise OverwriteError(f"{file} holds a what-if, with patches that were excluded.")
    if earlier.scores and not (is_same_bag and earlier.scores.keys() <= by.scores.keys()):
        raise OverwriteError(f"{file} holds your own scores.")


def mark_out_of_date(file: Path, is_out_of_date: bool = True) -> None:
    """Put an empty file beside the result, which `load_result` turns into a note.

    So a batch can set thousands before it starts, and they outlast a kill or a full disk.
    """
    with writing(file):
        if is_out_of_date:
            _mark_of(file).touch()
        elif is_marked(file):
            _mark_of(file).unlink(missing_ok=True)


def is_marked(file: Path) -> bool:
    return os.path.exists(_mark_of(file))  # noqa: PTH110, which never raises


def _mark_of(file: Path) -> Path:
    return file.with_name(f".{file.stem}.old")


def load_result(path: PathLike) -> Result:
    """Read a .ttis file. This needs neither torch nor the inputs of the run.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    Result

    Raises
    ------
    InputError
        If the file is no result, is damaged, or is from a later version.

    Examples
    --------
    >>> ttis.load_result("a.ttis").slide_id
    'a'
    """
    file = existing_file(path, "a saved result")
    return with_tissue_types(read_result(file), file)


def read_result(file: Path, *, with_thumbnail: bool = True) -> Result:
    """Read the file alone. The thumbnail takes half the time, and can be left blank."""
    with reading(file, "a TTIS result") as h5:
        check_text(h5, [h5.attrs])
        if h5.attrs.get("format") != FORMAT.encode():
            raise InputError(f"{file} is not a TTIS result. Choose a .ttis file.")
        if (version := h5.attrs["format_version"]) > FORMAT_VERSION:
            raise InputError(
                f"{file} has format version {version}, but this napari-ttis reads up to "
                f"{FORMAT_VERSION}. Upgrade napari-ttis to open it."
            )

        def array(name: str, required: bool = False) -> Any:
            return read_array(file, h5, name) if required or name in h5 else None

        record = json.loads(array("record", required=True).tobytes())
        _restore_notes(record)
        sources = {role: _source(s, file.parent) for role, s in record["sources"].items()}
        model, slide, seeds = record["model"], record["slide"], record.get("seeds")
        guidance, correction = record.get("class_vectors"), record.get("correction")
        aligned = record.get("aligned")
        marks = [NoteKind.OUT_OF_DATE()] if is_marked(file) else []
        if aligned:
            aligned = Aligned(**_tuples(aligned), similarity=array("class_similarity", True))
        if model:
            model = _tuples(model) | {"option_choices": _tuples(model["option_choices"])}
        info = model and ModelInfo(**model, source=sources.get("model"))
        names = tuple(record["class_names"])
        task: Task = replace(info, class_names=names).task if info else Classification(names)

        def group(name: str, kind: Any) -> Any:
            if name not in h5:
                return None
            return kind(**{f.name: array(f"{name}/{f.name}", True) for f in fields(kind)})

        def prediction(name: str, whose: str | None) -> Any:
            if name not in h5:
                return None
            if whose is None:
                return Prediction(task, array(name))
            folder = _EVIDENCE_FOLDERS[whose]
            return Prediction(
                task,
                array(name),
                **{each: array(folder + each) for each in _EVIDENCE_ARRAYS},
                attribution=group(f"{folder}attribution", Attribution),
                needs_attribution=whose in _left_out(record),
            )

        owners = {"blend": BLEND, "baseline": ALL_PATCHES}
        predictions = {name: prediction(key, owners.get(name)) for name, key in _OUTPUTS.items()}
        if curve := record.get("deletion"):
            steps = {name: array(f"deletion/{name}", name != "attention") for name in _CURVE_ARRAYS}
            about = {name: curve[name] for name in ("class_index", "is_of_blend")}
            curve = DeletionCurve(task=task, **about, **steps)
        result = Result(
            **predictions,
            held=group("held", HeldClusters),
            decisive=group("decisive", DecisiveSet),
            hotspot_tests=_hotspot_tests(record),
            deletion=curve,
            **{name: record[name] for name in _PLAIN},
            **{name: array(name) for name in _ARRAYS},
            views={
                name: View(
                    **{a: array(f"views/{name}/{a}") for a in _VIEW_ARRAYS},
                    prediction=prediction(f"views/{name}/probabilities", name),
                    weight=numbers["weight"],
                )
                for name, numbers in record["views"].items()
            },
            scores={
                name: array(f"scores/{n}", True) for n, name in enumerate(record.get("scores", ()))
            },
            seeds=seeds and {seed: np.array(probabilities) for seed, probabilities in seeds},
            notes=tuple(dict.fromkeys([*marks, *record["notes"]])),
            settings=_settings(**record["settings"]),
            embeddings=sources.get("embeddings"),
            model=info,
            slide=slide
            and SlideInfo(
                **_tuples(slide),
                thumbnail=array("thumbnail", True) if with_thumbnail else _BLANK,
                source=sources["slide"],
            ),
            unit=record.get("unit", "px"),
            size_source=record.get("size_source"),
            correction=correction and Correction(**correction),
            class_vectors=guidance
            and ClassVectors(
                **_tuples(guidance),
                vectors=array("class_vectors", True),
                projection=array("class_projection"),
                aligned=aligned,
            ),
            split_status=SplitStatus(**record["standing"]) if record.get("standing") else None,
            patient=_patient(record["patient"], file.parent) if record.get("patient") else None,
        )
        _check_consistent(result)
    return result


def with_tissue_types(result: Result, file: Path) -> Result:
    """Give a result the types that lie near this file now, if its patches have any there."""
    try:
        types = patch_types_near(file, result.bag_fingerprint)
    except InputError:  # the overview and the command say why, and the result is sound
        return result
    is_theirs = types is not None and len(types.unmerged) == len(result.clusters)
    return replace(result, tissue_types=types) if is_theirs else result


def load_digest(file: Path) -> Digest:
    """Read a result's digest, and not its patches, which may therefore be damaged."""
    # Through h5py's lower layer, since its objects cost more than these few bytes do.
    with (
        suppress(Exception),  # `load_result` then names the fault
        closing(h5py.h5f.open(os.fsencode(file), h5py.h5f.ACC_RDONLY)) as h5,
    ):
        h5py.h5a.open(h5, b"format_version").read(version := np.zeros((), np.int64))
        stored = json.loads(_short_vector(h5, b"digest", np.uint8).tobytes())
        has_mean = h5.links.exists(b"mean_embedding")
        mean = _short_vector(h5, b"mean_embedding", np.float32) if has_mean else None
        if version <= FORMAT_VERSION:
            # Earlier releases stored facts that a digest no longer holds.
            known = {name: stored[name] for name in stored.keys() & _DIGEST_FIELDS}
            return Digest(**_tuples(known), mean_embedding=mean)
    return digest_of(load_result(file))


def _short_vector(h5: Any, name: bytes, dtype: type) -> Array:
    dataset = h5py.h5d.open(h5, name)
    (length,) = dataset.shape
    if length > _MOST:
        raise ValueError("it is too long")
    values: Array = np.empty(length, dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    return values


def _as_array(record: dict[str, Any]) -> Array:
    """JSON as an array, so that it has a checksum like the rest."""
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
    rows = np.concatenate(
        [(v.indices, v.order, v.starts)[i] for v in result.views.values() for i in range(3)]
        + ([result.decisive.rows] if result.decisive else [])
    )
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
