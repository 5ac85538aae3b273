"""Which of two classes is the one to be found, for sensitivity and specificity."""

import re
from collections.abc import Sequence

from napari_ttis.io.labels import label_key

_NEGATED = re.compile(
    r"\b(no|not|non\w*|unmutated|unmethylated|without|free|absent|neg|negative|false)\b|-$"
)
_HEALTHY = re.compile(r"\b(normal|benign|healthy|control|reactive|wild\w*|wt|mss|msi-?l|low|0)\b")
_DISEASED = re.compile(
    r"tumou?r|malignan|cancer|carcinoma|metasta|dysplas|neoplas|abnormal|disease|lesion|mutat"
    r"|\b(pos|positive|present|yes|true|mut|mutant|msi\w*|high)\b|\+$"
)


def positive_class(classes: Sequence[str]) -> str | None:
    """Choose the class whose name tells of disease, or else the second, as a single logit does."""
    if len(classes) != 2:
        return None
    first, second = classes
    return first if _rank(first) > _rank(second) else second


def _rank(name: str) -> int:
    """Rank a name from health to disease. "No tumour" and "benign tumour" rank with health."""
    words = label_key(name).replace("_", " ")
    is_healthy = bool(_HEALTHY.search(words))
    if _NEGATED.search(words):
        return 1 if is_healthy else -2
    if is_healthy:
        return -1
    return 1 if _DISEASED.search(words) else 0
