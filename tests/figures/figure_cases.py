"""Synthetic slides of awkward shapes, with results on them."""

from dataclasses import replace
from pathlib import Path

import numpy as np

import napari_ttis as ttis
from napari_ttis.figures.page import Picture, Text
from napari_ttis.figures.rendering import rasterised
from napari_ttis.figures.subjects import Subject
from tests.cases import make_model
from tests.files import write_marked_slide

SIDE = 64
OLDER_RESULT = Path(__file__).parents[1] / "fixtures/result-v2.ttis"
LONG_NAME = "TCGA-2Y-A9H4-01Z-00-DX1.897C9E71-7FD7-4229-9A95-F61AE43D0FDA <b>$x^2$</b> =Müller"
FIVE_CLASSES = (
    "Invasive ductal carcinoma of no special type",
    "HER2+",
    "$5 <i>café</i> $",
    "=1+1",
    "Pseudopseudohypoparathyroidism",
)


def make_subject(folder, cells=(24, 20), *, name="case", mpp=0.5, classes=("A", "B"), **run):
    """An ellipse of patches with holes, off the slide's middle, with glass all around."""
    random = np.random.default_rng(0)
    grid = np.indices(cells).reshape(2, -1).T
    inside = np.hypot(*((grid + 0.5) / cells - 0.5).T) < 0.55
    grid = grid[inside & (random.random(len(grid)) < 0.9)]
    coords = grid * SIDE + (333, 205)
    size = (cells[0] * SIDE + 900, cells[1] * SIDE + 500)
    file = folder / f"{cells[0]}x{cells[1]}-{mpp}.tiff"
    slide = ttis.open_slide(write_marked_slide(file, size, coords, SIDE, mpp, (1, 4)))
    features = random.normal(size=(len(grid), 16)).astype(np.float32)
    bag = ttis.Bag(features, coords, SIDE, slide_id=name, slide=slide.info)
    model = make_model(classes=len(classes)) if classes else None
    result = ttis.run(bag, model, device="cpu", **run)
    if classes:
        result = result.with_class_names(classes)
    return Subject(result, slide=slide)


def with_evidence(subject, values):
    """Plant the blend's evidence for the second of two classes."""
    shares = np.stack([np.zeros(len(values)), values], axis=1)
    blend = replace(subject.result.blend, logit_shares=shares)
    return replace(subject, result=replace(subject.result, blend=blend, hotspot_tests={}))


def pictures(page, dpi=254):
    """Give the pixels of each picture as it is printed, with all that lies on it."""
    pixels = np.asarray(rasterised(page, dpi)).astype(int)
    boxes = [mark.box for mark in page.marks if isinstance(mark, Picture)]
    corners = np.round(np.array(boxes) * dpi / 25.4).astype(int)
    return [pixels[y : y + height, x : x + width] for x, y, width, height in corners]


def texts(page):
    return [mark.text for mark in page.marks if isinstance(mark, Text)]
