"""What an opened slide or bag closes, as a table."""

import pytest

import napari_ttis as ttis
from napari_ttis.workspace.explore.replacing import Origin, replaced_by
from tests.files import write_marked_slide

# The new file, whether it has a partner of its own, what is open, and what must close.
# "a" is a name alone, "a=A" is the scan A under that name, and "?" is nothing known.
TABLE = [
    ("slide a=A", False, {}, ""),
    ("slide a=A", False, {"slide": "a=A", "bag": "x", "result": "x=A"}, ""),
    ("slide b=B", False, {"slide": "a=A", "bag": "a", "result": "a=A"}, "slide bag result"),
    ("slide b=B", False, {"slide": "a=A", "bag": "b", "result": "b=A"}, "slide result"),
    ("slide b=B", True, {"slide": "a=A", "bag": "B"}, "slide"),
    ("slide b=B", False, {"bag": "a", "result": "a"}, ""),
    ("slide b=B", True, {"bag": "a", "result": "a"}, "bag result"),
    ("slide b=B", True, {"bag": "b", "result": "b"}, ""),
    ("slide b=B", True, {"result": "?"}, ""),
    ("slide b=B", False, {"result": "b=A"}, "result"),
    ("slide b=B", True, {"result": "a=B"}, ""),
    ("bag b", False, {"slide": "a=A", "bag": "a"}, "bag"),
    ("bag b", True, {"slide": "a=A", "bag": "a"}, "slide bag"),
    ("bag a", True, {"slide": "a=A"}, ""),
    ("bag b", True, {}, ""),
]


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    scans = {}
    for name, width in (("A", 600), ("B", 700)):
        write_marked_slide(path := folder / f"{name}.tiff", (width, 500), [(64, 64)], 64, 0.5, (1,))
        scans[name] = ttis.open_slide(path).info

    def parse(text):
        name, _, scan = text.partition("=")
        return Origin() if text == "?" else Origin(name, scans.get(scan))

    return parse


@pytest.mark.parametrize(("opened", "has_own_partner", "already_open", "closing"), TABLE)
def test_what_closes(origin, opened, has_own_partner, already_open, closing):
    part, new = opened.split()
    known = {name: origin(text) for name, text in already_open.items()}
    found = replaced_by(part, origin(new), known, has_own_partner=lambda: has_own_partner)
    assert found == set(closing.split())


@pytest.mark.parametrize(("part", "already_open"), [("slide", "bag"), ("bag", "slide")])
def test_the_disk_is_not_searched_for_a_file_of_the_same_name(part, already_open):
    def search():
        pytest.fail("The disk was searched.")

    assert not replaced_by(part, Origin("a"), {already_open: Origin("a")}, has_own_partner=search)
