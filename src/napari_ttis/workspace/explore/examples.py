"""Example patches of each class, which guide the class view."""

from pathlib import Path

import numpy as np

from napari_ttis.analysis.embedding_space import example_vectors
from napari_ttis.core.arrays import Ints
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.io.class_vectors import save_class_vectors
from napari_ttis.workspace.explore.state import Workspace


class Examples:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._source: object = None
        self.rows: dict[str, Ints] = {}
        workspace.changed.connect(self._follow_bag, priority=10)
        self._follow_bag()

    def mark(self, name: str, rows: Ints) -> None:
        """A patch is an example of one class only."""
        others = {other: np.setdiff1d(own, rows) for other, own in self.rows.items()}
        marked = others | {name: np.union1d(self.rows.get(name, rows), rows)}
        self.rows = {label: own for label, own in marked.items() if len(own)}
        self._workspace.changed.emit()

    def clear(self) -> None:
        self.rows = {}
        self._workspace.changed.emit()

    def guide(self) -> None:
        self._workspace.guide_by(self._vectors())

    def stop_guiding(self) -> None:
        self._workspace.guide_by(None)

    def save(self, path: Path) -> None:
        """The marked examples' vectors, or else those in use."""
        vectors = self._vectors() if self.rows else self._workspace.inputs.guidance
        if vectors is not None:
            self._workspace.jobs.submit(
                "save",
                "Saving",
                lambda _: save_class_vectors(vectors, path),
                lambda _: self._workspace.saved.emit(path),
            )

    def _vectors(self) -> ClassVectors:
        if (bag := self._workspace.inputs.bag) is None or not self.rows:
            raise InputError("Mark some patches as examples first.")
        return example_vectors(bag, self.rows)

    def _follow_bag(self) -> None:
        bag = self._workspace.inputs.bag
        if (source := (bag.source or id(bag.features)) if bag else None) != self._source:
            self._source, self.rows = source, {}
