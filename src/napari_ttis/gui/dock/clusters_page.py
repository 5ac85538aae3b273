"""The Clusters page: the cluster table, a cluster's sub-clusters, and the embedding map."""

from functools import partial

import numpy as np
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QSizePolicy, QWidget

from napari_ttis.analysis.cluster_table import LEVELS, cluster_table, rows_by_cluster
from napari_ttis.analysis.selections import typical_patches
from napari_ttis.core.records.prediction import OWN_LOGIT
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import counted, percent
from napari_ttis.gui.dock.embedding_map import EmbeddingMap
from napari_ttis.gui.dock.gallery import Gallery
from napari_ttis.gui.dock.pictures import PictureCache
from napari_ttis.gui.kit.table import Column, TableView
from napari_ttis.gui.kit.widgets import (
    Menu,
    column_in,
    heading,
    row,
    set_tip,
    small_button,
    text_label,
)
from napari_ttis.overlay.legends import Label
from napari_ttis.palettes import appearance_colours, as_colours
from napari_ttis.wording.predictions import owner_in_words
from napari_ttis.wording.tissue_types import type_of
from napari_ttis.workspace.explore.findings import Findings
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.state import Workspace

_MAP_TIP = "Patches that look alike to the model lie close together. Drag to lasso, or click a dot."


class ClustersPage(QWidget):
    watch_wanted = Signal()

    def __init__(
        self,
        workspace: Workspace,
        inspection: Inspection,
        findings: Findings,
        pictures: PictureCache,
    ) -> None:
        super().__init__()
        self._workspace, self._inspection = workspace, inspection
        self.level, self.table = Menu("", lambda _: self.refresh(), letters=17), TableView()
        self.level.offer({level: f"{name}s" for level, name in LEVELS.items()}, None)
        self.table.chosen.connect(lambda ids: inspection.pick_clusters(self.level.value, ids))
        self.table.setMinimumHeight(90)
        self.about, self.gallery = text_label(), Gallery(pictures)
        self.gallery.chosen.connect(self._pick_subcluster_of)
        self.watch = small_button("Watch the sampling", "", self.watch_wanted.emit)
        self.map = EmbeddingMap(workspace, inspection, findings)
        set_tip(self.map, _MAP_TIP)
        # They share the page's height, and ask for none beyond their least.
        for part in (self.table, self.gallery):
            part.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        parts = (row(self.about, self.watch, stretch=[0]), self.gallery, heading("Embedding map"))
        column_in(
            self, heading("Table", self.level), self.table, *parts, self.map, stretch=[1, 3, 5]
        )

    def refresh(self) -> None:
        result, inspection = self._workspace.result, self._inspection
        self.map.update()
        if result is None:
            self.table.show_columns([])
            self.gallery.show_rows(None, np.array([], np.int64), None)
            return
        level, pick = self.level.value, inspection.pick
        rows = pick.rows if pick and pick.clusters else np.array([], np.int64)
        ids = np.unique(getattr(result, level)[rows]).tolist()
        self.table.show_columns(_columns(result, level), ids)

        cluster, subcluster = map(inspection.picked_cluster, LEVELS)
        self.watch.setVisible(subcluster is not None)
        self.gallery.setVisible(cluster is not None)
        if cluster is None:
            self.about.setText("Click a spatial cluster, here or on the slide, to open it.")
            return
        own = np.unique(result.subclusters[result.clusters == cluster]).tolist()
        typical, colours = (
            typical_patches(result),
            as_colours(appearance_colours(result.appearance)),
        )
        labels = [Label(int(typical[one]), str(one), colours[one]) for one in own]
        current = None if subcluster is None else int(typical[subcluster])
        self.gallery.show_rows(result, typical[own], current, labels)
        which = "typical" if "centroid" in result.views else "starting"
        self.about.setText(
            f"Spatial cluster {cluster} has {counted(len(own), 'sub-cluster')}, each shown by its "
            f"{which} patch."
        )

    def _pick_subcluster_of(self, row: int) -> None:
        if (result := self._workspace.result) is not None:
            self._inspection.pick_clusters("subclusters", [int(result.clustered.subclusters[row])])


def _columns(result: Result, level: str) -> list[Column]:
    table = cluster_table(result, level)
    columns = [
        Column("No.", range(len(table.sizes)), tip="Pick a row to isolate it on the slide."),
        Column("Size", table.sizes.tolist(), "{:,}".format, "Patches"),
        Column("Kept", table.kept.tolist(), "{:,}".format, "Patches that at least one view kept"),
    ]
    if table.attention is not None:
        share = partial(percent, decimals=1, is_exact=True)
        shares = table.attention.round(9).tolist()
        columns.append(Column("Attention", shares, share, "Its share of all attention"))
    if table.leaning is not None and table.strength is not None and result.explained:
        how = "mean" if result.explained.evidence_method == OWN_LOGIT else "sum"
        whose = owner_in_words(result.whose_is_explained)
        columns.append(
            Column(
                "Leans to",
                # Signed for the first class, so that two classes sort from one pole to the other.
                [(c, s if c else -s) for c, s in zip(table.leaning, table.strength, strict=True)],
                partial(_leaning, result.class_names),
                f"The class with the most evidence in {whose}, and its {how}",
            )
        )
    if result.tissue_types is not None:
        types = [type_of(result, rows) or "–" for rows in rows_by_cluster(result, level)]
        made_of = Column("Type", types, tip="The tissue type that most of its patches have")
        # The dock is too narrow for all, so the counts go out of sight.
        return [columns[0], made_of, *columns[:0:-1]]
    return columns


def _leaning(class_names: tuple[str, ...], value: tuple[int, float]) -> str:
    strength = round(abs(value[1]), 3)
    return f"{class_names[value[0]]} +{strength:.3f}" if strength else "–"
