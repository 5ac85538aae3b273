from dataclasses import fields, replace
from pathlib import Path

import h5py
import numpy as np

import napari_ttis as ttis
from napari_ttis.core.method.calibration import Calibration
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.deletion import DeletionCurve
from napari_ttis.core.records.digest import digest_of
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.prediction import Attribution, Prediction
from napari_ttis.core.records.provenance import SlideInfo, Source
from napari_ttis.core.records.result import DecisiveSet, HeldClusters, SplitStatus, View
from napari_ttis.review.blinding import WITHHELD_NOTE, blinded
from tests.review.cases import make_result

NAME = "DOE^JANE"


def content_of(file):
    """Give all that a file holds. A result's datasets are compressed."""
    parts = [file.read_bytes()]
    if file.suffix == ".ttis":
        with h5py.File(file) as h5:
            h5.visititems(lambda _, part: parts.append(bytes(getattr(part, "__array__", bytes)())))
    return b"".join(parts)


def telling_result():
    """Make a result with the patient's name wherever text can stand."""
    result, source = make_result(NAME), Source(Path("/home", NAME, NAME), NAME, NAME)
    model = replace(
        result.model,
        **dict.fromkeys(("architecture", "encoder", "weights_digest", "code_digest"), NAME),
        options={NAME: NAME},
        option_choices={NAME: (NAME,)},
        notes=(NAME,),
        source=source,
    )
    calibration = Calibration(offsets=(0, 1), slides=9, model=NAME, settings=NAME)
    thumbnail = np.zeros((4, 4, 3), np.uint8)
    return replace(
        result,
        **dict.fromkeys(("encoder", "size_source", "bag_fingerprint", "device_description"), NAME),
        model=model,
        embeddings=source,
        slide=SlideInfo(
            size=(8, 8), mpp=0.5, thumbnail=thumbnail, thumbnail_downsample=2, source=source
        ),
        settings=replace(result.settings, calibration=calibration),
        class_vectors=ClassVectors(vectors=np.ones((2, 4)), names=("a", "b"), source=NAME),
        class_source=f"example patches of {NAME}",
        scores={NAME: np.ones(len(result.clusters))},
        split_status=SplitStatus(status="trained on", fold=0, note=NoteKind.TRAINED_ON(fold=0)),
        notes=(
            NoteKind.TRAINED_ON(fold=0),
            NoteKind.OTHER_SLIDE_NAME(file=NAME, slide=NAME),
            NoteKind.SCALE_TYPED(mpp=0.5),
            NoteKind.UNFAMILIAR(),
            f"Ask {NAME}.",
        ),
        other=result,
    )


def test_a_blinded_result_keeps_its_explanation_and_nothing_that_names_anybody(tmp_path):
    result = telling_result()
    ttis.save_result(result, tmp_path / "plain.ttis")
    assert NAME.encode() in content_of(tmp_path / "plain.ttis")

    ttis.save_result(hidden := blinded(result, "code"), tmp_path / "code.ttis")
    assert NAME.encode() not in content_of(tmp_path / "code.ttis")
    assert (hidden.other, hidden.mean_embedding, hidden.split_status) == (None, None, None)
    assert not hidden.class_vectors.vectors.any()
    saved = ttis.load_result(tmp_path / "code.ttis")
    assert digest_of(saved) == digest_of(result)
    np.testing.assert_array_equal(saved.evidence(), result.evidence())
    assert saved.class_source == "example patches (a, b)"
    assert saved.notes == (
        NoteKind.OTHER_SLIDE_NAME(file="(name hidden)", slide="(name hidden)"),
        "The scale, 0.5 µm/px, was typed in, not read from the slide.",
        NoteKind.UNFAMILIAR(),
        WITHHELD_NOTE,
    )


def test_the_records_that_go_whole_have_no_new_field():
    """Check that a new field names nobody, and gives no label away, before you list it here."""
    whole = (View, Prediction, Attribution, HeldClusters, DecisiveSet, DeletionCurve)
    assert {field.name for record in whole for field in fields(record)} == {
        *("indices", "order", "starts", "prediction", "weight", "task", "output", "patch_logits"),
        *("logit_shares", "attribution", "needs_attribution", "shares", "start", "clusters"),
        *("subclusters", "rows", "probabilities", "fractions", "removed", "attention", "random"),
        *("class_names", "class_index", "is_of_blend"),
    }
