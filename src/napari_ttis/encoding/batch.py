"""Embedding many slides into one folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from napari_ttis.case.bag_files import embedding_files
from napari_ttis.case.placement import read_bag
from napari_ttis.case.scales import Scales
from napari_ttis.core.errors import InputError, OutputError
from napari_ttis.core.progress import Progress
from napari_ttis.core.records.bag import Bag
from napari_ttis.encoding.embedding import Embedder
from napari_ttis.encoding.preview import preview
from napari_ttis.encoding.regions import AnnotationFiles
from napari_ttis.encoding.tiling import Patches, Tiling, Tissue, find_tissue, patches_of, patches_on
from napari_ttis.io.files import check_writable, existing_path, written_atomically
from napari_ttis.io.ids import IdIndex, id_of
from napari_ttis.io.overwriting import replacing
from napari_ttis.io.slides import open_slide
from napari_ttis.io.slides.base import Slide


@dataclass(frozen=True, kw_only=True)
class EmbeddingBatch:
    out: Path
    embedder: Embedder
    tiling: Tiling
    scales: Scales = field(default_factory=Scales)
    like: dict[str, Path] | None = None
    """By slide, the embeddings whose patches are taken in place of a tiling."""
    annotations: AnnotationFiles | None = None
    """If these are given, only their regions are tiled."""
    overwrite: bool = False
    only_preview: bool = False

    def __post_init__(self) -> None:
        check_writable(self.out / "previews" if self.only_preview else self.out)
        if not self.only_preview:
            _ = self.embedder.identity  # once for all workers, and no slide's fault if it fails

    def file_of(self, slide: Path) -> Path:
        return self.out / f"{id_of(slide)}.h5"

    def embed(self, path: Path, progress: Progress) -> str:
        slide, file = _opened(path, self.scales), self.file_of(path)
        patches = self._patches(slide, file)
        added = self.embedder.embed(slide, patches, file, progress, overwrite=self.overwrite)
        earlier = len(patches) - added
        resumed = f", resumed after {earlier:,}" if earlier else ""
        done = resumed if added else ", done before"
        return _lines(patches.in_words() + done, patches)

    def preview(self, path: Path) -> str:
        slide, file = _opened(path, self.scales), self.out / "previews" / f"{id_of(path)}.jpg"
        tissue, patches = self._tile(slide, file)
        guard = replacing(file, by="embed --preview", inputs=[path], overwrite=self.overwrite)
        with guard, written_atomically(file) as scratch:
            Image.fromarray(preview(tissue, patches)).save(scratch, "JPEG", quality=90)
        return _lines(f"{patches.in_words()}; see {file}", patches)

    def _tile(self, slide: Slide, file: Path) -> tuple[Tissue, Patches]:
        try:
            area = self.annotations.area_on(slide) if self.annotations else None
            tissue = find_tissue(slide)
            return tissue, patches_on(slide, tissue, self.tiling, area)
        except InputError as error:
            if self.annotations is None or not file.exists():
                raise
            raise InputError(
                f"{error} {file} is left from an earlier run, and is not of these regions: remove "
                "it, or choose another --out."
            ) from error

    def _patches(self, slide: Slide, file: Path) -> Patches:
        if self.like is None:
            return self._tile(slide, file)[1]
        if (source := self.like.get(id_of(slide.path))) is None:
            raise InputError("No file under --patches-of has this slide's name.")
        if file.exists() and file.samefile(source):
            raise InputError(f"{file} is also the source of the patches. Choose another --out.")
        return patches_of(read_bag(source, slide=slide), slide)


class Embedded(Sequence[Bag]):
    """The bags that a batch made. Each is read when asked for, since all may not fit in memory."""

    def __init__(self, slides: dict[Path, Path], scales: Scales, failed: dict[str, str]) -> None:
        """`slides` are by their embedding file, and `failed` has the reasons by slide id."""
        self.files, self._slides, self._scales, self.failed = list(slides), slides, scales, failed

    def __repr__(self) -> str:
        return f"Embedded({len(self)} done, {len(self.failed)} failed)"

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        file = self.files[index]
        return read_bag(file, slide=_opened(self._slides[file], self._scales))


def embeddings_by_slide(path: Path, slides: list[Path]) -> dict[str, Path]:
    """Pair slides with embeddings: a folder's files by id, and a lone file with a lone slide."""
    path = existing_path(path, "patch embeddings")
    by_id = embedding_files([path])
    if list(by_id.values()) == [path.absolute()] and len(slides) == 1:
        return {id_of(slides[0]): path}
    index = IdIndex(by_id)
    return {id_of(slide): by_id[found] for slide in slides if (found := index.find(slide.name))}


def embed_one(path: Path, batch: EmbeddingBatch, progress: Progress = lambda *_: None) -> str:
    """Embed or preview one slide, and say what was done."""
    if not batch.out.is_dir():
        raise OutputError(f"Cannot write in {batch.out}: it is gone. Choose another folder.")
    return batch.preview(path) if batch.only_preview else batch.embed(path, progress)


def _opened(path: Path, scales: Scales) -> Slide:
    return open_slide(path, mpp=scales.of(id_of(path)))


def _lines(summary: str, patches: Patches) -> str:
    notes = patches.area.annotations.notes if patches.area else ()
    return "\n  ".join(filter(None, [summary, patches.warning, *notes]))
