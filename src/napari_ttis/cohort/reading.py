"""Find and read the files of a cohort's slides, in the same way for `run` and `evaluate`."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from napari_ttis.case.bag_files import AlignedFiles
from napari_ttis.case.loading import Case, load_case
from napari_ttis.case.scales import Scales, scales_for
from napari_ttis.case.slide_index import SlideIndex
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.correction import Correction
from napari_ttis.io.ids import id_of


class SlideFiles(NamedTuple):
    """Name a slide's embeddings and, if there are any, its image and its aligned embeddings."""

    embeddings: Path
    slide: Path | None
    aligned: Path | None


class SlideFinder:
    """Find the files that go with a slide's embeddings. Each folder is listed only once."""

    def __init__(self, slides: Path | None, aligned: Path | None) -> None:
        self._slides = SlideIndex(slides) if slides else None
        self._aligned = AlignedFiles(aligned) if aligned else None

    @property
    def has_aligned(self) -> bool:
        """Tell whether a folder of aligned embeddings was given."""
        return self._aligned is not None

    def slide_of(self, slide_id: str) -> Path | None:
        """Return the slide's image, if a folder of slides was given and holds it."""
        return self._slides.find(slide_id) if self._slides else None

    def find(self, slide_id: str, embeddings: Path) -> SlideFiles:
        """Return a slide's files. Its image may be missing, but its aligned embeddings may not."""
        slide = self.slide_of(slide_id)
        aligned = self._aligned.of(slide_id) if self._aligned else None
        return SlideFiles(embeddings, slide, aligned)


def cohort_scales(mpp: Any, slide_ids: Iterable[str], slides: Path | None) -> Scales:
    """Apply `--mpp` to a cohort, whose images are in the folder `slides`, if that is given."""
    if mpp is None:
        return Scales()
    finder = SlideFinder(slides, None)
    paths: dict[str, Path | None] = {}
    for slide_id in slide_ids:
        paths[slide_id] = None
        with suppress(InputError):  # the slide then fails by name
            paths[slide_id] = finder.slide_of(slide_id)
    return scales_for(mpp, paths)


@dataclass(frozen=True, kw_only=True)
class SlideReader:
    """Read each slide of a cohort with the same options. A command's work builds on this class."""

    patch_size: float | None = None
    scales: Scales = field(default_factory=Scales)
    correction: Correction | str | None = None
    guidance: ClassVectors | None = None

    def read(self, files: SlideFiles) -> tuple[Bag, ClassVectors | None]:
        """Return the slide's bag, and the class vectors with its aligned embeddings, if any."""
        slide_id = id_of(files.embeddings)
        case = load_case(
            Case(),
            slide=files.slide,
            embeddings=files.embeddings,
            guidance=self.guidance,
            aligned=files.aligned,
            mpp=self.scales.of(slide_id),
            patch_size=self.patch_size,
            correction=self.correction,
        )
        assert case.bag is not None
        if self.patch_size is None:  # with another size, the file's says nothing of the scale
            self.scales.check(slide_id, case.bag)
        case.bag.remember_fingerprint()  # here, which is off the thread that computes
        return case.bag, case.guidance
