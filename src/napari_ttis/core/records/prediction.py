"""One answer of a model, with the evidence for it."""

from dataclasses import KW_ONLY, dataclass

from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.tasks import Task

EXACT, GRADIENTS = "exact share of the logit", "integrated gradients"
OWN_LOGIT = "each patch's own logit"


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

    Per-patch arrays have a row for each row of the bag, and NaN in the rows that are excluded.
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
    def probabilities(self) -> Floats:
        """Give the (C,) class probabilities."""
        return self.output

    @property
    def class_index(self) -> int:
        """Give the number of the predicted class."""
        return int(self.task.winner(self.output))

    @property
    def class_name(self) -> str:
        return self.task.class_names[self.class_index]

    @property
    def probability(self) -> float:
        """Give the probability of the predicted class."""
        return float(self.output[self.class_index])

    def differs_from(self, other: "Prediction") -> bool:
        return bool(self.task.differ(self.output, other.output))

    def evidence(self, for_class: str | int | None = None) -> Floats:
        """Give each patch's part of a class's logit less the mean of the others.

        The class is given by its name or number, and is by default the predicted one.
        """
        index = self.class_index if for_class is None else self.task.index_of(for_class)
        if (values := self._per_logit()[1]) is not None:
            return self.task.margins(values, index)
        reason = "its model gives neither gradients nor per-patch logits"
        if self.needs_attribution:
            reason = "it was left out. Run it with evidence=True"
        raise InputError(f"This result has no evidence: {reason}.")

    @property
    def evidence_method(self) -> str | None:
        """Say how `evidence` is worked out, or give None if there is none."""
        method, values = self._per_logit()
        return None if values is None else method

    def _per_logit(self) -> tuple[str, Floats | None]:
        if self.logit_shares is not None:
            return EXACT, self.logit_shares
        if self.attribution is not None:
            return GRADIENTS, self.attribution.shares
        # A patch's own logit is no share of anything, so it does not stand in for what is to come.
        return OWN_LOGIT, None if self.needs_attribution else self.patch_logits
