"""A result in words."""

import numpy as np

from napari_ttis.analysis.comparison import agreements, model_titles
from napari_ttis.core.arrays import Ints
from napari_ttis.core.model.tasks import Survival
from napari_ttis.core.records.attention import attention_weights
from napari_ttis.core.records.headline import VIEW_COUNTS, verdict
from napari_ttis.core.records.prediction import Prediction
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted, percent
from napari_ttis.palettes import ONE_MODEL_ONLY, OPPOSED, Colour, evidence_colours
from napari_ttis.wording.predictions import in_full, summarise

_EQUAL_WEIGHTS = 0.03
VIEW_STARTS = {
    "centroid": "the most typical patch",
    "attention": "the patch that the model attends to most",
    "class": "the patch most specific to a class",
}


def before_and_after(result: Result, made_of: str | None = None) -> str:
    """Give the value, or the original class's probability, with and without the excluded patches.

    `made_of` is their tissue type, if that is to be named.
    """
    if not (count := len(result.excluded)):
        return "No patch is excluded."
    kind = f" ({made_of})" if made_of else ""
    lines = [f"Excluded: {count:,}{kind}, and TTIS was run afresh."]
    if result.held:
        taken = int(result.sampled_from.sum()) - result.patches
        more = " more" if taken < count else kind
        lines = [f"Excluded: {taken:,}{more}, with the selections held."]
    if (summary := summarise(result)) and (before := summary.before_excluding):
        index = before.prediction.class_index
        pairs = {"blend": (before.prediction, summary.blend.prediction)}
        if result.original_baseline:
            pairs["all patches"] = result.original_baseline, summary.all_patches.prediction
        lines += [
            f"{result.task.number_name(index)}, {name}: {in_full(old, index)} → "
            f"{in_full(new, index)}"
            for name, (old, new) in pairs.items()
        ]
    return "\n".join(lines)


def standing_in_words(prediction: Prediction | None) -> str | None:
    """Place a risk or a value among the training patients', or say that a risk needs that."""
    if prediction is not None and (standing := prediction.standing):
        return f"{standing[0].upper()}{standing[1:]}."
    if prediction is not None and isinstance(prediction.task, Survival):
        return "Higher is worse. It means something only beside other patients' risks."
    return None


def changed_class(result: Result) -> str | None:
    """Say so if TTIS and all patches predict different classes."""
    blend, whole = result.blend, result.baseline
    if blend is None or whole is None or not blend.differs_from(whole):
        return None
    patches = "all remaining patches" if len(result.excluded) else "all patches"
    return f"The selection changes the class: {patches} say {verdict(whole)}."


def dissenting_views(result: Result) -> str | None:
    """Name the views that predict another class than the blend does, if any do."""
    dissent = [
        f"the {name} view says {view.prediction.class_name}"
        for name, view in result.views.items()
        if view.prediction and result.blend and view.prediction.differs_from(result.blend)
    ]
    return f"The views disagree: {'; '.join(dissent)}." if dissent else None


def disagreement(result: Result) -> str | None:
    """Say who predicts another class than the blend does, if anyone does."""
    return " ".join(filter(None, [changed_class(result), dissenting_views(result)])) or None


def weights_in_words(result: Result) -> str | None:
    """What the ensemble weights come to."""
    if result.blend is None:
        return None
    weights = {name: view.weight or 0 for name, view in result.views.items()}
    if len(weights) == 1:
        return "There is one view, so the blend is its prediction."
    if not result.has_classes:
        return f"The {VIEW_COUNTS[len(weights)]} count equally."
    surest = max(weights, key=weights.__getitem__)
    if weights[surest] - min(weights.values()) < _EQUAL_WEIGHTS:
        share = "half" if len(weights) == 2 else "a third"
        return f"The {VIEW_COUNTS[len(weights)]} are about equally sure, so each counts {share}."
    return f"The {surest} view is the surest, so it counts most: {percent(weights[surest])}."


def attention_kept(result: Result, view: str) -> str:
    """Say how much of the attention a view kept. It is empty for a model without attention."""
    if (weights := attention_weights(result)) is None:
        return ""
    share = float(np.clip(weights[result.views[view].indices].sum(), 0, 1))
    return f"It kept {percent(round(share, 9), is_exact=True)} of the attention."


def overlap(result: Result) -> str:
    """How far the views chose the same patches. Empty for one view."""
    if len(result.views) == 1:
        return ""
    votes = result.votes
    kept, by_all = np.count_nonzero(votes), np.count_nonzero(votes == len(result.views))
    return (
        f"Together the views keep {percent(kept / result.patches, is_exact=True)} of the patches. "
        f"Of those, {percent(by_all / kept, is_exact=True)} are in every view and "
        f"{percent(np.count_nonzero(votes == 1) / kept, is_exact=True)} in only one."
    )


def class_order(names: tuple[str, ...]) -> str:
    return ", ".join(f"{index} = {name}" for index, name in enumerate(names))


def method_summary(result: Result) -> str:
    """The numbers for experts."""
    parts = [
        f"K = {result.k}: {counted(result.clustered.clusters.max() + 1, 'spatial cluster')}, "
        f"{counted(len(result.appearance), 'sub-cluster')}. {overlap(result)}",
    ]
    if result.has_classes:
        entropies = ", ".join(f"{name} {view.entropy:.3f}" for name, view in result.views.items())
        parts.append(
            f"The weights are softmax(−H / {result.settings.temperature:g}), where H is the "
            f"entropy of a view's prediction, with natural logarithms: {entropies}."
        )
    if result.explained is not None:
        parts.append(f"The evidence is worked out as: {result.explained.evidence_method}.")
    if result.class_source:
        parts.append(f"The class view starts from {result.class_source}.")
    return "\n".join([*parts, f"Ran on {result.device_description}."])


def agreement_groups(result: Result, index: int) -> dict[str, tuple[Colour, Ints]]:
    """The patches on which two models agree and differ, by label, each with its colour."""
    first, second = model_titles(result)
    colours = *evidence_colours(result.class_names, index), *ONE_MODEL_ONLY, OPPOSED
    groups = zip(agreements(result, index).items(), colours, strict=True)
    return {
        kind.value.format(first=first, second=second): (colour, rows)
        for (kind, rows), colour in groups
    }
