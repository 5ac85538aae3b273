"""`ttis.layers`, against slow and obvious drawings of the same patches."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import napari_ttis as ttis
from napari_ttis.overlay.maps import patch_map
from napari_ttis.palettes import as_colours, as_hex
from tests.cases import make_bag, make_model


def by_name(layers):
    return {options["name"]: (data, options) for data, options, _ in layers}


@pytest.fixture(scope="module")
def scattered():
    """A what-if of patches that overlap and share no grid, with a spatial cluster taken out."""
    coords = np.random.default_rng(0).integers(0, 900, (120, 2))
    bag, model = ttis.Bag(make_bag(120).features, coords, 51), make_model()
    result = ttis.run(bag, model)
    result = ttis.what_if(bag, model, result, exclude=np.flatnonzero(result.clusters == 1))
    return replace(result, scores={"Ki-67": np.where(np.arange(120) % 2, np.nan, 0.5)})


def test_labels_cover_each_patchs_own_pixels(scattered):
    layers = by_name(ttis.layers(scattered))
    labels = {"Spatial clusters": scattered.clusters + 1, "Sub-clusters": scattered.subclusters + 1}
    for name, view in scattered.views.items():
        labels[f"Kept by the {name} view"] = np.isin(np.arange(120), view.indices)
    assert list(layers) == [*labels, "Patches"]
    for name, values in labels.items():
        finest, half = layers[name][0]
        expected = np.zeros(finest.shape, int)
        for row in np.flatnonzero(values):
            x, y = scattered.coords[row]
            expected[y : y + 51, x : x + 51] = values[row]
        np.testing.assert_array_equal(np.asarray(finest), expected)
        np.testing.assert_array_equal(np.asarray(half), expected[1::2, 1::2])
        for key in (np.s_[..., 300], np.s_[300], np.s_[700:90:-7, 5:600:3]):
            np.testing.assert_array_equal(finest[key], expected[key])


@pytest.mark.parametrize(
    ("name", "column"), [("Spatial clusters", "cluster"), ("Sub-clusters", "subcluster")]
)
def test_a_label_has_its_clusters_number_size_and_colour(scattered, name, column):
    _, options = by_name(ttis.layers(scattered))[name]
    numbers, shown = getattr(scattered, f"{column}s"), patch_map(scattered, f"{column}s")
    for row, colour in zip(shown.rows, as_colours(shown.colours), strict=True):
        label = numbers[row] + 1
        assert options["colormap"][label] == as_hex(colour)
        assert options["features"][column][label] == numbers[row]
        assert options["features"]["patches"][label] == np.sum(numbers == numbers[row])


def test_points_lie_at_the_middles_with_the_columns_of_the_dataframe(scattered):
    points, options = by_name(ttis.layers(scattered))["Patches"]
    np.testing.assert_array_equal(points, scattered.coords[:, ::-1] + 25)
    features = pd.DataFrame(options["features"])
    pd.testing.assert_frame_equal(features, scattered.to_dataframe(), check_dtype=False)


def test_the_slide_sets_the_scale(case):
    def placement(layers):
        points, options, _ = layers[-1]
        assert all(each[1]["scale"] == options["scale"] for each in layers)
        return options["scale"], options["units"], options["size"], points[0].tolist()

    features, coords = case.bag.features, case.bag.coords
    in_pixels = ttis.run(case.bag)
    in_microns = ttis.run(ttis.Bag(features, coords / 2, 32, unit="µm"))
    middle = coords[0, ::-1] + 32
    on_slide = ((0.5, 0.5), ("um", "um"), 64, list(middle - 0.5))
    assert placement(ttis.layers(in_pixels)) == ((1, 1), ("pixel", "pixel"), *on_slide[2:])
    assert placement(ttis.layers(in_microns)) == ((1, 1), ("um", "um"), 32, list(middle / 2 - 0.5))
    assert placement(ttis.layers(in_pixels, case.slide)) == on_slide
    assert placement(ttis.layers(in_microns, case.slide)) == on_slide
    assert placement(ttis.layers(ttis.run(ttis.read_bag(case.embeddings, slide=case.slide)))) == (
        on_slide
    )


def test_a_result_that_cannot_be_overlaid_is_refused(scattered):
    with pytest.raises(ttis.InputError, match="have no positions"):
        ttis.layers(replace(scattered, coords=None))
    with pytest.raises(ttis.InputError, match="patch size of slide is unknown"):
        ttis.layers(replace(scattered, patch_size=None))


def test_a_saved_result_needs_neither_napari_nor_qt_nor_torch(scattered, tmp_path):
    ttis.save_result(scattered, path := tmp_path / "a.ttis")
    code = (
        "import sys, napari_ttis as ttis; assert len(ttis.layers(sys.argv[1])) == 6;"
        "assert not {'napari', 'qtpy', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)
