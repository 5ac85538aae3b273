"""What a newly opened slide or bag closes, decided from what is known of each."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from napari_ttis.case.loading import Case, is_same_scan
from napari_ttis.core.records.provenance import SlideInfo
from napari_ttis.core.records.result import Result
from napari_ttis.io.ids import same_id

Part = Literal["slide", "bag", "result"]


class Origin(NamedTuple):
    """Which slide something is of, as far as that is known."""

    name: str | None = None
    scan: SlideInfo | None = None

    @classmethod
    def of(cls, case: Case, result: Result | None = None) -> "Origin":
        """Describe a case by its patches' name and its slide, or else by those of its result."""
        name, scan = (None, None) if result is None else (result.slide_id, result.slide)
        return cls(case.bag.slide_id if case.bag else name, case.slide.info if case.slide else scan)


def origins(case: Case, result: Result | None) -> dict[Part, Origin]:
    """Describe each part that is open."""
    found: dict[Part, Origin] = {}
    if case.slide is not None:
        found["slide"] = Origin(case.slide.path.name, case.slide.info)
    if case.bag is not None:
        found["bag"] = Origin(case.bag.slide_id)
    if result is not None:
        # Patches that were made in Python have no file name to go by.
        found["result"] = Origin(result.slide_id if result.embeddings else None, result.slide)
    return found


def is_same_slide(one: Origin, other: Origin) -> bool:
    """Compare the scans if both are known, and else the names."""
    if one.scan is not None and other.scan is not None:
        return is_same_scan(one.scan, other.scan)
    return one.name is not None and other.name is not None and same_id(one.name, other.name)


def replaced_by(
    part: Part,
    new: Origin,
    already_open: Mapping[Part, Origin],
    *,
    has_own_partner: Callable[[], bool],
) -> set[Part]:
    """Name the open parts that must close when a slide or a bag opens.

    A file that `has_own_partner` came alone, and its other half lies beside it on disk. Under
    another name than what is open, it starts a new case. A file without one is taken to be meant
    for what is open, whatever it is called. What stays is still checked for its fit.

    The disk may be slow, so `has_own_partner` is asked at most once, and only if it decides.
    """

    def is_another(other: Part) -> bool:
        known = already_open.get(other, Origin())
        return known != Origin() and not is_same_slide(known, new)

    if part == "bag":
        starts_a_case = is_another("slide") and has_own_partner()
        closing: dict[Part, bool] = {"bag": True, "slide": starts_a_case}
    else:
        knows_its_scan = already_open.get("result", Origin()).scan is not None
        is_in_doubt = is_another("bag") or (is_another("result") and not knows_its_scan)
        starts_a_case = "slide" not in already_open and is_in_doubt and has_own_partner()
        is_other_slide = is_another("slide")
        closing = {
            "slide": is_other_slide,
            # The last slide's patches may well fit this one, and would be drawn on wrong tissue.
            "bag": is_another("bag") and (starts_a_case or is_other_slide),
            "result": is_another("result") and (starts_a_case or knows_its_scan),
        }
    return {name for name in already_open if closing.get(name)}
