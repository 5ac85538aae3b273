"""The user's own values for patches."""

import h5py
import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.case.scores import scores_for, with_scores
from napari_ttis.overlay.maps import maps_of
from tests.cases import make_bag, make_model

BAG = make_bag(40)
VALUES = np.arange(40) / 8
SHUFFLED = np.random.default_rng(1).permutation(40)


def table(folder, header="x,y,Ki-67", line="{x},{y},{value}", rows=SHUFFLED, shift=0):
    lines = [
        line.format(
            x=x + shift, y=y + shift, value=value, row=row, comma=f"{value}".replace(".", ",")
        )
        for row, (x, y), value in zip(rows, BAG.coords[rows], VALUES[rows], strict=True)
    ]
    (folder / "s.csv").write_text("\n".join([header, *lines]), encoding="utf-8")
    return folder / "s.csv"


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"shift": 32},
        {"header": "Counts\n\nY;X;Ki-67", "line": "{y};{x};{comma}\n"},
        {"header": "patch,Ki-67,tissue", "line": "{row},{value},stroma"},
        {"header": ",coord_x,coord_y,Ki-67", "line": "{row},{x},{y},{value}"},
    ],
)
def test_a_table_is_matched_by_position_whatever_its_order(tmp_path, form):
    found = scores_for(BAG, table(tmp_path, **form))
    assert list(found) == ["Ki-67"]
    assert np.array_equal(found["Ki-67"], VALUES)


def test_patches_that_a_table_lacks_have_no_value(tmp_path):
    found = scores_for(BAG, table(tmp_path, rows=np.array([7, 3])))["Ki-67"]
    assert np.flatnonzero(~np.isnan(found)).tolist() == [3, 7]
    assert found[[3, 7]].tolist() == VALUES[[3, 7]].tolist()


def test_a_block_map_is_matched_by_position(tmp_path):
    with h5py.File(tmp_path / "a_blockmap.h5", "w") as file:
        file["attention_scores"], file["coords"] = VALUES[SHUFFLED, None], BAG.coords[SHUFFLED]
    assert np.array_equal(scores_for(BAG, tmp_path / "a_blockmap.h5")["CLAM attention"], VALUES)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"shift": 10}, "Only 0 of the 40 positions"),
        ({"rows": np.array([1, 1, 2])}, "several lines for one patch"),
        ({"header": "a,b,c"}, "neither the columns x and y"),
        ({"line": "{x},{y},stroma"}, "no column of numbers"),
        ({"header": "x;y;s", "line": "{x};{y};0,5\n1;1;1.500"}, "both 0,5 and 1.500"),
        ({"line": '{x},{y},"1,024"'}, "decimals or thousands"),
        ({"line": "{x},{y},{value}\n1,1,high"}, "Line 3 .* “high” under Ki-67"),
        ({"header": "patch,s", "line": "{row}1,{value}"}, "numbered from 0 to 39"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(tmp_path, form, message):
    with pytest.raises(ttis.InputError, match=message):
        scores_for(BAG, table(tmp_path, **form))


@pytest.mark.parametrize(
    ("given", "message"),
    [({"s": VALUES[1:]}, "there are 40 patches"), ({}, "empty"), (VALUES + np.inf, "infinite")],
)
def test_arrays_that_do_not_fit_are_refused(given, message):
    with pytest.raises(ttis.InputError, match=message):
        scores_for(BAG, given)


def test_scores_are_maps_and_columns_and_are_saved(tmp_path):
    result = with_scores(ttis.run(BAG, make_model()), {"Ki-67/µm": VALUES, "other": -VALUES})
    ttis.save_result(result, tmp_path / "a.ttis")
    read = ttis.load_result(tmp_path / "a.ttis")
    assert maps_of(read)["score:Ki-67/µm"].coloured().legend.title == "Ki-67/µm"
    assert np.array_equal(read.to_dataframe()["score(other)"], -VALUES)


def test_a_deletion_curve_takes_a_table(tmp_path):
    given, read = (ttis.deletion_curve(BAG, make_model(), s) for s in (VALUES, table(tmp_path)))
    assert np.array_equal(given.probabilities, read.probabilities)


def test_clams_own_block_map_holds_the_attention_of_its_checkpoint(real_data):
    folder = real_data / "embeddings" / "clam"
    bag = ttis.read_bag(folder / "C3L-01663-21.h5")
    model = next(real_data.rglob("clam_sb_official_demo_luad_lscc.pt"))
    theirs = scores_for(bag, folder / "C3L-01663-21_blockmap.h5")["CLAM attention"]
    assert np.allclose(ttis.run(bag, model).attention, theirs, atol=1e-3)
