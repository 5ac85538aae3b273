from tests.profiles import STAIN, in_srgb, profile, shows, write_stained


def test_the_canvas_shows_a_slide_through_its_profile(window, tmp_path):
    window.enter(window.page.open_panel.slide.text, write_stained(tmp_path / "a.tiff", profile()))
    window.look_at(256, 256, 4)
    assert shows(window.pixels(), in_srgb(STAIN))
    assert not shows(window.pixels(), STAIN)
