"""Leaving patches out of a workspace's result, and bringing them back."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from napari_ttis.core.arrays import Array, Ints
from napari_ttis.core.errors import InputError, NoViewLeftError
from napari_ttis.core.progress import Progress
from napari_ttis.core.records.run_inputs import Aspect, same_run
from napari_ttis.workspace.explore.messages import Question
from napari_ttis.workspace.explore.model_run import ModelRun

if TYPE_CHECKING:
    from napari_ttis.workspace.explore.state import Workspace


class WhatIfs:
    """Queues each what-if as a change to the first model's run."""

    def __init__(self, workspace: "Workspace") -> None:
        self._workspace = workspace

    def exclude(self, rows: Ints, *, keep_only: bool = False) -> None:
        """Take these patches, or all others, out of the selections. Earlier exclusions stay."""
        if (result := self._workspace.result) is None:
            return
        keep = np.isin(np.arange(len(result.clusters)), rows) == keep_only

        def offer_a_fresh_run(error: InputError) -> None:
            if isinstance(error, NoViewLeftError):
                answers = {"Run TTIS afresh": partial(self.run_afresh, keep)}
                self._workspace.ask(Question("TTIS can cluster and sample them anew.", answers))

        self._queue(lambda run, progress: run.keeping(keep, progress), offer_a_fresh_run)

    def exclude_type(self, number: int) -> None:
        """Exclude a tissue type in place of earlier what-ifs, once all that waits has opened."""
        workspace = self._workspace

        def exclude(_: None) -> None:
            if workspace.result is None or workspace.result.tissue_types is None:
                return
            if workspace.first.before_exclusions:
                self.restore_all()
            self.exclude(workspace.result.tissue_types.rows_of(number))

        workspace.jobs.submit("what if", "Starting", lambda _: None, exclude)

    def run_afresh(self, keep: Array | None = None) -> None:
        """Cluster and sample the remaining patches anew, as if the bag held no others."""
        self._queue(lambda run, progress: run.afresh(keep, progress))

    def restore_all(self) -> None:
        self._queue(ModelRun.restored)

    def undo(self) -> None:
        self._workspace.jobs.cancel("check")
        self._workspace.change("what if", "Undoing", ModelRun.undone)

    def _queue(
        self,
        change: Callable[[ModelRun, Progress], ModelRun],
        on_error: Callable[[InputError], None] | None = None,
    ) -> None:
        workspace, asked_of = self._workspace, self._workspace.result

        def if_still_meant(run: ModelRun, progress: Progress) -> ModelRun:
            # Another bag may open while this waits, and its rows would be other patches.
            if run.result is None or not same_run(run.result, asked_of, Aspect.BAG):
                return run
            return change(run, progress)

        workspace.jobs.cancel("check")
        workspace.ask(None)
        workspace.change("what if", "Starting", if_still_meant, on_error)
