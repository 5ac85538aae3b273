"""A second model, whose result stands beside the first."""

from dataclasses import dataclass, replace

import numpy as np

from napari_ttis.core.progress import Progress
from napari_ttis.core.result import Result
from napari_ttis.workspace.explore.inputs import Inputs
from napari_ttis.workspace.explore.runner import Runner


@dataclass(frozen=True, eq=False)
class SecondModel:
    inputs: Inputs
    runner: Runner
    result: Result | None = None

    def is_behind(self, first: Result) -> bool:
        """Whether it can be run, and has not been with the first one's settings and exclusions."""
        if self.inputs.bag is None or self.inputs.model is None:
            return False
        if (own := self.result) is None or own.settings != first.settings or own.evidence_is_due:
            return True
        is_same_bag = own.bag_fingerprint == first.bag_fingerprint
        return is_same_bag and not all(
            np.array_equal(one, other)
            for one, other in [(own.rows, first.rows), (own.sampled_from, first.sampled_from)]
        )

    def run_beside(self, first: Result, progress: Progress) -> "SecondModel":
        """On the same bag it takes the first one's clusters, class vectors and exclusions."""
        assert self.inputs.bag is not None
        if self.inputs.bag.fingerprint() == first.bag_fingerprint:
            inputs = replace(self.inputs, guidance=first.class_vectors)
            result = self.runner.run_like(first, inputs, first.settings, progress)
        else:
            inputs = self.inputs.without("guidance")
            result = self.runner.run(inputs, first.settings, progress, reuse=self.result)
        analysis = self.runner.analysis(inputs, result.sampled_from)
        result = analysis.explained(analysis.with_stand_ins(result, progress), progress)
        return replace(self, result=replace(result, slide=first.slide or result.slide))
