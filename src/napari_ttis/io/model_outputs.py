"""Say what a loaded model's outputs are: named classes, one of several labels, or a number."""

from collections.abc import Iterable
from dataclasses import replace

from napari_ttis.core.errors import InputError
from napari_ttis.core.model.number_heads import check_no_class_names, number_head, output_index
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.provenance import (
    HEAD,
    OptionValue,
    are_unnamed,
)
from napari_ttis.io.ids import folded
from napari_ttis.models.base import MilModel
from napari_ttis.models.heads import chosen_head, label_classes


def apply_head(
    model: MilModel, typed: OptionValue | None, given: Iterable[str] | None, own: Iterable[str]
) -> None:
    """Name the classes, narrow a multi-label model to one label, or make it give a number."""
    if number_head(typed):
        model.explain_number(chosen_head(str(typed), (), model.arguments["n_classes"]))
        check_no_class_names(model.info.task, () if given is None else _as_names(given))
        return
    own = _as_names(own)
    names = own if given is None else _as_names(given)
    is_one_label = _is_one_label(names)
    labels = own if is_one_label else names
    head = None if typed is None else chosen_head(str(typed), labels, model.arguments["n_classes"])
    if head is not None:
        model.info = replace(model.info, options=model.info.options | {HEAD: head})
    index = None if head is None else output_index(head)
    if index is None or not is_one_label:
        _check_order(names, own)
    if index is None:
        model.info = replace(model.info, class_names=_checked_names(names, model))
        return
    if is_one_label and names[-1] not in own:
        labels = (*own[:index], names[-1], *own[index + 1 :])
    model.explain_label(_checked_names(labels, model), index)


def apply_thresholds(model: MilModel, thresholds: tuple[float, ...]) -> None:
    """Keep every output's threshold, and use that of the one output which is explained."""
    model.thresholds = thresholds
    own = thresholds[model.outputs]
    if len(own) == 1 and model.info.task.has_classes:
        notes = (*model.info.notes, NoteKind.THRESHOLD(threshold=own[0]))
        model.info = replace(model.info, threshold=own[0], notes=notes)


def check_class_names(model: MilModel) -> None:
    """Refuse a classifier whose names could not be read back from a checkpoint."""
    if model.info.task.has_classes:
        _checked_names(_as_names(model.output_names), model)


def _as_names(class_names: Iterable[str]) -> tuple[str, ...]:
    given = [class_names] if isinstance(class_names, str) else class_names
    return tuple(str(name).strip() for name in given)


def _checked_names(names: tuple[str, ...], model: MilModel) -> tuple[str, ...]:
    count = max(2, model.arguments["n_classes"])
    if len(names) != count or len(set(names)) != count or not all(names):
        raise InputError(
            f"The model has {count} classes, but the class names are {list(names)}. "
            f"Give {count} different names, none blank, in the order of the training labels."
        )
    return names


def _check_order(given: tuple[str, ...], own: tuple[str, ...]) -> None:
    """Let the user rename the checkpoint's classes, but not give one's name to another."""
    places = {folded(name): index for index, name in enumerate(own)}
    is_moved = any(places.get(folded(name), index) != index for index, name in enumerate(given))
    if is_moved and len(given) == len(own) and not are_unnamed(own):
        raise InputError(
            f"It names its classes {', '.join(own)}, in that order, so {', '.join(given)} would "
            "give one class another's probability. Leave the names out, or keep that order."
        )


def _is_one_label(names: tuple[str, ...]) -> bool:
    """Tell the two classes that a result of one label hands back in place of all the labels."""
    return bool(names) and names == label_classes(names[-1])
