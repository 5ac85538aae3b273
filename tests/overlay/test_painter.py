from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import napari_ttis as ttis
from napari_ttis import palettes
from napari_ttis.core.records.attention import percentiles
from napari_ttis.core.records.headline import headline
from napari_ttis.overlay.maps import maps_of, patch_map
from napari_ttis.overlay.painter import Painter
from napari_ttis.overlay.raster import Window
from napari_ttis.wording import captions
from napari_ttis.wording.patch_facts import patch_at
from tests.cases import make_bag, make_model

RESULT = ttis.run(make_bag(), make_model(), device="cpu")
VIEWS = tuple(RESULT.views)


def whole(downsample):
    return Window(0, 0, 1600 // downsample, 1600 // downsample, downsample)


def patch_pixels(pixels, row, downsample):
    x, y = RESULT.coords[row] // downsample
    return pixels[y : y + 64 // downsample, x : x + 64 // downsample]


def colours_in(pixels):
    return {tuple(colour[:3]) for colour in pixels.reshape(-1, 4).tolist() if colour[3]}


@given(
    seed=st.integers(0, 1000),
    size=st.sampled_from([37, 60.5]),
    downsample=st.sampled_from([2, 4, 16]),
)
def test_a_pixel_is_filled_or_dimmed_by_the_patch_in_which_its_centre_lies(seed, size, downsample):
    coords = np.random.default_rng(seed).integers(90_000, 90_900, (400, 2))
    window = Window(90_100 // downsample, 90_200 // downsample, 50, 40, downsample)
    result = replace(RESULT, coords=coords, patch_size=size)
    y, x = (
        np.indices((40, 50)) + np.reshape([window.top, window.left], (2, 1, 1)) + 0.5
    ) * downsample

    def covered(rows):
        return np.any(
            [(a <= x) & (x < a + size) & (b <= y) & (y < b + size) for a, b in coords[rows]], axis=0
        )

    filled, dimmed = (Painter(result, None, v, starts=False)(window) for v in (VIEWS, ("class",)))
    np.testing.assert_array_equal(filled[..., 3] > 0, covered(RESULT.votes > 0))
    dropped = covered(slice(None)) & ~covered(RESULT.views["class"].indices)
    np.testing.assert_array_equal((dimmed[..., :3] == palettes.DROPPED).all(axis=2), dropped)
    # Only what the view kept is in true colour: what was never tiled is paled.
    np.testing.assert_array_equal(dimmed[..., 3] == 0, covered(RESULT.views["class"].indices))


@pytest.mark.parametrize("name", [None, *maps_of(RESULT)])
@pytest.mark.parametrize("downsample", [1, 8])
def test_a_window_equals_its_part_of_the_whole(name, downsample):
    painter = Painter(RESULT, name and patch_map(RESULT, name), VIEWS)
    everything = painter(whole(downsample))
    for left, top in [(0, 0), (37, 64), (128, 99)]:
        part = painter(Window(left, top, 63, 65, downsample))
        np.testing.assert_array_equal(part, everything[top : top + 65, left : left + 63])


@pytest.mark.parametrize("downsample", [1, 4])
def test_each_patch_shows_the_views_that_chose_it_and_started_there(downsample):
    pixels = Painter(RESULT, None, VIEWS)(whole(downsample))
    for row in range(400):
        views = {name: view for name, view in RESULT.views.items() if row in view.indices}
        expected = {palettes.VIEW_COLOURS[name] for name in views}
        if len(views) == 3 and downsample > 1:
            expected = {palettes.AGREEMENT[-1]}
        if any(row in view.starts for view in views.values()):
            expected.add(palettes.WHITE)
        patch = patch_pixels(pixels, row, downsample)
        assert colours_in(patch) == expected
        middle = len(patch) // 2
        assert (patch[middle, middle, 3] > 0) == (bool(views) and downsample > 1)


def test_maps_colour_each_patch_by_its_own_value():
    votes = sum(np.isin(np.arange(400), view.indices) for view in RESULT.views.values())
    ranks = (RESULT.attention.argsort().argsort() + 0.5) / 400
    for name, expected in {
        "clusters": palettes.distinct_colours(6)[RESULT.clusters],
        "subclusters": palettes.appearance_colours(RESULT.appearance)[RESULT.subclusters],
        "attention": palettes.heat(ranks),
        "agreement": np.array([palettes.DROPPED, *palettes.AGREEMENT])[votes],
    }.items():
        pixels = Painter(RESULT, patch_map(RESULT, name))(whole(8))
        middles = [patch_pixels(pixels, row, 8)[4, 4, :3] for row in range(400)]
        np.testing.assert_allclose(middles, expected, atol=1)


@pytest.mark.parametrize("name", ["attention", "evidence:Class 0", "clusters"])
def test_an_outlined_patch_is_not_tinted(name):
    pixels = Painter(RESULT, patch_map(RESULT, name))(whole(1))
    assert pixels[..., 3].any()
    assert not any(patch_pixels(pixels, row, 1)[8:-8, 8:-8, 3].any() for row in range(400))


def test_borders_run_only_between_spatial_clusters():
    bag = ttis.Bag(np.eye(4), [[0, 0], [64, 0], [128, 0], [192, 0]], 64)
    result = ttis.run(bag, None, ttis.Settings(clusters=2))
    line = Painter(result, patch_map(result, "subclusters"))(Window(0, 0, 40, 8, 8))[4, :, :3]
    assert np.flatnonzero((line == palettes.INK).all(axis=1)).tolist() == [15, 16]


def test_equal_attention_shares_a_rank():
    flat = replace(RESULT, attention=np.ones(400))
    assert set(percentiles(flat, np.arange(400))) == {50}


def test_a_point_finds_its_patch():
    result = replace(RESULT, coords=np.array([[100, 200], [132, 200]]))
    points = [(100, 200), (99.9, 200), (140, 230), (160, 230), (195.9, 263.9), (196, 230)]
    assert [patch_at(result, *point) for point in points] == [0, None, 0, 1, 1, None]


def test_headline_and_disagreement():
    def saying(*probabilities):
        return replace(named.blend, output=np.array(probabilities))

    named = RESULT.with_class_names(("LUAD", "LSCC"))
    result = replace(
        named,
        baseline=saying(0.9999, 0.0001),
        views={name: replace(v, prediction=saying(0.2, 0.8)) for name, v in RESULT.views.items()},
        blend=saying(0.22, 0.78),
    )
    assert headline(result).replace("\xa0", " ") == (
        "LSCC 78 % from three views of 30 % of the patches; all patches: LUAD >99 %"
    )
    assert captions.disagreement(result) == (
        "The selection changes the class: all patches say LUAD >99\xa0%."
    )
    split = replace(result, blend=saying(0.6, 0.4), views={"class": result.views["class"]})
    assert captions.disagreement(split) == "The views disagree: the class view says LSCC."
    assert captions.disagreement(replace(result, baseline=result.views["class"].prediction)) is None
