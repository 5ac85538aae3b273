"""A class has one colour, which can be told from the tissue and from the others."""

from itertools import combinations

import numpy as np
import pytest
from skimage.color import rgb2lab

import napari_ttis as ttis
from napari_ttis.overlay.maps import answer_map
from napari_ttis.palettes import VIEW_COLOURS, class_colours
from tests.cases import make_bag, make_model, planted

EOSIN, HAEMATOXYLIN = (230, 150, 195), (130, 70, 150)
# Machado, Oliveira and Fernandes (2009), at full severity, for linear RGB.
EYES = {
    "usual": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("eye", EYES)
def test_classes_stand_out_from_the_stains_the_views_and_each_other(eye):
    def seen(colour):
        linear = (np.array(EYES[eye]) @ (np.array(colour) / 255) ** 2.2).clip(0, 1)
        return rgb2lab(linear ** (1 / 2.2))

    def gap(one, other):
        return np.linalg.norm(seen(one) - seen(other))

    classes = class_colours("abcde")
    assert min(gap(*pair) for pair in combinations(classes, 2)) > 20
    assert min(gap(own, stain) for own in classes for stain in (EOSIN, HAEMATOXYLIN)) > 20
    assert min(gap(own, view) for own in classes[:2] for view in VIEW_COLOURS.values()) > 15


def test_a_class_keeps_its_colour_whichever_is_predicted_and_however_they_are_ordered():
    result = ttis.run(make_bag(), make_model(classes=2)).with_class_names(("benign", "Malignant"))
    shares = np.zeros((400, 2))
    shares[7, 0] = shares[9, 1] = 1

    def colours(of):
        shown = answer_map(of).coloured()
        return dict(zip(shown.rows.tolist(), map(tuple, shown.colours.tolist()), strict=True))

    benign, malignant = class_colours(result.class_names)
    for output in np.array([[0.9, 0.1], [0.1, 0.9]]):
        assert colours(planted(result, output, logit_shares=shares)) == {7: benign, 9: malignant}
    swapped = planted(result, logit_shares=shares).with_class_names(("malignant", "benign"))
    assert colours(swapped) == {7: malignant, 9: benign}
