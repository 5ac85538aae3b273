"""Tensors that a training loop saves beside its model, and that play no part in a prediction.

Both a tensor's name and its owner's must be known here. So a temperature, a normalisation, an
adapter or an averaged copy of the model never counts as one.
"""

import re

from torch import Tensor

# The words in the name of a module or buffer, such as `val_auroc` or `CELoss`.
_WORD = re.compile(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*|\d+")
_LOSS = re.compile(
    r"(b?ce)?loss(es|fn|func)?\d*|criteri(on|ons|a)\d*|crit|objective|b?ce|nll|focal|entropy"
)
_METRIC = re.compile(
    r"metrics?|acc|accuracy|auc|auroc|roc|auprc|ap|f1|precision|recall|specificity|sensitivity"
    r"|kappa|mcc|confusion|confmat|cm"
)
_OF_A_LOSS = re.compile(
    r"_?((\w+_)?weights?|alpha|gamma|beta|labels|eps|(label_)?smoothing|margins?|m_list"
    r"|cls_num_list|class_(counts|freq|frequencies)|samples_per_class|log_vars?)"
)
_OF_A_METRIC = re.compile(r"preds|target|correct|total|thresholds|weight|(mean|max|min|sum)_value")
_COUNTS = ("tp", "fp", "tn", "fn", "confmat")
_CLASS_WEIGHTS = re.compile(r"_?(class|cls|category|label|pos|loss|ce|criterion)_weights?")


def is_for_training(key: str, tensor: Tensor) -> bool:
    """Tell whether this is a loss's setting, or the state of a metric from torchmetrics."""
    owner, _, name = key.rpartition(".")
    if owner and name in _COUNTS:
        return True
    # A matrix may be a classifier, as in a loss with an angular margin.
    if tensor.ndim > 1:
        return False
    words = [word.lower() for word in _WORD.findall(owner)]
    is_of_loss = any(map(_LOSS.fullmatch, words))
    if _CLASS_WEIGHTS.fullmatch(name) or (is_of_loss and _OF_A_LOSS.fullmatch(name)):
        return True
    # A running mean of the loss is a metric too.
    is_of_metric = is_of_loss or any(map(_METRIC.fullmatch, words))
    return is_of_metric and bool(_OF_A_METRIC.fullmatch(name))


def has_weight_for_each_label(tensors: dict[str, Tensor], outputs: int) -> bool:
    """Tell whether a loss of several sigmoids left its `pos_weight` among these."""
    return outputs > 1 and any(
        key.endswith("pos_weight") and tensor.numel() == outputs for key, tensor in tensors.items()
    )
