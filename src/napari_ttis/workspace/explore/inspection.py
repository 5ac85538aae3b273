"""What the user is looking at within a result: a patch, a pick of patches, a gallery."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from psygnal import Signal

from napari_ttis.analysis import galleries
from napari_ttis.analysis.cluster_table import LEVELS
from napari_ttis.analysis.embedding_space import nearest_rows
from napari_ttis.analysis.evidence import dropped_evidence
from napari_ttis.analysis.foci import rows_within
from napari_ttis.analysis.selections import example_subcluster
from napari_ttis.core.arrays import Ints
from napari_ttis.core.explaining.removal import descending, main_rows
from napari_ttis.core.records.hotspots import Hotspot
from napari_ttis.core.records.result import ALL_PATCHES, Result
from napari_ttis.core.records.run_inputs import Aspect, same_run
from napari_ttis.core.records.tissue_types import TypeNames
from napari_ttis.core.words import counted
from napari_ttis.workspace.display import Sampling, Step
from napari_ttis.workspace.explore.state import Workspace
from napari_ttis.workspace.hotspot_tour import HOTSPOT_POWER, HotspotTour, neighbour, tour_on_show

SIMILAR = 50


class Pick(NamedTuple):
    title: str
    rows: Ints
    clusters: tuple[str, list[int]] | None = None
    """The level and ids, if it is of clusters: such a pick ends when the clusters change."""
    is_of_prediction: bool = False
    """Such a pick ends when the model, the settings or the class vectors change."""


class Inspection:
    """Holds the patch in the inspector, the pick and the gallery, and follows the result."""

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
        self._tour: HotspotTour | None = None
        self._is_on_tour = False
        # First, so that no widget sees the rows of one bag with the result of another.
        workspace.changed.connect(self._follow_result, priority=10)
        self._follow_result()

    def look_at(self, row: int | None) -> None:
        self.focus, self._is_on_tour = row, False
        self.changed.emit()

    def visit(self, row: int, power: float | None = None) -> None:
        self.look_at(row)
        self.visited.emit(row, power)

    def set_pick(
        self, pick: Pick | None, sampling: Sampling | None = None, step: Step | None = None
    ) -> None:
        """Pick some patches, and show them with this sampling or at this step, if given."""
        self.pick = pick if pick is not None and len(pick.rows) else None
        self.gallery_title, self._gallery = self.pick and self.pick.title, None
        display, rows = self._workspace.display, self.pick and self.pick.rows
        if step is not None:
            display = display.with_step(step)
        self._workspace.show(
            display, picked=rows, hidden=False, sampling=sampling, tissue_type=None
        )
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
        """Pick some clusters. One spatial cluster alone opens into its sub-clusters."""
        if self._result is None or not ids:
            self.set_pick(None)
            return
        rows = np.concatenate([galleries.members(self._result, level, i) for i in ids])
        name = LEVELS[level]
        title = f"{name} {ids[0]}" if len(ids) == 1 else counted(len(ids), name.lower())
        opens = level == "clusters" and len(ids) == 1 and len(rows) > 0
        self.set_pick(
            Pick(title, rows, (level, ids)), sampling, Step.SUBCLUSTERS if opens else None
        )
        if opens:
            self.framed.emit(rows)

    def pick_type_of(self, row: int) -> None:
        """Pick the patches of a patch's tissue type, but for those that are excluded."""
        if (result := self._result) is None or (types := result.tissue_types) is None:
            return
        rows = np.intersect1d(types.rows_of(int(types.numbers[row])), result.rows)
        self.pick_rows(types.title_at(row), rows)

    def picked_cluster(self, level: str) -> int | None:
        """Give the one spatial cluster, or sub-cluster, that holds a pick of clusters."""
        if self._result is None or self.pick is None or self.pick.clusters is None:
            return None
        ids = np.unique(getattr(self._result, level)[self.pick.rows])
        return int(ids[0]) if len(ids) == 1 else None

    def watch(self, subcluster: int | None = None, picks: int = 1) -> None:
        """Show the sampling in a sub-cluster: by default the picked one, or else an example."""
        if (result := self._result) is None:
            return
        earlier = self._workspace.display.sampling
        if subcluster is None and (subcluster := self.picked_cluster("subclusters")) is None:
            subcluster = example_subcluster(result)
        self.pick_clusters("subclusters", [subcluster], Sampling(subcluster, picks))
        if self.pick is not None and (earlier is None or earlier.subcluster != subcluster):
            self.framed.emit(self.pick.rows)

    def pick_decisive(self) -> None:
        """Pick the patches whose removal changes the class, or else most of the evidence."""
        if (result := self._result) is None or result.explained is None:
            return
        title, rows = "Most of the evidence", main_rows(result.explained)
        if result.decisive and len(result.decisive.rows):
            title, rows = "Patches that decide", result.decisive.rows
        rows = rows[descending(result.explained.evidence(result.explained.class_index)[rows])]
        self.set_pick(Pick(title, rows, is_of_prediction=True), step=Step.EVIDENCE)

    def pick_dropped(self) -> None:
        """Pick what the selection dropped, on the evidence from all patches."""
        if (result := self._result) is None or (dropped := dropped_evidence(result)) is None:
            return
        self.show_evidence_of(ALL_PATCHES, dropped.class_index)
        self.set_pick(Pick("Dropped patches", dropped.rows, is_of_prediction=True))

    def show_evidence_of(self, whose: str, class_index: int) -> None:
        if (result := self._result) is not None:
            workspace = self._workspace
            workspace.show(workspace.display.with_evidence_of(result, whose, class_index))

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
        """Give the rows to exclude or mark: the pick, or else the hotspot or the patch."""
        if self.pick is not None:
            return self.pick.rows
        if (spot := self.hotspot()) is not None:
            return np.array(spot.rows)
        return None if self.focus is None else np.array([self.focus])

    def exclude(self, *, keep_only: bool = False) -> None:
        if (rows := self.chosen_rows()) is not None:
            self._workspace.what_ifs.exclude(rows, keep_only=keep_only)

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
        if (row := neighbour(self.gallery().tolist(), self.focus, step)) is not None:
            self.visit(row)

    def tour(self) -> HotspotTour | None:
        """Give the hotspots for the class whose evidence is on show, or else the predicted one."""
        self._tour = tour_on_show(self._result, self._workspace.display, self._tour)
        return self._tour

    def hotspot(self) -> Hotspot | None:
        """Give the hotspot that the user has flown to, if its patch is still in the inspector."""
        result, tour = self._result, self.tour()
        if not self._is_on_tour or result is None or tour is None or self.focus is None:
            return None
        shown = self._workspace.display.evidence(result)
        # Its share would be untrue of another prediction's map.
        is_its_map = shown is not None and shown.whose == result.whose_is_explained
        return tour.spots.get(self.focus) if is_its_map else None

    def hotspot_words(self) -> list[str]:
        """Say which hotspot that is, and then what it does to the prediction."""
        if (spot := self.hotspot()) is None or self._tour is None:
            return []
        return [self._tour.label(spot.row), *self._tour.effect(spot.row)]

    def step_hotspots(self, step: int) -> None:
        if (tour := self.tour()) and (row := tour.step(self.focus, step)) is not None:
            assert self._result is not None
            display = self._workspace.display
            if (shown := display.with_hotspots(self._result)) is not display:
                self._workspace.show(shown)
            self.visit_hotspot(row)

    def visit_hotspot(self, row: int) -> None:
        """Fly to a hotspot by its strongest patch, so that a what-if takes all of it."""
        self.focus, self._is_on_tour = row, True
        self.changed.emit()
        self.visited.emit(row, HOTSPOT_POWER)

    def _follow_result(self) -> None:
        earlier, result = self._result, self._workspace.result
        if result is earlier:
            return
        self._result, self._gallery, self._tour = result, None, None
        if not (result and earlier and same_run(result, earlier, Aspect.BAG)):
            self.focus, is_stale = None, True
        elif self.pick is not None and self.pick.clusters is not None:
            is_stale = not np.array_equal(result.subclusters, earlier.subclusters)
        else:
            is_stale = not np.array_equal(result.excluded, earlier.excluded)
            is_stale |= _names_of_types(result) != _names_of_types(earlier)  # a title may be one
            if self.pick is not None and self.pick.is_of_prediction:
                deciding = Aspect.MODEL | Aspect.SETTINGS | Aspect.CLASS_VECTORS
                is_stale |= not same_run(result, earlier, deciding)
        if is_stale and self.pick is not None:
            self.pick = None
            self._workspace.show(picked=None, sampling=None)


def _names_of_types(result: Result) -> TypeNames | None:
    return result.tissue_types.names if result.tissue_types else None
