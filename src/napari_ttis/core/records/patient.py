"""What a slide's result keeps of the prediction for its patient."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.model.tasks import Task


class PatientSlide(NamedTuple):
    """One of a patient's slides."""

    slide_id: str
    output: Floats
    """That of the slide's own blend."""
    logit_shares: Floats | None
    """(C,) the sum of its patches' shares in the patient's blend, if the model gives any."""
    embeddings: Path | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Patient:
    """The model's outputs for several slides together. The result's task says what they mean."""

    name: str
    slides: tuple[PatientSlide, ...]
    output: Floats
    """That of the blend, each of whose views joins the slides' selections."""
    baseline: Floats
    """The output from all patches of all the slides."""
    weights: dict[str, float]
    """Each joined view's share of the blend."""

    def evidence(self, task: Task, index: int) -> Floats | None:
        """Give each slide's evidence for a class in the patient's blend, if that is known."""
        shares = [slide.logit_shares for slide in self.slides if slide.logit_shares is not None]
        if len(shares) < len(self.slides):
            return None
        return task.margins(np.array(shares), index)
