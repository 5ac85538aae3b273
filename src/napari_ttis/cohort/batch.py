"""TTIS on many slides, into one folder."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from napari_ttis.analysis.placement import read_bag
from napari_ttis.core.class_vectors import ClassVectors
from napari_ttis.core.correction import Correction
from napari_ttis.core.devices import choose_device
from napari_ttis.core.errors import InputError
from napari_ttis.core.pipeline import run
from napari_ttis.core.provenance import ModelInfo
from napari_ttis.core.result import Result
from napari_ttis.core.settings import Settings
from napari_ttis.io.embeddings import embedding_files_in
from napari_ttis.io.files import existing_folder
from napari_ttis.io.kinds import kind_of
from napari_ttis.io.results import load_result, save_result
from napari_ttis.io.slides import find_slide, open_slide
from napari_ttis.io.suffixes import EMBEDDINGS, id_of
from napari_ttis.io.tables import prediction_row, write_csv
from napari_ttis.models.base import MilModel


def embedding_files(paths: list[Path]) -> dict[str, Path]:
    """The files named, and those in the folders named, by slide id."""
    files: dict[str, Path] = {}
    for path in paths:
        is_folder = path.is_dir() and kind_of(path) != "embeddings"
        found = embedding_files_in(path) if is_folder else [path]
        if not found:
            raise InputError(
                f"{path} holds no embeddings ({', '.join(EMBEDDINGS)}). Name the folder that does."
            )
        for file in found:
            if (other := files.setdefault(id_of(file), file)).resolve() != file.resolve():
                raise InputError(
                    f"{other} and {file} would both be saved as {id_of(file)}.ttis. "
                    "Run them into different folders."
                )
    return files


@dataclass(frozen=True, kw_only=True)
class Batch:
    out: Path
    model: MilModel | None
    settings: Settings
    device: str
    slides: Path | None
    patch_size: float | None
    mpp: float | None
    correction: Correction | str | None
    guidance: ClassVectors | None
    overwrite: bool

    def run(self, files: dict[str, Path]) -> Iterator[tuple[str, Result | InputError]]:
        """Yield each slide's result or fault; then list all the folder's results in a table."""
        choose_device(self.device)
        if self.slides is not None:
            existing_folder(self.slides, "slides")
        try:
            self.out.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot create the folder {self.out}: {error.strerror}.") from error

        rows: dict[Path, dict[str, Any]] = {}
        for slide_id, file in files.items():
            target = self.out / f"{slide_id}.ttis"
            try:
                result = self._run_one(slide_id, file, target)
            except InputError as error:
                yield slide_id, error
            else:
                rows[target] = prediction_row(result)
                yield slide_id, result
        if rows:
            for earlier in set(self.out.glob("*.ttis")) - set(rows):
                with suppress(InputError):
                    rows[earlier] = prediction_row(load_result(earlier))
            write_csv(self.out / "predictions.csv", [rows[path] for path in sorted(rows)])

    def _run_one(self, slide_id: str, file: Path, target: Path) -> Result:
        if target.exists() and not self.overwrite:
            self._check_replaceable(target)
        found = self.slides and find_slide(self.slides, slide_id)
        slide = open_slide(found, mpp=self.mpp) if found else None
        bag = read_bag(file, slide=slide, patch_size=self.patch_size, correction=self.correction)
        result = run(bag, self.model, self.settings, device=self.device, guidance=self.guidance)
        if self.slides and not slide:
            note = f"No slide named {slide_id} was found, so the coordinates are unchecked."
            result = replace(result, notes=(*result.notes, note))
        save_result(result, target)
        return result

    def _check_replaceable(self, target: Path) -> None:
        remedy = "Choose another --out, or add --overwrite."
        try:
            earlier: ModelInfo | None = load_result(target).model
        except InputError as error:
            raise InputError(
                f"{target} exists, and this version cannot read it. {remedy}"
            ) from error
        if earlier is not None and not (self.model and self.model.info.is_same_model(earlier)):
            raise InputError(
                f"{target} was made with another model or options ({earlier.name}). {remedy}"
            )
