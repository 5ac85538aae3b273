import math

import pytest

from napari_ttis.core.words import fixed


@pytest.mark.parametrize(
    ("number", "signed", "text"),
    [
        (1.234, False, "1.23"),
        (-1.236, False, "−1.24"),
        (-0.001, True, "+0.00"),
        (math.nan, True, "–"),
    ],
)
def test_a_number_has_a_minus_sign_only_if_it_does_not_round_to_zero(number, signed, text):
    assert fixed(number, 2, signed=signed) == text
