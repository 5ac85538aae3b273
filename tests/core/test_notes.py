import pickle
from string import Formatter

import pytest

from napari_ttis.core.records.notes import NoteKind, recognised

NAMES = {
    "slide": "B7: x",
    "file": "/data/Jo Roe/B7.h5",
    "files": "/Jo Roe/B7.h5 and C:\\Jo Roe\\B7.h5",
}


@pytest.mark.parametrize("kind", NoteKind)
def test_a_note_is_known_by_its_words_alone(kind):
    fields = [name for _, name, *_ in Formatter().parse(kind.value) if name]
    note = kind(**{name: NAMES.get(name, 1234) for name in fields})
    for same in (recognised(str(note)), pickle.loads(pickle.dumps(note))):
        assert (same, same.kind) == (note, kind)


def test_other_text_stays_text():
    assert type(recognised("Scanned twice.")) is str
