"""What the user is looking at within a result: a patch, a pick of patches, a gallery."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from psygnal import Signal

from napari_ttis.analysis import galleries
from napari_ttis.analysis.cluster_table import LEVELS
from napari_ttis.analysis.embedding_space import nearest_rows
from napari_ttis.analysis.evidence import Hotspot, hotspots
from napari_ttis.analysis.foci import rows_within
from napari_ttis.analysis.selections import telling_subcluster
from napari_ttis.core.arrays import Ints
from napari_ttis.core.removal import descending, main_rows
from napari_ttis.core.result import Result
from napari_ttis.core.run_inputs import Aspect, same_run
from napari_ttis.overlay.captions import counted, percent
from napari_ttis.workspace.display import Sampling, Step
from napari_ttis.workspace.explore.state import Workspace

SIMILAR = 50
HOTSPOT_POWER = 20


class Pick(NamedTuple):
    title: str
    rows: Ints
    clusters: tuple[str, list[int]] | None = None
    """The level and ids, if it is of clusters: such a pick ends when the clusters change."""


class Inspection:
    changed = Signal()
    visited = Signal(int, object)
    """A row to fly to, and the magnification, if it matters."""
    framed = Signal(object)
    """Rows to bring into view."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._result: Result | None = None
        self.focus: int | None = None
        self.pick: Pick | None = None
        self.gallery_title: str | None = None
        self._gallery: Ints | None = None
        self._hotspots: dict[int, list[Hotspot]] = {}
        # First, so that no widget sees the rows of one bag with the result of another.
        workspace.changed.connect(self._follow_result, priority=10)
        self._follow_result()

    def look_at(self, row: int | None) -> None:
        self.focus = row
        self.changed.emit()

    def visit(self, row: int, power: float | None = None) -> None:
        self.look_at(row)
        self.visited.emit(row, power)

    def set_pick(self, pick: Pick | None, sampling: Sampling | None = None) -> None:
        self.pick = pick if pick is not None and len(pick.rows) else None
        self.gallery_title, self._gallery = self.pick and self.pick.title, None
        self._workspace.show(picked=self.pick and self.pick.rows, hidden=False, sampling=sampling)
        self.changed.emit()

    def clear(self) -> None:
        self.focus = None
        if self.pick is not None:
            self.set_pick(None)
        self.changed.emit()

    def pick_rows(self, title: str, rows: Ints, *, add: bool = False) -> None:
        if add and self.pick is not None:
            title, rows = "Picked patches", np.union1d(self.pick.rows, rows)
        self.set_pick(Pick(title, rows))

    def pick_region(self, region: Any, *, add: bool = False) -> None:
        if self._result is not None:
            self.pick_rows("Drawn region", rows_within(self._result, region), add=add)

    def toggle_patch(self, row: int) -> None:
        rows = self.pick.rows if self.pick else np.array([], np.int64)
        self.pick_rows("Picked patches", np.setxor1d(rows, [row]))

    def pick_clusters(self, level: str, ids: list[int], sampling: Sampling | None = None) -> None:
        """One spatial cluster opens into its sub-clusters."""
        if self._result is None or not ids:
            self.set_pick(None)
            return
        rows = np.concatenate([galleries.members(self._result, level, i) for i in ids])
        name = LEVELS[level]
        title = f"{name} {ids[0]}" if len(ids) == 1 else counted(len(ids), name.lower())
        if opens := level == "clusters" and len(ids) == 1 and len(rows) > 0:
            self._workspace.display = self._workspace.display.with_step(Step.SUBCLUSTERS)
        self.set_pick(Pick(title, rows, (level, ids)), sampling)
        if opens:
            self.framed.emit(rows)

    def picked_cluster(self, level: str) -> int | None:
        """The one spatial cluster, or sub-cluster, that holds the pick, if it is of clusters."""
        if self._result is None or self.pick is None or self.pick.clusters is None:
            return None
        ids = np.unique(getattr(self._result, level)[self.pick.rows])
        return int(ids[0]) if len(ids) == 1 else None

    def watch(self, subcluster: int | None = None, picks: int = 1) -> None:
        """Show the sampling in a sub-cluster: by default the picked one, or else a telling one."""
        if (result := self._result) is None:
            return
        earlier = self._workspace.display.sampling
        if subcluster is None and (subcluster := self.picked_cluster("subclusters")) is None:
            subcluster = telling_subcluster(result)
        self.pick_clusters("subclusters", [subcluster], Sampling(subcluster, picks))
        if self.pick is not None and (earlier is None or earlier.subcluster != subcluster):
            self.framed.emit(self.pick.rows)

    def pick_decisive(self) -> None:
        """The patches whose removal changes the class, or else those with most of the evidence."""
        if (result := self._result) is None or result.evidence_method is None:
            return
        if result.decisive and len(rows := result.decisive.rows):
            self.pick_rows("Patches that decide", rows[descending(result.evidence()[rows])])
        else:
            rows = main_rows(result)
            self.pick_rows("Most of the evidence", rows[descending(result.evidence()[rows])])

    def find_similar(self) -> None:
        workspace, row, bag = self._workspace, self.focus, self._workspace.inputs.bag
        if row is None or bag is None:
            return

        def show(rows: Ints) -> None:
            if workspace.inputs.bag is bag:
                self.pick_rows(f"Similar to patch {row}", rows)

        search = partial(nearest_rows, bag.features, row, SIMILAR)
        workspace.jobs.submit("check", "Finding similar patches", lambda _: search(), show)

    def chosen_rows(self) -> Ints | None:
        """What a what-if or an example acts on: the pick, or else the patch in the inspector."""
        if self.pick is not None:
            return self.pick.rows
        return None if self.focus is None else np.array([self.focus])

    def exclude(self, *, keep_only: bool = False) -> None:
        if (rows := self.chosen_rows()) is not None:
            self._workspace.exclude(rows, keep_only=keep_only)

    def gallery_titles(self) -> list[str]:
        own = galleries.galleries(self._result) if self._result else {}
        return [*([self.pick.title] if self.pick else []), *own]

    def gallery(self) -> Ints:
        if self._gallery is None:
            titles = self.gallery_titles()
            if self.gallery_title not in titles:
                self.gallery_title = next(iter(titles), None)
            if self._result is None or self.gallery_title is None:
                self._gallery = np.array([], np.int64)
            elif self.pick is not None and self.gallery_title == self.pick.title:
                self._gallery = self.pick.rows
            else:
                self._gallery = galleries.galleries(self._result)[self.gallery_title]()
        return self._gallery

    def show_gallery(self, title: str) -> None:
        self.gallery_title, self._gallery = title, None
        self.changed.emit()

    def step_gallery(self, step: int) -> None:
        if (row := _neighbour(self.gallery().tolist(), self.focus, step)) is not None:
            self.visit(row)

    @property
    def hotspot_class(self) -> int:
        result = self._result
        has_class = result is not None and result.probabilities is not None
        return self._workspace.display.evidence_class(result) if result and has_class else 0

    def hotspots(self) -> list[Hotspot]:
        if self._result and (index := self.hotspot_class) not in self._hotspots:
            self._hotspots[index] = hotspots(self._result, index)
        return self._hotspots.get(self.hotspot_class, [])

    def hotspot_label(self) -> str:
        """What the patch in the inspector is among the hotspots; empty if it is none."""
        if self._result is None or self.focus not in (rows := [s.row for s in self.hotspots()]):
            return ""
        place, name = rows.index(self.focus), self._result.class_names[self.hotspot_class]
        spot = self.hotspots()[place]
        status = f"kept by {', '.join(spot.kept_by)}" if spot.kept_by else "dropped"
        share = f"{percent(spot.share, is_exact=True)} of the evidence for {name}"
        return f"Hotspot {place + 1} of {len(rows)}: {share}; {status}"

    def step_hotspots(self, step: int) -> None:
        if (row := _neighbour([s.row for s in self.hotspots()], self.focus, step)) is not None:
            self.visit(row, HOTSPOT_POWER)

    def _follow_result(self) -> None:
        earlier, result = self._result, self._workspace.result
        if result is earlier:
            return
        self._result, self._gallery, self._hotspots = result, None, {}
        if not (result and earlier and same_run(result, earlier, Aspect.BAG)):
            self.focus, is_stale = None, True
        elif self.pick is not None and self.pick.clusters is not None:
            is_stale = not np.array_equal(result.subclusters, earlier.subclusters)
        else:
            is_stale = not np.array_equal(result.excluded, earlier.excluded)
        if is_stale and self.pick is not None:
            self.pick = None
            self._workspace.display = replace(self._workspace.display, picked=None, sampling=None)


def _neighbour(rows: list[int], row: int | None, step: int) -> int | None:
    """From outside the list, forwards starts at its first row and backwards at its last."""
    if not rows:
        return None
    place = rows.index(row) + step if row in rows else min(step, 0)
    return rows[place % len(rows)]
