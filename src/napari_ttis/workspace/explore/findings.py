"""Answers that take a moment, worked out when first wanted: the map, the foci, the stability."""

from collections.abc import Callable
from typing import Any

from psygnal import Signal

from napari_ttis.analysis.embedding_space import projection
from napari_ttis.analysis.foci import Focus, foci
from napari_ttis.analysis.stability import Stability, stability
from napari_ttis.core.arrays import Floats
from napari_ttis.core.progress import Progress
from napari_ttis.core.run_inputs import Aspect, same_run
from napari_ttis.workspace.explore.state import Workspace
from napari_ttis.workspace.jobs import Jobs, Post

_BUT_THE_RATIO = (
    Aspect.BAG | Aspect.ROWS | Aspect.MODEL | Aspect.CLASS_VECTORS | Aspect.SETTINGS_BUT_RATIO
)


class Analyses:
    """Each getter gives None until `changed`, and never an answer about something else."""

    changed = Signal()

    def __init__(self, workspace: Workspace, post: Post) -> None:
        self._workspace = workspace
        self.jobs = Jobs(post)  # beside the workspace's, so that the slider need not wait
        self.jobs.failed.connect(workspace.jobs.failed.emit)
        self._answers: dict[str, tuple[tuple[Any, ...], Any]] = {}
        self._stability: Stability | None = None
        workspace.changed.connect(self._forget_closed)

    def projection(self) -> Floats | None:
        if (bag := self._workspace.inputs.bag) is None:
            return None
        return self._answer("Projecting", (bag,), lambda: projection(bag.features))

    def foci(self) -> list[Focus] | None:
        drawn, result = self._workspace.inputs.annotations, self._workspace.result
        if drawn is None or result is None or not result.can_be_overlaid:
            return None
        return self._answer("Listing the foci", (drawn, result), lambda: foci(drawn, result))

    def stability(self) -> Stability | None:
        """It holds for every ratio, so it stays while the slider moves."""
        known, result = self._stability, self._workspace.result
        return known if known and same_run(known.of, result, _BUT_THE_RATIO) else None

    def check_stability(self) -> None:
        workspace = self._workspace

        def work(progress: Progress) -> Stability | None:
            result = workspace.result
            if result is None or result.model is None or workspace.why_no_rerun():
                return None
            return stability(workspace.analysis_of(result), result, progress)

        def keep(found: Stability | None) -> None:
            self._stability = found
            self.changed.emit()

        workspace.jobs.cancel("check")
        workspace.jobs.submit("check", "Checking", work, keep)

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
        """Or a closed bag would stay in memory."""
        bag, result = self._workspace.inputs.bag, self._workspace.result
        self._answers = {
            title: answer
            for title, answer in self._answers.items()
            if answer[0][-1] in (bag, result)
        }
