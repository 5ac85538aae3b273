"""The Clusters page: the cluster table and the embedding map."""

from qtpy.QtWidgets import QWidget

from napari_ttis.analysis.cluster_table import LEVELS, cluster_table
from napari_ttis.core.result import OWN_LOGIT, Result
from napari_ttis.gui.dock.embedding_map import EmbeddingMap
from napari_ttis.gui.kit.table import Column, TableView
from napari_ttis.gui.kit.widgets import Menu, column_in, heading, hint, set_tip
from napari_ttis.overlay.maps import map_titles
from napari_ttis.workspace.explore.findings import Analyses
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.state import Workspace


class ClustersPage(QWidget):
    def __init__(self, workspace: Workspace, inspection: Inspection, analyses: Analyses) -> None:
        super().__init__()
        self._workspace, self._inspection = workspace, inspection
        self.level, self.table = Menu("", lambda _: self.refresh(), letters=17), TableView()
        self.level.offer({level: f"{name}s" for level, name in LEVELS.items()}, None)
        self.table.chosen.connect(lambda ids: inspection.pick_clusters(self.level.value, ids))
        self.colours = Menu("", workspace.show_map, letters=17)
        self.map = EmbeddingMap(workspace, inspection, analyses)
        set_tip(self.map, "The embeddings along their first two principal axes.")
        about = hint("Large dots were kept. Drag to lasso, or click a dot.")
        table, flat_map = heading("Table", self.level), heading("Embedding map", self.colours)
        column_in(self, table, self.table, flat_map, self.map, about, stretch=[1, 3])

    def refresh(self) -> None:
        result, pick = self._workspace.result, self._inspection.pick
        self.map.update()
        if result is None:
            self.table.show_columns([])
            return
        level, (picked_level, ids) = self.level.value, (pick and pick.clusters) or (None, [])
        self.table.show_columns(_columns(result, level), ids if picked_level == level else [])
        shown = self._workspace.display.map
        self.colours.offer({None: "Colour by the views", **map_titles(result)}, shown)


def _columns(result: Result, level: str) -> list[Column]:
    table = cluster_table(result, level)
    columns = [
        Column("No.", range(len(table.sizes)), tip="Pick a row to isolate it on the slide."),
        Column("Size", table.sizes.tolist(), "{:,}".format, "Patches"),
        Column("Kept", table.kept.tolist(), "{:,}".format, "Patches that at least one view kept"),
    ]
    if table.attention is not None:
        shares = (100 * table.attention).tolist()
        columns.append(Column("Attention", shares, "{:.1f} %".format, "Its share of all attention"))
    if table.leaning is not None and table.strength is not None:
        how = "mean" if result.evidence_method == OWN_LOGIT else "sum"
        columns.append(
            Column(
                "Leans to",
                # Signed for the first class, so that two classes sort from one pole to the other.
                [(c, s if c else -s) for c, s in zip(table.leaning, table.strength, strict=True)],
                lambda value: f"{result.class_names[value[0]]} +{abs(value[1]):.3f}",
                f"The class with the most evidence, and its {how} ({result.evidence_method})",
            )
        )
    return columns
