"""Answers that take a moment, worked out when first wanted: the map, the foci, the checks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from psygnal import Signal

from napari_ttis.analysis.embedding_space import projection
from napari_ttis.analysis.foci import Focus, foci
from napari_ttis.analysis.stability import Stability, stability
from napari_ttis.core.arrays import Floats, Ints
from napari_ttis.core.explaining.completion import Wanted
from napari_ttis.core.explaining.removal import deletion_curve
from napari_ttis.core.progress import Progress
from napari_ttis.core.records.deletion import DeletionCurve
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.run_inputs import Aspect, same_run
from napari_ttis.workspace.explore.state import Workspace
from napari_ttis.workspace.jobs import Jobs, Post

_BUT_THE_RATIO = (
    Aspect.BAG | Aspect.ROWS | Aspect.MODEL | Aspect.CLASS_VECTORS | Aspect.SETTINGS_BUT_RATIO
)
_Deletion = tuple[Result | None, str | None, DeletionCurve | None]
"""The result, the name of the score, and its curve."""


class Findings:
    """Works out each finding when it is first asked for.

    A getter gives None until `changed` is emitted, and never a finding about another result.
    """

    changed = Signal()

    def __init__(self, workspace: Workspace, post: Post) -> None:
        self._workspace, self._post = workspace, post
        self.jobs = Jobs(post)  # beside the workspace's, so that the slider need not wait
        self.jobs.failed.connect(workspace.jobs.failed.emit)
        self._answers: dict[str, tuple[tuple[Any, ...], Any]] = {}
        self._stability: Stability | None = None
        self._deletion: _Deletion = None, None, None
        workspace.changed.connect(self._forget_closed)

    def projection(self) -> Floats | None:
        if (bag := self._workspace.inputs.bag) is None:
            return None
        return self._answer("Projecting", (bag,), lambda: projection(bag.features))

    def projection_of(self, rows: Ints) -> Floats | None:
        """Project some rows on their own principal axes, which spread them out the most."""
        if (bag := self._workspace.inputs.bag) is None:
            return None
        about = rows.tobytes(), bag
        return self._answer("Projecting a cluster", about, lambda: projection(bag.features[rows]))

    def foci(self) -> list[Focus] | None:
        drawn, result = self._workspace.inputs.annotations, self._workspace.result
        if drawn is None or result is None or not result.can_be_overlaid:
            return None
        return self._answer("Listing the foci", (drawn, result), lambda: foci(drawn, result))

    def stability(self) -> Stability | None:
        """Give the stability, which holds for every ratio and so stays while the slider moves."""
        known, result = self._stability, self._workspace.result
        if not (known and result and same_run(known.of, result, _BUT_THE_RATIO)):
            return None
        return known if np.array_equal(known.of.sampled_from, result.sampled_from) else None

    def deletion_curve(self) -> DeletionCurve | None:
        """Give the curve of `tested_score`, which no setting changes, or else the result's own."""
        result, (of, score, curve) = self._workspace.result, self._deletion
        if self.tested_score() is None:
            return result.deletion if result else None
        if not (result and of and curve and score) or score != self.tested_score():
            return None
        is_replaced = of.scores[score] is not result.scores[score]
        if is_replaced or not same_run(of, result, Aspect.BAG | Aspect.ROWS | Aspect.MODEL):
            return None
        return replace(curve, task=result.task)

    def tested_score(self) -> str | None:
        """Name the user's own score, if that is the map on show."""
        result = self._workspace.result
        shown = self._workspace.display.shown_map(result) if result else None
        return shown.class_name if shown and shown.kind.name == "score" else None

    def check(self) -> None:
        """Work out the deletion curve, and then the stability, which fills in ratio by ratio."""
        workspace, score = self._workspace, self.tested_score()

        def checkable() -> Result | None:
            result = workspace.result
            return (
                result if result and result.model and not workspace.first.why_no_rerun() else None
            )

        def delete(progress: Progress) -> _Deletion:
            if (result := checkable()) is None or score is None:
                return None, None, None
            curve = deletion_curve(
                workspace.first.engine(),
                result.scores[score],
                like=result,
                for_class=result.blend.index_of(None) if result.blend else None,
                seed=result.settings.seed,
                progress=progress,
            )
            return result, score, curve

        def vary(progress: Progress) -> Stability | None:
            if (result := checkable()) is None:
                return None
            engine = workspace.first.engine()
            return stability(engine, result, progress, lambda s: self._post(partial(keep, s)))

        def keep_curve(found: _Deletion) -> None:
            self._deletion = found
            self.changed.emit()

        def keep(found: Stability | None) -> None:
            self._stability = found
            self.changed.emit()

        workspace.jobs.cancel("check")
        wanted = Wanted(removals=False, deletion_curve=score is None)
        workspace.change("check", "Starting", lambda run, progress: run.completed(wanted, progress))
        workspace.jobs.submit("check", "Checking", delete, keep_curve)
        workspace.jobs.submit("check", "Checking", vary, keep)

    def _answer(self, title: str, about: tuple[Any, ...], work: Callable[[], Any]) -> Any:
        def keep(answer: Any) -> None:
            if self._answers.get(title, (None,))[0] == about:
                self._answers[title] = about, answer
                self.changed.emit()

        if self._answers.get(title, (None,))[0] != about:
            self._answers[title] = about, None
            self.jobs.cancel(title)
            self.jobs.submit(title, title, lambda _: work(), keep)
        return self._answers[title][1]

    def _forget_closed(self) -> None:
        """Drop the findings about what has closed, or its bag would stay in memory."""
        bag, result = self._workspace.inputs.bag, self._workspace.result
        self._answers = {
            title: answer
            for title, answer in self._answers.items()
            if answer[0][-1] in (bag, result)
        }
