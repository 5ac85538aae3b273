"""Tissue types, on synthetic cohorts whose types and evidence are planted."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import napari_ttis as ttis
from napari_ttis.analysis.tissue_types import nearest_centres
from napari_ttis.cli import app
from napari_ttis.cohort.tissue_types import centres, reading
from napari_ttis.cohort.tissue_types.clustering import Sample, type_centres
from napari_ttis.core.model.tasks import Classification
from napari_ttis.core.records.result import HELD_OUT, SplitStatus
from napari_ttis.io.tissue_types import load_names, load_types, patch_types_near
from napari_ttis.models.abmil import ABMIL
from napari_ttis.review import type_sources
from napari_ttis.review.worklist import Item
from napari_ttis.wording.tissue_types import mostly_from, type_of
from tests.files import write_embeddings

WIDTH, SLIDES = 8, 8
STROMA, FAT, INK, TUMOUR = range(4)
MEANS = 6 * np.eye(4, WIDTH)
MEANS[TUMOUR] = MEANS[STROMA] + 3 * np.eye(4, WIDTH)[TUMOUR]


def planted_model():
    """Attends to tumour and counts it for Tumour, counts stroma against, and ignores the rest."""
    model = ABMIL(WIDTH, 2, hidden_width=WIDTH, attention_width=1)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.zero_()
        layers = [each.weight for each in model.modules() if isinstance(each, torch.nn.Linear)]
        embed, content, *_, score, classifier = layers
        embed.copy_(torch.eye(WIDTH))
        content[0, TUMOUR], score[0, 0] = 0.3, 16
        classifier[1, TUMOUR], classifier[1, STROMA] = 4, -1
    return model


def write_cohort(folder, seed=0, slides=SLIDES, **attributes):
    """Odd slides have three tumour patches, and only the first has ink. Give each patch's kind."""
    random, kinds, rows = np.random.default_rng(seed), {}, ["slide_id,label,case_id,site"]
    for name in ("results", "features"):
        (folder / name).mkdir(parents=True)
    ttis.save_model(planted_model(), folder / "model.safetensors")
    model = ttis.load_model(folder / "model.safetensors", class_names=["Normal", "Tumour"])
    for index in range(slides):
        own = random.choice([STROMA, FAT], 100 + 40 * index)
        own[:3], own[3:60] = TUMOUR if index % 2 else STROMA, own[3:60] if index else INK
        features = (MEANS[own] + 0.2 * random.normal(size=(len(own), WIDTH))).astype("f")
        file = write_embeddings(folder / "features" / f"s{index}.h5", features)
        result = replace(ttis.run(file, model, ttis.Settings(clusters=3)), **attributes)
        ttis.save_result(result, folder / "results" / f"s{index}.ttis")
        label = "Tumour" if index % 2 and index != 1 else "Normal"  # s1 is a false positive
        rows.append(f"s{index},{label},p{index},{'AB'[index > 1]}")
        kinds[f"s{index}"] = own
    (folder / "results" / "worklist.csv").write_text("\n".join(rows))
    return kinds


@pytest.fixture(scope="module", autouse=True)
def _small_sample():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(centres, "_DRAWS", 1024)
        yield


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder = tmp_path_factory.mktemp("types")
    kinds = write_cohort(folder, encoder="uni")
    return folder, kinds, ttis.tissue_types(folder / "results", count=4)


@pytest.fixture
def folder(cohort, tmp_path):
    """A copy of the cohort with its types."""
    shutil.copytree(cohort[0], tmp_path / "copy")
    return tmp_path / "copy" / "results"


def numbers_of(folder, kinds):
    """Give the type of each planted kind, having checked that the two match patch by patch."""
    pairs = set()
    for slide_id, own in kinds.items():
        found = ttis.load_result(folder / f"{slide_id}.ttis").tissue_types.numbers
        pairs |= set(zip(own.tolist(), found.tolist(), strict=True))
    assert len(pairs) == len(dict(pairs)) == len({number for _, number in pairs})
    return dict(pairs)


def test_planted_types_are_found_with_their_evidence(cohort):
    top, kinds, found = cohort
    numbers, table = numbers_of(top / "results", kinds), found.table.set_index("type")
    by_slide = found.by_slide.set_index(["slide_id", "type"])
    results = {name: ttis.load_result(top / "results" / f"{name}.ttis") for name in kinds}
    for kind, number in numbers.items():
        masks = {name: own == kind for name, own in kinds.items()}
        shares = [mask.mean() for mask in masks.values()]
        evidence = np.array([results[s].evidence("Tumour")[m].sum() for s, m in masks.items()])
        kept = sum(results[s].votes[m].sum() / 3 / len(m) for s, m in masks.items()) / sum(shares)
        own, row = by_slide.xs(number, level="type"), table.loc[number]
        np.testing.assert_allclose(own[["share", "evidence(Tumour)"]].T, [shares, evidence], 1e-5)
        expected = {
            "share": np.mean(shares),
            "slides": np.count_nonzero(shares),
            "kept": kept,
            "evidence(Normal)": -evidence.mean(),
            "evidence_right(Tumour)": evidence[3::2].mean(),
            "evidence_right(Normal)": -evidence[::2].mean(),
            "evidence_wrong(Tumour)": evidence[1],
        }
        assert row[list(expected)].to_dict() == pytest.approx(expected, rel=1e-5)
        assert pd.isna(row["evidence_wrong(Normal)"])
    odds = [Classification().score(result.probabilities, 1) for result in results.values()]
    np.testing.assert_allclose(by_slide["evidence(Tumour)"].groupby("slide_id").sum(), odds, 1e-4)
    assert list(table.index) == [1, 2, 3, 4]
    assert {numbers[TUMOUR], numbers[STROMA]} == {1, 2}
    assert table.loc[numbers[INK], "flags"].replace("\xa0", " ") == (
        "100 % from one site; 100 % from one or two patients"
    )
    assert (table.loc[numbers[STROMA], "flags"], table.loc[numbers[INK], "site"]) == ("", "A")
    assert found.notes == ["Other seeds agree well with these types (adjusted Rand index 1.00)."]
    written = pd.read_csv(top / "results" / "types.csv")
    assert list(written)[:6] == ["type", "name", "share", "slides", *list(table)[3:5]]
    np.testing.assert_allclose(written["evidence(Tumour)"], table["evidence(Tumour)"])
    assert len(pd.read_csv(top / "results" / "types-by-slide.csv")) == 4 * SLIDES


def test_a_removal_is_the_mean_of_the_what_ifs(cohort):
    top, kinds, found = cohort
    model, changes = ttis.load_model(top / "model.safetensors"), []
    for name, own in kinds.items():
        before = ttis.load_result(top / "results" / f"{name}.ttis")
        after = ttis.what_if(
            before.embeddings.path, model, before, exclude=own == TUMOUR, evidence=False
        )
        changes.append(
            Classification().score(after.probabilities, 1)
            - Classification().score(before.probabilities, 1)
        )
    number = numbers_of(top / "results", kinds)[TUMOUR]
    (removal,) = (row.removal for row in found.rows if row.number == number)
    assert removal[:3] == (1, SLIDES, pytest.approx(np.mean(changes), rel=1e-4))
    assert (removal.turned, removal.random_turned) == (SLIDES / 2, 0)
    assert abs(removal.random_change) < abs(removal.change) / 20


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("gap", "has_own_type"), [(7, True), (2, False)])
def test_rare_evidence_gets_a_type_unless_it_is_a_common_types_tail(seed, gap, has_own_type):
    random = np.random.default_rng(seed)
    common = 5 * random.normal(size=(8, 64))
    rare = common[0] + gap * np.eye(64)[0]

    def draw(count, rare_share):
        means = np.where(random.random((count, 1)) < rare_share, rare, random.choice(common, count))
        return (means + random.normal(size=means.shape)).astype("f")

    found = type_centres(Sample(draw(2000, 0.001), draw(1000, 0.1), draw(1000, 0.1)), 8, 0, None)
    gaps = np.linalg.norm(np.vstack([rare, common])[:, None] - found, axis=2).min(axis=1)
    assert (gaps[0] < 1.5) == has_own_type
    assert np.count_nonzero(gaps[1:] < 1.5) == (6 if has_own_type else 8)


@pytest.mark.parametrize("patches", [8, 50])
def test_a_handful_of_wide_embeddings_get_a_type(patches):
    random = np.random.default_rng(0)
    common = random.normal(size=(3, 1024))
    even = (random.choice(common, 900) + random.normal(size=(900, 1024))).astype("f")
    rare = (common[0] + 14 * np.eye(1024)[0] + random.normal(size=(patches, 1024))).astype("f")
    halves = (np.vstack([half.repeat(10, 0), even[:40]]) for half in np.split(rare, 2))
    found = type_centres(Sample(even, *halves), 4, 0, None)
    assert not nearest_centres(rare, found)[0].any()
    assert nearest_centres(even, found)[0].all()


def test_a_few_strong_patches_of_common_tissue_make_no_type():
    random = np.random.default_rng(0)
    common = random.normal(size=(3, 512))
    even, one, other = (
        (random.choice(common, n) + random.normal(size=(n, 512))).astype("f") for n in (900, 9, 9)
    )
    found = type_centres(Sample(even, one.repeat(50, 0), other.repeat(50, 0)), 3, 0, None)
    assert np.linalg.norm(common[:, None] - found, axis=2).min(axis=1).max() < 2


def test_every_slide_gives_the_sample_as_many_patches(cohort):
    results = (ttis.load_result(cohort[0] / "results" / f"s{n}.ttis") for n in (1, 7))
    for result in results:
        sizes = centres._sizes_of_evidence(result)
        even, one, other = centres._draw_rows(result, sizes, 60, np.random.default_rng(0))
        assert len(even) == len(one) + len(other) == 60
        assert not set(one) & set(other)
        assert np.mean(np.r_[one, other] < 3) > 0.5  # the tumour


def test_the_seed_decides_whatever_is_kept_in_memory_or_the_tables_order(
    cohort, folder, monkeypatch
):
    monkeypatch.setattr(reading, "_MOST_KEPT_BYTES", 0)
    head, *rows = (folder / "worklist.csv").read_text().splitlines()
    (folder / "worklist.csv").write_text("\n".join([head, *rows[::-1]]))
    again = ttis.tissue_types(folder, count=4, overwrite=True)
    assert again.saved.centres.digest == cohort[2].saved.centres.digest
    pd.testing.assert_frame_equal(again.table, cohort[2].table)


def test_names_are_saved_merge_types_and_reach_the_results(cohort, folder):
    numbers = numbers_of(folder, cohort[1])
    found = ttis.tissue_types(folder, count=4).rename(numbers[TUMOUR], " =tumour  <b> ")
    found = found.rename(numbers[STROMA], "Soft tissue").rename(numbers[FAT], "soft tissue")
    result, table = ttis.load_result(folder / "s1.ttis"), pd.read_csv(folder / "types.csv")
    assert mostly_from(result) == "The evidence for Tumour is mostly from =tumour <b>."
    assert (type_of(result, [0]), type_of(result, [0, 3, 4])) == (
        "=tumour <b>",
        "mostly Soft tissue",
    )
    assert sorted(table["name"].fillna("")) == ["", "'=tumour <b>", "Soft tissue"]
    assert table["share"].sum() == pytest.approx(1)
    assert table["evidence(Tumour)"].sum() == pytest.approx(
        cohort[2].table["evidence(Tumour)"].sum()
    )
    assert table["removal_change"].isna().sum() == 1  # until the merged type is measured

    (folder / "s7.ttis").unlink()
    kept = ttis.tissue_types(folder)
    assert (kept.names, list(kept.failed), len(kept.items)) == (found.names, ["s7"], SLIDES - 1)
    assert kept.table["removal_change"].notna().all()
    with pytest.raises(ttis.InputError, match="have names, which new types would lose"):
        ttis.tissue_types(folder, count=3)
    assert ttis.tissue_types(folder, count=4, overwrite=True).names == kept.names
    assert len(kept.rename(numbers[FAT], "").rows) == 4
    assert ttis.tissue_types(folder, count=3, overwrite=True).names.given == ("", "", "")
    with pytest.raises(ttis.InputError, match="found anew"):
        kept.rename(1, "late")


def test_a_name_goes_to_the_type_that_was_seen(cohort, folder):
    def types(*arguments, path=folder):
        return CliRunner().invoke(app, ["types", str(path), *arguments]).exception

    digest, before = cohort[2].saved.centres.digest, (folder / "tissue.types").read_bytes()
    assert "Find them first" in str(types("--count", "3", "--name", "1=A"))
    assert "There is no type 9" in str(types("--name", "9=A"))
    assert (folder / "tissue.types").read_bytes() == before
    (folder / "mistakes.csv").write_text("slide_id\ns1\n")
    assert types("--name", "1=A", "--name", "2=B", path=folder / "mistakes.csv") is None
    assert types("--name", "1=B", "--name", "2=A") is None
    saved = load_types(folder)
    assert (saved.centres.digest, len(saved.census.slide_ids)) == (digest, SLIDES)
    assert load_names(folder).given == ("B", "A", "", "")

    (folder.parent / "worklist.csv").write_text("slide_id,result_path\na,a.ttis\nb,results/s1.ttis")
    shutil.copy(folder / "s0.ttis", folder.parent / "a.ttis")
    assert "these results have types in" in str(types(path=folder.parent))


def test_named_types_do_not_pass_onto_other_embeddings_unasked(tmp_path):
    write_cohort(tmp_path / "a", slides=2)
    write_cohort(tmp_path / "b", seed=1, slides=2)
    ttis.tissue_types(folder := tmp_path / "a" / "results", count=3).rename(1, "stroma")
    shutil.copytree(tmp_path / "b", tmp_path / "a", dirs_exist_ok=True)
    with pytest.raises(ttis.InputError, match="other embeddings than the types"):
        ttis.tissue_types(folder)
    assert ttis.tissue_types(folder, allow_mismatch=True).names.given[0] == "stroma"


def test_saved_types_apply_to_another_cohort_of_the_same_encoder(cohort, folder, tmp_path):
    numbers = numbers_of(folder, cohort[1])
    command = ["types", str(folder), "--count", "4", "--name", f"{numbers[TUMOUR]}=tumour"]
    assert ", tumour: 1\xa0% of the tissue, +" in CliRunner().invoke(app, command).output
    kinds = write_cohort(tmp_path / "other", seed=1, slides=2, encoder="phikon")
    with pytest.raises(ttis.InputError, match="phikon"):
        ttis.tissue_types(other := tmp_path / "other" / "results", apply=folder)
    assert not list(other.glob("t*"))
    applied = ttis.tissue_types(other, apply=folder, allow_mismatch=True)
    assert numbers_of(other, kinds) == numbers
    assert applied.names.title(numbers[TUMOUR]) == "tumour"


def write_two_models(top, folds=(None,) * 4, classes=("Normal", "Tumour"), **about_the_second):
    """Of four slides, the last two are run with a model that says the opposite."""
    write_cohort(top, slides=4)
    opposite = planted_model()
    *_, classifier = (each for each in opposite.modules() if isinstance(each, torch.nn.Linear))
    classifier.weight.data.neg_()
    ttis.save_model(opposite, top / "opposite.safetensors")
    model = ttis.load_model(top / "opposite.safetensors", class_names=classes)
    for index, fold in enumerate(folds):
        result = ttis.load_result(file := top / "results" / f"s{index}.ttis")
        if index > 1:
            result = ttis.run(top / "features" / f"s{index}.h5", model, result.settings)
            result = replace(result, model=replace(result.model, **about_the_second))
        if fold is not None:
            result = result.with_split_status(SplitStatus(status=HELD_OUT, fold=fold, note="Test"))
        file.unlink()
        ttis.save_result(result, file)
    return top / "results"


@pytest.mark.parametrize(
    ("cohort_of", "reason"),
    [
        ({}, "are not known to be folds of one training"),
        ({"folds": (0, 0, None, None)}, "are not known to be folds of one training"),
        ({"folds": (0, 1, 1, 2)}, "are both fold 1"),
        ({"folds": (0, 0, 1, 1), "architecture": "CLAM"}, "architectures (ABMIL; CLAM)"),
        ({"folds": (0, 0, 1, 1), "classes": ("A", "B")}, "classes (Normal, Tumour; A, B)"),
    ],
)
def test_unrelated_models_are_refused_by_name(tmp_path, cohort_of, reason):
    folder = write_two_models(tmp_path, **cohort_of)
    with pytest.raises(ttis.InputError, match="into a folder of its own") as refusal:
        ttis.tissue_types(folder, count=3)
    why, first, second, _ = str(refusal.value).splitlines()
    assert reason in why
    assert f"s0 and 1 other slide: {tmp_path / 'model.safetensors'}" in first
    assert f"s2 and 1 other slide: {tmp_path / 'opposite.safetensors'}" in second
    assert not list(folder.glob("t*"))


@pytest.mark.parametrize("folds", [(0, 0, 1, 1), (None, 0, None, 1)])
def test_the_folds_of_one_training_share_their_types(tmp_path, folds):
    folder = write_two_models(tmp_path, folds)
    totals = [ttis.load_result(file).evidence("Tumour").sum() for file in folder.glob("*.ttis")]
    table = ttis.tissue_types(folder, count=3).table
    assert table["evidence(Tumour)"].sum() == pytest.approx(np.mean(totals), rel=1e-4)


def test_a_result_with_other_options_joins_neither_kept_nor_applied_types(cohort, folder):
    ttis.tissue_types(folder).rename(1, "kept")
    result = ttis.load_result(folder / "s7.ttis")
    other = replace(result, model=replace(result.model, options={"act": "gelu"}))
    ttis.save_result(other, folder / "late.ttis")
    (folder / "worklist.csv").unlink()
    before = (folder / "tissue.types").read_bytes()
    for options in ({}, {"apply": cohort[0] / "results", "overwrite": True}):
        with pytest.raises(ttis.InputError, match=r"late: .*\(act=gelu\)"):
            ttis.tissue_types(folder, **options)
    assert (folder / "tissue.types").read_bytes() == before


def test_moved_or_changed_inputs_are_named(cohort, folder, tmp_path):
    for file in folder.glob("*.ttis"):  # so that they no longer lead to the original
        ttis.save_result(ttis.load_result(file), file)
    shutil.move(folder.parent / "features", moved := tmp_path / "moved")
    (folder.parent / "model.safetensors").unlink()
    with pytest.raises(ttis.InputError, match=r"not found. Give their folder \(--embeddings DIR"):
        ttis.tissue_types(folder, count=3)
    shutil.copy(moved / "s2.h5", moved / "s0.h5")
    found = ttis.tissue_types(folder, count=3, embeddings=moved)
    assert "is not what the result was run on" in found.failed["s0"]
    assert found.notes[1:] == [
        "Slides that are not counted: 1 of 8.",
        "No removal was measured, which needs the results' model.",
    ]
    assert ttis.tissue_types(
        folder, count=3, embeddings=moved, model=planted_model()
    ).saved.removals


@pytest.mark.parametrize("count", [1, 51, 2.5, "4"])
def test_a_bad_count_is_refused(cohort, count):
    with pytest.raises(ttis.InputError, match="whole number from 2 to 50"):
        ttis.tissue_types(cohort[0] / "results", count=count)


def test_an_edited_table_stays_and_damaged_types_hide_no_result(folder):
    found = ttis.tissue_types(folder, count=4)
    (folder / "types.csv").write_text("mine")
    assert found.rename(1, "a").names.given[0] == "a"
    with pytest.raises(ttis.InputError, match=r"types\.csv exists"):
        ttis.tissue_types(folder)
    assert (folder / "types.csv").read_text() == "mine"
    (folder / "types.csv").unlink()
    (folder / "tissue.types").write_bytes(b"PK\3\4 cut")
    assert ttis.load_result(folder / "s0.ttis").tissue_types is None
    with pytest.raises(ttis.InputError, match=r"tissue\.types"):
        ttis.tissue_types(folder)


def test_a_site_or_patient_is_flagged_only_out_of_proportion():
    sites = ["A"] * 8 + ["B"] * 2
    assert type_sources.dominant_site(np.ones(10), sites) is None
    assert type_sources.dominant_site(np.array([1] * 8 + [6] * 2), sites) == ("B", 0.6)
    assert type_sources.dominant_site(np.arange(3.0), ["A"] * 3) is None
    # Many slides of one patient count as one.
    assert type_sources.share_of_few_patients(np.ones(20), ["a"] * 12 + [*"bcdefghi"]) is None
    assert type_sources.share_of_few_patients(np.array([8] * 2 + [0.5] * 8), [*"abcdefghij"]) == 0.8


def test_version_1_still_opens():
    folder = Path(__file__).parents[1] / "fixtures" / "types-v1"
    saved = load_types(folder)
    assert (saved.centres.centres.shape, saved.centres.encoder) == ((4, WIDTH), "uni")
    assert saved.census.slide_ids == tuple(f"s{n}" for n in range(SLIDES))
    assert load_names(folder).members == {1: (1,), 2: (2,), 3: (3, 4)}
    patches = patch_types_near(folder / "s1.ttis", saved.census.bag_fingerprints[1])
    assert (len(patches.numbers), patches.title_at(0)) == (140, "tumour")
    assert saved.removals[int(patches.numbers[0]),].turned == 4


def test_a_gap_in_the_table_is_no_site():
    cells = ["NA", "[Not Available]", "a"]
    items = [Item(slide_id="s", result_path=None, others=(("site", cell),)) for cell in cells]
    assert type_sources.sites_of(items) == ["", "", "A"]
