"""Find and read the files of a cohort's slides, in the same way for `run` and `evaluate`."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from napari_ttis.case.bag_files import AlignedFiles
from napari_ttis.case.loading import Case, load_case
from napari_ttis.case.slide_index import SlideIndex
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.core.records.correction import Correction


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


@dataclass(frozen=True, kw_only=True)
class SlideReader:
    """Read each slide of a cohort with the same options. A command's work builds on this class."""

    patch_size: float | None = None
    mpp: float | None = None
    correction: Correction | str | None = None
    guidance: ClassVectors | None = None

    def read(self, files: SlideFiles) -> tuple[Bag, ClassVectors | None]:
        """Return the slide's bag, and the class vectors with its aligned embeddings, if any."""
        case = load_case(
            Case(),
            slide=files.slide,
            embeddings=files.embeddings,
            guidance=self.guidance,
            aligned=files.aligned,
            mpp=self.mpp,
            patch_size=self.patch_size,
            correction=self.correction,
        )
        assert case.bag is not None
        case.bag.remember_fingerprint()  # here, which is off the thread that computes
        return case.bag, case.guidance
