"""A small worklist with its embeddings and model, in which tissue types can be found."""

import numpy as np

import napari_ttis as ttis
from tests.cases import make_bag, make_model
from tests.files import write_embeddings, write_marked_slide

SHARES = {"first": 0.2, "second": 0.6, "third": 0.4}
"""How much of each slide is of the one kind of tissue whose share varies."""
_PATCHES, _WIDTH = 100, 16


def write_typed_worklist(folder):
    """Write three slides of three kinds of tissue, which lie far apart."""
    random, coords = np.random.default_rng(0), make_bag(_PATCHES).coords
    centres = 2 * random.normal(size=(3, _WIDTH))
    ttis.save_model(make_model(classes=2), folder / "model.safetensors")
    model = ttis.load_model(folder / "model.safetensors", class_names=["Normal", "Tumour"])
    (folder / "features").mkdir()
    for name, share in SHARES.items():
        rows = np.arange(_PATCHES)
        kinds = np.where(rows < share * _PATCHES, 0, 1 + rows % 2)
        features = centres[kinds] + 0.2 * random.normal(size=(_PATCHES, _WIDTH))
        slide = write_marked_slide(folder / f"{name}.tiff", (900, 900), coords, 64, 0.5, (1, 4))
        file = write_embeddings(folder / "features" / f"{name}.h5", np.float32(features), coords)
        result = ttis.run(ttis.read_bag(file, slide=slide), model, ttis.Settings(clusters=2))
        ttis.save_result(result, folder / f"{name}.ttis")
    (folder / "worklist.csv").write_text(
        "slide_id,label\nfirst,Normal\nsecond,Tumour\nthird,Normal\n"
    )
    return folder
