"""A result in words."""

from napari_ttis.core.arrays import Floats
from napari_ttis.core.result import Result

_VIEW_COUNTS = {1: "one view", 2: "two views", 3: "three views"}


def headline(result: Result) -> str:
    # A no-break space keeps a number with its sign.
    percent = f"{100 * result.settings.ratio:.3g}\xa0%"
    share = f"{_VIEW_COUNTS[len(result.views)]} of {percent} of the patches"
    if excluded := len(result.excluded):
        share += f" left after excluding {excluded:,}"
    if result.probabilities is None or result.baseline is None:
        return f"{share.capitalize()}; no model, so no prediction"
    blend, baseline = (
        _verdict(result, p) for p in (result.probabilities, result.baseline.probabilities)
    )
    sentence = f"{blend} from {share}; all {'those' if excluded else 'patches'}: {baseline}"
    if result.original is not None:
        sentence += f"; before excluding: {_verdict(result, result.original.probabilities)}"
    return sentence


def before_and_after(result: Result) -> str:
    """The probability of the original's class, with and without the excluded patches."""
    if not (count := len(result.excluded)):
        return "No patch is excluded."
    if result.original is None or result.probabilities is None:
        return f"Excluded: {count:,}."
    index = result.original.probabilities.argmax()
    return (
        f"Excluded: {count:,}.\np({result.class_names[index]}) "
        f"{result.original.probabilities[index]:.3f} → {result.probabilities[index]:.3f}"
    )


def disagreement(result: Result) -> str | None:
    if result.probabilities is None or result.baseline is None:
        return None
    others = {"all patches say": result.baseline.probabilities} | {
        f"the {name} view says": view.probabilities for name, view in result.views.items()
    }
    dissent = [
        f"{who} {result.class_names[probabilities.argmax()]}"
        for who, probabilities in others.items()
        if probabilities is not None and probabilities.argmax() != result.probabilities.argmax()
    ]
    return f"Disagreement: {'; '.join(dissent)}." if dissent else None


def class_order(names: tuple[str, ...]) -> str:
    return ", ".join(f"{index} = {name}" for index, name in enumerate(names))


def method_summary(result: Result) -> str:
    parts = [
        f"K = {result.k}: {_counted(result.clusters.max() + 1, 'spatial cluster')}, "
        f"{_counted(len(result.appearance), 'sub-cluster')}."
    ]
    if left_out := len(result.clusters) - result.patches:
        parts.append(f"Patches excluded from the run: {left_out:,}.")
    if result.class_source:
        parts.append(f"The class view starts from {result.class_source}.")
    return " ".join([*parts, f"Ran on {result.device_description}."])


def _verdict(result: Result, probabilities: Floats) -> str:
    percent = round(100 * probabilities.max())
    return (
        f"{result.class_names[probabilities.argmax()]} {'>99' if percent == 100 else percent}\xa0%"
    )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"
