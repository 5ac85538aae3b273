"""What a cohort's models are to predict: a class, the time to an event, or a number."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from napari_ttis.core.model.tasks import Classification, Regression, Survival, Task
from napari_ttis.core.words import counted
from napari_ttis.io.numbers import number_in

CENSORED, EVENT = 0, 1


class LabelledSlide(NamedTuple):
    slide_id: str
    patient: str
    label: int
    """Folds are stratified by this: its class, `EVENT` or `CENSORED`, or its number's quantile."""
    file: Path
    others: tuple[tuple[str, str], ...] = ()
    """These are the titles and texts of the label table's other columns."""
    number: float = 0.0
    """This is its patient's time of follow-up, or the label of a regression."""


class Target(ABC):
    """Say what a kind of label means, and how a cohort with such labels is divided."""

    stratified_by: ClassVar[str]

    @property
    @abstractmethod
    def task(self) -> Task:
        """Give the task of a model that predicts such labels."""

    @property
    @abstractmethod
    def is_of_patients(self) -> bool:
        """Tell whether a patient's slides are joined, to be trained on and scored as one."""

    @abstractmethod
    def describe(self, cases: Sequence[LabelledSlide]) -> str:
        """Sum up these slides' labels, so that a table that was misread shows."""

    @abstractmethod
    def shortage(self, least: int, patients: Counter[int]) -> str | None:
        """Say what is needed, if these patients by stratum cannot fill `least` parts."""

    @abstractmethod
    def cells(self, case: LabelledSlide) -> dict[str, str | float]:
        """Give the cells that hold a slide's label in a table."""


@dataclass(frozen=True)
class Classes(Target):
    names: tuple[str, ...]

    stratified_by = "class"

    @property
    def task(self) -> Task:
        return Classification(self.names)

    @property
    def is_of_patients(self) -> bool:
        return False

    def describe(self, cases: Sequence[LabelledSlide]) -> str:
        slides = Counter(case.label for case in cases)
        return ", ".join(f"{i} = {name} ({slides[i]:,})" for i, name in enumerate(self.names))

    def shortage(self, least: int, patients: Counter[int]) -> str | None:
        small = [f"{n} has {patients[i]}" for i, n in enumerate(self.names) if patients[i] < least]
        if not small:
            return None
        are_numbers = len(self.names) > 2 and None not in map(number_in, self.names)
        remedy = " To predict the label as a number, add --task regression." if are_numbers else ""
        return (
            f"at least {least} patients of each class, but {', '.join(small)}. Add slides, "
            f"correct a mistyped label, or name the classes to keep with --class.{remedy}"
        )

    def cells(self, case: LabelledSlide) -> dict[str, str | float]:
        return {"label": self.names[case.label]}


@dataclass(frozen=True)
class Times(Target):
    """Each patient was followed until the event, or until they were censored."""

    title: str
    """The label table has the times under this heading."""

    stratified_by = "event"

    @property
    def task(self) -> Task:
        return Survival()

    @property
    def is_of_patients(self) -> bool:
        return True

    def describe(self, cases: Sequence[LabelledSlide]) -> str:
        patients = Counter({case.patient: case.label for case in cases}.values())
        return (
            f"{patients[EVENT]:,} had the event and {patients[CENSORED]:,} are censored, with "
            f"{_span(self.title, cases)}"
        )

    def shortage(self, least: int, patients: Counter[int]) -> str | None:
        if patients[EVENT] >= least:
            return None
        return (
            f"at least {least} patients who had the event, but the cohort has {patients[EVENT]}. "
            "Add patients, or check the column of statuses and its flag."
        )

    def cells(self, case: LabelledSlide) -> dict[str, str | float]:
        return {"time": case.number, "event": case.label}


@dataclass(frozen=True)
class Values(Target):
    """Each slide has a number, which may be its patient's."""

    title: str
    """The label table has the numbers under this heading."""
    are_shared: bool = False
    """This is true if some patients have several slides, and all of those share their number."""

    stratified_by = "quantile"

    @property
    def task(self) -> Task:
        return Regression(target=self.title)

    @property
    def is_of_patients(self) -> bool:
        return self.are_shared

    def describe(self, cases: Sequence[LabelledSlide]) -> str:
        whose = ", which each patient's slides share" if self.are_shared else ""
        return _span(self.title, cases) + whose

    def shortage(self, least: int, patients: Counter[int]) -> str | None:
        # A score needs two patients in each part.
        if patients.total() >= 2 * least and max(patients.values()) >= least:
            return None
        return f"more than {counted(patients.total(), 'patient')}. Add slides, or lower --folds."

    def cells(self, case: LabelledSlide) -> dict[str, str | float]:
        return {"label": case.number}


def by_patient(cases: Sequence[LabelledSlide]) -> dict[str, list[LabelledSlide]]:
    groups: dict[str, list[LabelledSlide]] = {}
    for case in sorted(cases):
        groups.setdefault(case.patient, []).append(case)
    return groups


def _span(title: str, cases: Sequence[LabelledSlide]) -> str:
    numbers = [case.number for case in cases]
    return f"{title} from {min(numbers):.7g} to {max(numbers):.7g}"
