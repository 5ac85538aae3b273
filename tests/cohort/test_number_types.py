"""The tissue types of a risk or a value, on a synthetic cohort whose evidence is planted."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import napari_ttis as ttis
from napari_ttis.cli import app
from napari_ttis.cohort.tissue_types import centres
from napari_ttis.core.records.result import HELD_OUT, SplitStatus
from napari_ttis.figures.options import FigureOptions
from napari_ttis.figures.page import Block
from napari_ttis.figures.type_figure import type_figure
from napari_ttis.models.abmil import ABMIL
from napari_ttis.palettes import class_colours
from tests.cohort.labelled import command
from tests.cohort.test_tissue_types import FAT, MEANS, STROMA, TUMOUR, WIDTH, numbers_of
from tests.figures.figure_cases import texts
from tests.files import write_embeddings


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    monkeypatch.setattr(centres, "_DRAWS", 512)


def planted_model(head="cox:0", unit=1.0, zero=0.0, **info):
    """Takes the mean of the patches, in which tumour counts for higher and fat for lower."""
    model = ABMIL(WIDTH, 1, hidden_width=WIDTH, attention_width=1)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.zero_()
        embed, *_, last = (each for each in model.modules() if isinstance(each, torch.nn.Linear))
        embed.weight.copy_(torch.eye(WIDTH))
        last.weight[0, TUMOUR], last.weight[0, FAT], last.bias[0] = unit, -unit, zero
    described = replace(model.info, options=model.info.options | {"head": head}, **info)
    model.info = replace(described, class_names=described.task.class_names)
    return model


def write_cohort(folder, models, are_folds=False):
    """Run each model on a slide of its own, and give each patch's kind."""
    random, kinds = np.random.default_rng(0), {}
    (folder / "features").mkdir(parents=True)
    for index, model in enumerate(models):
        own = kinds[f"s{index}"] = random.choice([STROMA, FAT, TUMOUR], 90)
        features = (MEANS[own] + 0.1 * random.normal(size=(len(own), WIDTH))).astype("f")
        file = write_embeddings(folder / "features" / f"s{index}.h5", features)
        result = ttis.run(file, model, ttis.Settings(clusters=2))
        if are_folds:
            result = result.with_split_status(SplitStatus(status=HELD_OUT, fold=index, note="Test"))
        ttis.save_result(result, folder / f"s{index}.ttis")
    rows = [f"{name},higher risk" for name in kinds]
    (folder / "worklist.csv").write_text("\n".join(["slide_id,label", *rows]))
    return kinds


def test_a_removal_is_the_change_of_the_risk_itself_and_turns_nothing(tmp_path):
    model = planted_model(reference=(0.0,))
    kinds = write_cohort(tmp_path, [model] * 2)
    ttis.tissue_types(tmp_path, count=3, model=model)
    numbers = numbers_of(tmp_path, kinds)
    table = pd.read_csv(tmp_path / "types.csv", index_col="type")
    assert not [name for name in table if re.search("turned|right|wrong", name)]
    results = {name: ttis.load_result(tmp_path / f"{name}.ttis") for name in kinds}
    values = [result.value for result in results.values()]
    assert table["evidence(higher risk)"].sum() == pytest.approx(np.mean(values), abs=1e-5)
    for kind, side in [(FAT, "lower risk"), (TUMOUR, "higher risk")]:
        changes = []
        for name, result in results.items():
            bag, rows = tmp_path / "features" / f"{name}.h5", np.flatnonzero(kinds[name] == kind)
            changes.append(ttis.what_if(bag, model, result, exclude=rows).value - result.value)
        assert table.loc[numbers[kind], "speaks_for"] == side
        assert table.loc[numbers[kind], "removal_change"] == pytest.approx(np.mean(changes), 1e-4)


@pytest.mark.usefixtures("small_overviews")
@pytest.mark.parametrize("unit", [1e-5, 1e4])
def test_a_value_of_any_size_is_written_to_three_digits(tmp_path, unit):
    model = planted_model("regression:0", unit, target="<b>Ki-67")
    write_cohort(tmp_path, [model] * 2)
    found = ttis.tissue_types(tmp_path, count=3, model=model)
    figure, fat = type_figure(found, FigureOptions()), found.rows[0]
    written = next(text for text in texts(figure.page) if text.startswith("−"))
    assert -float(written[1:]) == pytest.approx(fat.evidence[1], rel=0.005)
    blue = class_colours(found.class_names)[0]
    bars = [mark.box for mark in figure.page.marks if isinstance(mark, Block) and mark.fill == blue]
    assert max(bar.width for bar in bars) > 10
    output = CliRunner().invoke(app, ["types", str(tmp_path)]).output
    CliRunner().invoke(app, ["report", str(tmp_path), "--out", str(tmp_path / "a.html")])
    page = (tmp_path / "a.html").read_text("utf-8")
    assert written in page
    assert "<b>Ki-67" not in page
    for words in (figure.caption, output, page):
        assert "Ki-67, and counts from the slide" in words
        assert not re.search("log-odds|change class|rightly", words)


def test_folds_with_other_zeros_share_their_types(tmp_path):
    evidence = []
    for zero in (0.0, 50.0):
        folds = [planted_model(reference=(0.0,)), planted_model(zero=zero, reference=(zero,))]
        write_cohort(tmp_path / str(zero), folds, are_folds=True)
        evidence.append(ttis.tissue_types(tmp_path / str(zero), count=3).census.evidence)
    np.testing.assert_allclose(*evidence, atol=1e-4)


@pytest.mark.parametrize(
    ("second", "reason"),
    [
        ({"target": "Ki-67"}, r"predict different things \(age; Ki-67\)"),
        ({"target": "age", "reference": (0.0,)}, r"different origins \(all patches; median\)"),
    ],
)
def test_evidence_that_cannot_be_added_up_is_refused(tmp_path, second, reason):
    folds = [planted_model("regression:0", **info) for info in ({"target": "age"}, second)]
    write_cohort(tmp_path, folds, are_folds=True)
    with pytest.raises(ttis.InputError, match=reason):
        ttis.tissue_types(tmp_path, count=3)


OWN_REGRESSION = """
import torch

class Mean(torch.nn.Module):
    def forward(self, features):
        return features[..., :1].mean(dim=-2)
"""


def test_the_command_takes_the_options_of_your_own_model(tmp_path):
    write_cohort(tmp_path, [planted_model()] * 3)
    (tmp_path / "net.py").write_text(OWN_REGRESSION)
    model = ("--model", f"{tmp_path / 'net.py'}:Mean", "--option", "head=regression:0")
    assert command("run", tmp_path / "features", *model, "--out", tmp_path / "own").status == 0
    assert command("types", tmp_path / "own", "--count", 3, *model).status == 0
    assert pd.read_csv(tmp_path / "own/types.csv")["removal_change"].notna().any()
