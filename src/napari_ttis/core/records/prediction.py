"""One answer of a model, with the evidence for it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.tasks import Quantity, Task

EXACT, GRADIENTS = "exact share of the logit", "integrated gradients"
BY_ATTENTION = "attention and its gradient"
OWN_LOGIT = "each patch's own logit"
_ROUNDING = 1e-5


@dataclass(frozen=True, kw_only=True, eq=False)
class Attribution:
    """Integrated gradients of each logit less the first."""

    shares: Floats
    """(N, C) terms that add up to the change from `start` to the bag's own."""
    start: Floats
    """(C,) for a bag in which every patch is the mean embedding."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a model says of some patches: of all, of one view's, or of the views' blend.

    Per-patch arrays have a row for each row of the bag, NaN in the rows that are excluded, and 0
    in those that this prediction did not see.
    """

    task: Task
    output: Floats
    _: KW_ONLY
    patch_logits: Floats | None = None
    """(N, C) logits of each patch on its own."""
    logit_shares: Floats | None = None
    """(N, C) terms that add up to the logits, if the model has such."""
    attribution: Attribution | None = None
    """What stands for the shares in a model that has none."""
    needs_attribution: bool = False
    """Whether further passes of the model are still to work out `attribution`."""

    @property
    def probabilities(self) -> Floats | None:
        """Give a classifier's (C,) probabilities."""
        return self.output if self.task.has_classes else None

    @property
    def value(self) -> float | None:
        """Give a survival model's risk, or a regression's value."""
        return None if self.task.has_classes else float(self.output[0])

    @property
    def class_index(self) -> int:
        """Give the number of the predicted class, or of the side that pictures lead with."""
        return int(self.task.winner(self.output))

    @property
    def class_name(self) -> str:
        return self.task.class_names[self.class_index]

    def number(self, index: int | None = None) -> float:
        """Give the value, or the probability of a class, by default of the predicted one."""
        return float(self.task.number(self.output, self.class_index if index is None else index))

    @property
    def standing(self) -> str | None:
        """Place a risk or a value among the training patients', if anything is known of theirs."""
        return self.task.standing(self.number()) if isinstance(self.task, Quantity) else None

    def index_of(self, for_class: str | int | None) -> int:
        """Give the number of the class that a public call was given, or of its default."""
        if for_class is None:
            return self.task.default_index(self.output)
        return self.task.index_of(for_class)

    def differs_from(self, other: "Prediction") -> bool:
        return bool(self.task.differ(self.output, other.output))

    def evidence(self, for_class: str | int | None = None) -> Floats:
        """Give each patch's part of a class's logit less the mean of the others.

        The class is given by its name or number, and is by default the predicted one. For a risk
        or a value it is "higher", as by default, or "lower".
        """
        index = self.index_of(for_class)
        if (values := self._per_logit()[1]) is not None:
            return self.task.margins(values, index)
        reason = "its model gives none, or an earlier version saved it"
        if self.needs_attribution:
            reason = "it was left out. Run it with evidence=True"
        raise InputError(f"This prediction has no evidence: {reason}.")

    @property
    def evidence_method(self) -> str | None:
        """Say how `evidence` is worked out, or give None if there is none."""
        method, values = self._per_logit()
        return None if values is None else method

    @property
    def shares(self) -> Floats | None:
        """Give the (N, C) parts of the logits, if the evidence is of a kind that adds up."""
        method, values = self._per_logit()
        return None if method == OWN_LOGIT else values

    def _per_logit(self) -> tuple[str, Floats | None]:
        if self.logit_shares is not None:
            return EXACT if self.task.has_classes else BY_ATTENTION, self.logit_shares
        if self.attribution is not None:
            return GRADIENTS, self.attribution.shares
        # A patch's own logit is no share of anything, so it does not stand in for what is to come.
        return OWN_LOGIT, None if self.needs_attribution else self.patch_logits


def blend_of(views: Sequence[Prediction], weights: Sequence[float], output: Floats) -> Prediction:
    """Give the blend with this output, whose evidence is the weighted sum of its views'."""

    def weighted(parts: Sequence[Any]) -> Any:
        if any(part is None for part in parts):
            return None
        return sum(weight * part for weight, part in zip(weights, parts, strict=True))

    task, attribution = views[0].task, None
    if (shares := weighted([view.logit_shares for view in views])) is not None:
        shares = _adding_up_to(output, shares, task)
    attributions = [view.attribution for view in views if view.attribution is not None]
    if len(attributions) == len(views):
        attribution = Attribution(
            shares=weighted([each.shares for each in attributions]),
            start=weighted([each.start for each in attributions]),
        )
    return Prediction(
        task,
        output,
        patch_logits=weighted([view.patch_logits for view in views]),
        logit_shares=shares,
        attribution=attribution,
        needs_attribution=any(view.needs_attribution for view in views),
    )


def _adding_up_to(output: Floats, shares: Floats, task: Task) -> Floats:
    """Share out what a calibration adds to the logits, in proportion to the patches' shares."""
    shortfall = task.shortfall(np.nansum(shares, axis=0, dtype=np.float64), output)
    if np.abs(shortfall).max() < _ROUNDING:
        return shares
    sizes = np.ptp(shares, axis=1, keepdims=True)
    return shares + (sizes / (np.nansum(sizes) or 1) * shortfall).astype(shares.dtype)
