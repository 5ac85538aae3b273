"""The head of a survival or regression model as its files tell it, and what contradicts them."""

from napari_ttis.core.errors import InputError
from napari_ttis.core.model.number_heads import number_heads
from napari_ttis.core.model.tasks import Quantity
from napari_ttis.core.records.provenance import COX, HAZARDS, HEAD, REGRESSION, ModelInfo
from napari_ttis.io.layouts.spec import ModelSpec
from napari_ttis.io.training_settings import CLASSIFICATION, MULTI_LABEL, SURVIVAL, TrainedTask

_HAZARD_LOSSES = ("nllsurv", "cesurv", "crossentropysurv")


def head_told(spec: ModelSpec, task: TrainedTask | None) -> str | None:
    """Give the head of a risk or a value, if the settings and the layout leave only one."""
    outputs = spec.arguments["n_classes"]
    head = None
    if task is None:
        head = spec.survival_head if spec.is_for_survival else None
    elif task.is_stray:
        head = None
    elif task.kind == REGRESSION and outputs == 1:
        head = f"{REGRESSION}:0"
    elif task.kind == SURVIVAL:
        if task.loss.startswith(_HAZARD_LOSSES):
            head = HAZARDS
        elif COX in task.loss and outputs == 1:
            head = f"{COX}:0"
        else:
            head = spec.survival_head
    return head if head in number_heads(outputs) else None


def check_task(info: ModelInfo, kind: str, evidence: str) -> None:
    """Refuse a head that belongs to another task than the one that the model was trained for."""
    kind = CLASSIFICATION if kind == MULTI_LABEL else kind
    task = info.task
    if kind != (task.kind if isinstance(task, Quantity) else CLASSIFICATION):
        raise InputError(
            f"The option head is {info.options[HEAD]}, but it is a {kind} model: {evidence}. "
            "Leave the option out."
        )


def check_head(info: ModelInfo, head: str, evidence: str) -> None:
    """Refuse any head but the one that the model was trained with."""
    if info.options[HEAD] != head:
        raise InputError(
            f"The option head is {info.options[HEAD]}, but it was trained with {head}: "
            f"{evidence}. Leave the option out."
        )
