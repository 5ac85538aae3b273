"""Whether the model helped, in one plain sentence."""

from napari_ttis.core.words import counted, percent
from napari_ttis.review.assistance import Assistance, Change, StepOutcome
from napari_ttis.review.log import ReviewStep
from napari_ttis.review.patient_statistics import LEVEL
from napari_ttis.review.readings import Fault

_MATTERS = 0.05
"""While an interval reaches this change in accuracy, a test that finds nothing tells nothing."""
_LEAST_PATIENTS = 72
"""With fewer, a study too easily lacks a kind of patient who is one in twenty."""
_NOTHING = "There is nothing to tell about whether the model helps, since"


def verdict(assistance: Assistance) -> str:
    """Compare all reviewers' last step with their answers alone. The sentence names nobody."""
    if not assistance.outcomes:
        return f"{_NOTHING} {_why_nothing(assistance)}."
    last = assistance.of(None)[-1]
    change = last.since_alone
    if change is None:
        return f"{_NOTHING} no blinded review of a labelled slide went on to its prediction."
    shown = "prediction" if last.step is ReviewStep.PREDICTION else "prediction and explanation"
    before = percent(change.accuracy_before, is_exact=True)
    after = percent(last.accuracy.value, is_exact=True)
    gain, low, high = map(points, change.gain)
    p = p_value(change.p_by_patient)
    relation = "" if p.startswith("<") else "=\xa0"
    sentence = (
        f"{_finding(last, change)}: on {counted(last.slides, 'slide')} of "
        f"{counted(last.patients, 'patient')}, {counted(last.reviewers, 'reviewer')} "
        f"{'was' if last.reviewers == 1 else 'were'} right in {before} of answers alone and "
        f"{after} with its {shown} ({gain} points, 95\xa0% interval {low} to {high}; "
        f"p\xa0{relation}{p})"
    )
    if last.older:
        sentence += (
            f", but the true label may have been on screen for {last.older:,} of the "
            f"{counted(last.answers, 'later answer')}"
        )
    return f"{sentence}."


def points(gain: float) -> str:
    """Write a change in accuracy in percentage points, with its sign."""
    return f"{100 * gain:+.1f}".replace("-", "−") if gain else "0.0"


def p_value(p: float) -> str:
    """Write a p so that rounding never takes it to the other side of significance."""
    if p < 0.001:
        return "<\xa00.001"
    if p < LEVEL <= round(p, 3):
        return f"<\xa0{LEVEL}"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def _finding(last: StepOutcome, change: Change) -> str:
    if change.p_by_patient < LEVEL:
        has_helped = change.helped > change.harmed
        # A label on screen may be what changed the answers.
        if last.older:
            return f"Accuracy {'rose' if has_helped else 'fell'} once the model was shown"
        # The interval, unlike the test, is approximate, so the two can disagree.
        if change.gain.low <= 0 <= change.gain.high:
            deed = "helped" if has_helped else "done harm"
            return f"The model seems to have {deed}, though perhaps not by much"
        return "The model helped" if has_helped else "The model did harm"
    if last.patients >= _LEAST_PATIENTS and max(-change.gain.low, change.gain.high) < _MATTERS:
        return f"Any change that the model made to accuracy is under {100 * _MATTERS:.0f} points"
    return "There are too few slides to tell whether the model helps"


def _why_nothing(assistance: Assistance) -> str:
    faults = [fault for fault in Fault if assistance.faults[fault]]
    blinded = [fault.value for fault in faults if fault is not Fault.NOT_BLINDED]
    if not blinded:
        return "no slide was answered blinded"
    return f"each slide that was answered blinded {', or '.join(blinded)}"
