"""A result in words."""

from collections.abc import Sequence

from napari_ttis.core.result import Result
from napari_ttis.overlay.predictions import Predictor, summarise

_VIEW_COUNTS = {1: "one view", 2: "two views", 3: "three views"}


def percent(share: float, decimals: int = 0, *, is_exact: bool = False) -> str:
    """A share from 0 to 1 as a percentage, with a no-break space before its sign.

    Rounding never claims certainty, and a model's probability of 0 or 1 is itself rounded. Only
    a share that `is_exact`, such as a lone view's weight, can read as 0 or 100.
    """
    number, step = f"{100 * share:.{decimals}f}", 10**-decimals
    if float(number) in (0, 100) and not (is_exact and share in (0, 1)):
        number = f">{100 - step:g}" if float(number) else f"<{step:g}"
    return f"{number}\xa0%"


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}{'es' if noun.endswith(('ch', 's')) else 's'}"


def listed(words: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def headline(result: Result) -> str:
    """The prediction, and what it rests on, in one sentence."""
    share = f"{_VIEW_COUNTS[len(result.views)]} of {100 * result.settings.ratio:.3g}\xa0%"
    share += " of the patches"
    if excluded := len(result.excluded):
        share += (
            f", with {excluded:,} of the slide's excluded"
            if result.held
            else f" left after excluding {excluded:,}"
        )
    if (summary := summarise(result)) is None:
        return f"{share.capitalize()}; no model, so no prediction"
    sentence = (
        f"{_verdict(summary.blend)} from {share}; "
        f"all {'remaining' if excluded else 'patches'}: {_verdict(summary.all_patches)}"
    )
    if summary.before_excluding:
        sentence += f"; before excluding: {_verdict(summary.before_excluding)}"
    return sentence


def before_and_after(result: Result) -> str:
    """The probability of the original's class, with and without the excluded patches."""
    if not (count := len(result.excluded)):
        return "No patch is excluded."
    lines = [f"Excluded: {count:,}, and TTIS was run afresh."]
    if result.held:
        taken = int(result.sampled_from.sum()) - result.patches
        more = " more" if taken < count else ""
        lines = [f"Excluded: {taken:,}{more}, with the selections held."]
    if (summary := summarise(result)) and (before := summary.before_excluding):
        index = before.probabilities.argmax()
        pairs = {"blend": (before.probabilities, summary.blend)}
        if result.original_baseline:
            pairs["all patches"] = result.original_baseline.probabilities, summary.all_patches
        lines += [
            f"p({before.class_name}), {name}: {old[index]:.3f} → {new.probabilities[index]:.3f}"
            for name, (old, new) in pairs.items()
        ]
    return "\n".join(lines)


def disagreement(result: Result) -> str | None:
    """Who predicts another class than the blend does, if anyone."""
    if (summary := summarise(result)) is None:
        return None
    others = {"all patches say": summary.all_patches} | {
        f"the {name} view says": view for name, view in summary.views.items()
    }
    dissent = [
        f"{who} {other.class_name}"
        for who, other in others.items()
        if other.probabilities.argmax() != summary.blend.probabilities.argmax()
    ]
    return f"Disagreement: {'; '.join(dissent)}." if dissent else None


def class_order(names: tuple[str, ...]) -> str:
    return ", ".join(f"{index} = {name}" for index, name in enumerate(names))


def method_summary(result: Result) -> str:
    parts = [
        f"K = {result.k}: {counted(result.clustered.clusters.max() + 1, 'spatial cluster')}, "
        f"{counted(len(result.appearance), 'sub-cluster')}."
    ]
    if left_out := len(result.excluded):
        parts.append(f"Patches excluded from the run: {left_out:,}.")
    if result.class_source:
        parts.append(f"The class view starts from {result.class_source}.")
    return " ".join([*parts, f"Ran on {result.device_description}."])


def _verdict(predictor: Predictor) -> str:
    return f"{predictor.class_name} {percent(predictor.probability)}"
