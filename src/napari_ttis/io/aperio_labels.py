"""The class of a region in Aperio's XML, which people write in any of five places."""

import re
from xml.etree.ElementTree import Element

_DEFAULT_NAME = re.compile(r"Layer \d+")
_DESCRIPTION = "description"
_DESCRIPTION_ID = "1"
_CLASS_HEADINGS = (_DESCRIPTION, "class", "classification", "label", "category", "diagnosis")
_MISSING = ("", "null")


def labels_in(layer: Element) -> list[str | None]:
    """Give the class of each of a layer's regions, if it has one."""
    own, name = _region_labels(layer), _text(layer, "Name")
    if name and not _DEFAULT_NAME.fullmatch(name):
        return [name] * len(own)
    # Where every region has a class and these differ, the layer's attribute is only a remark.
    if all(own) and len(set(own)) > 1:
        return own
    shared = _attribute_label(layer)
    return [shared or label for label in own]


def _attribute_label(layer: Element) -> str | None:
    attributes = layer.findall("Attributes/Attribute")
    values = [_text(attribute, "Value") for attribute in attributes]
    # A new layer has an empty attribute called Description, which MoNuSAC's authors renamed.
    names = [_text(attribute, "Name") for attribute in attributes]
    names = [name for name in names if name.lower() not in _CLASS_HEADINGS and _is_wording(name)]
    return next(filter(None, values + names), None)


def _region_labels(layer: Element) -> list[str | None]:
    """Give the class that each of a layer's regions states for itself."""
    # A region's attribute is named by the id of its column.
    headings = {_DESCRIPTION_ID: _DESCRIPTION}
    for header in layer.iterfind("Regions/RegionAttributeHeaders/AttributeHeader"):
        headings[_text(header, "Id")] = _text(header, "Name")
    return [_region_label(region, headings) for region in layer.iterfind("Regions/Region")]


def _region_label(region: Element, headings: dict[str, str]) -> str | None:
    classes, others = [], []
    for attribute in region.iterfind("Attributes/Attribute"):
        name, value = _text(attribute, "Name"), _text(attribute, "Value")
        if headings.get(name, name).lower() in _CLASS_HEADINGS:
            classes.append(value)
        elif _is_wording(value):
            others.append(value)
    return next(filter(None, [*classes, _text(region, "Text"), *others]), None)


def _is_wording(text: str) -> bool:
    """Tell words from a measurement."""
    return not re.fullmatch(r"[-+\d.,eE% ]*", text)


def _text(element: Element, name: str) -> str:
    text = element.get(name, "").strip()
    return "" if text in _MISSING else text
