"""The Clusters page: the cluster table and the embedding map."""

from qtpy.QtWidgets import QWidget

from napari_ttis.analysis.cluster_table import LEVELS, cluster_table
from napari_ttis.analysis.evidence import evidence_kind
from napari_ttis.core.result import Result
from napari_ttis.gui.dock.embedding_map import EmbeddingMap
from napari_ttis.gui.kit.table import Column, TableView
from napari_ttis.gui.kit.widgets import column_in, heading, hint, narrow_menu, set_choices, set_tip
from napari_ttis.overlay.maps import map_titles
from napari_ttis.workspace.explore.findings import Analyses
from napari_ttis.workspace.explore.inspection import Inspection
from napari_ttis.workspace.explore.state import Workspace

_NO_MAP = "Colour by the views"


class ClustersPage(QWidget):
    def __init__(self, workspace: Workspace, inspection: Inspection, findings: Analyses) -> None:
        super().__init__()
        self._workspace, self._inspection = workspace, inspection
        self.level, self.table = narrow_menu(), TableView()
        for level, name in LEVELS.items():
            self.level.addItem(f"{name}s", level)
        self.level.activated.connect(self.refresh)
        self.table.chosen.connect(lambda ids: inspection.pick_clusters(self._level, ids))
        self.colours = narrow_menu()
        for menu in (self.level, self.colours):
            menu.setMinimumContentsLength(17)
        self.colours.activated.connect(lambda index: workspace.show_map(self._maps[index]))
        self._maps: list[str | None] = []
        self.map = EmbeddingMap(workspace, inspection, findings)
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
        level, ids = (pick and pick.clusters) or (None, [])
        self.table.show_columns(_columns(result, self._level), ids if level == self._level else [])
        titles = dict([(None, _NO_MAP), *map_titles(result).items()])
        self._maps = list(titles)
        set_choices(self.colours, titles.values())
        self.colours.setCurrentText(titles.get(self._workspace.display.map, _NO_MAP))

    @property
    def _level(self) -> str:
        return self.level.currentData()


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
        how = "mean" if result.logit_shares is None else "sum"
        columns.append(
            Column(
                "Leans to",
                # Signed for the first class, so that two classes sort from one pole to the other.
                [(c, s if c else -s) for c, s in zip(table.leaning, table.strength, strict=True)],
                lambda value: f"{result.class_names[value[0]]} +{abs(value[1]):.3f}",
                f"The class with the most evidence, and its {how} ({evidence_kind(result)})",
            )
        )
    return columns
