"""Read a worklist's results together with the embeddings and models that made them."""

from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_ttis.case.bag_files import embedding_files
from napari_ttis.case.placement import read_bag
from napari_ttis.cohort.read_ahead import read_ahead
from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import report
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.prediction import OWN_LOGIT
from napari_ttis.core.records.provenance import same_content
from napari_ttis.core.records.result import Result
from napari_ttis.io.files import existing_path, unchanged_path
from napari_ttis.io.model_code import open_model
from napari_ttis.io.results import read_result
from napari_ttis.review.worklist import Item

_READERS, _PROBED_SLIDES = 2, 10
_MOST_KEPT_BYTES = 100_000_000
"""So much of the embeddings stays in memory, so that a small cohort is read only once."""


class ReadSlide(NamedTuple):
    item: Item
    result: Result
    bag: Bag


class CohortReader:
    """Read slides, and remember why any could not be used."""

    def __init__(self, embeddings: Sequence[Path], model: Any = None) -> None:
        """Take where the embeddings are now, and a model for results whose own is not at hand."""
        self._files = embedding_files([existing_path(each, "embeddings") for each in embeddings])
        self._given_model = model
        self._models: dict[str, Any] = {}
        self._kept: dict[str, ReadSlide] = {}
        self._room = _MOST_KEPT_BYTES
        self.left_out: dict[str, str] = {}

    def some(
        self, items: Sequence[Item], seed: int, least: int, most: int, patches: int
    ) -> tuple[int, Iterator[ReadSlide]]:
        """Give a number of slides that have about so many patches, and that many at random."""
        # By id, so that the order of a table changes nothing.
        by_id = sorted(items, key=lambda item: item.slide_id)
        shuffled = [by_id[index] for index in np.random.default_rng(seed).permutation(len(items))]
        sizes = [len(slide.bag) for slide in self.each(shuffled, _PROBED_SLIDES)]
        count = int(np.clip(patches / np.mean(sizes or [1]), least, most))
        return min(count, len(items)), self.each(shuffled, count)

    def each(self, items: Sequence[Item], most: int | None = None) -> Iterator[ReadSlide]:
        """Yield the slides that can be used, in order, while the next are read."""
        wanted = [item for item in items if item.slide_id not in self.left_out]
        with closing(read_ahead(self._read, wanted, _READERS)) as outcomes:
            for done, slide in enumerate(islice(filter(None, outcomes), most)):
                report(done / min(len(wanted), most or len(wanted)))
                size = slide.bag.features.nbytes
                if slide.item.slide_id not in self._kept and size <= self._room:
                    self._kept[slide.item.slide_id] = slide
                    self._room -= size
                yield slide

    def model_of(self, result: Result) -> Any:
        """Give the model that made a result if it is at hand, or else the given one, if any."""
        assert result.model is not None
        info = result.model
        if info.identity not in self._models:
            self._models[info.identity] = None
            if path := unchanged_path(info.source, whole=True):
                with suppress(InputError):  # such as the user's own code, which runs only if named
                    self._models[info.identity] = open_model(
                        path,
                        remembers=False,
                        class_names=result.class_names if result.has_classes else None,
                        options=info.stated_options,
                    )
        own = self._models[info.identity]
        return self._given_model if own is None else own

    def _read(self, item: Item) -> ReadSlide | None:
        try:
            return self._kept.get(item.slide_id) or self._checked(item)
        except InputError as error:
            self.left_out[item.slide_id] = str(error)
            return None

    def _checked(self, item: Item) -> ReadSlide:
        if item.problem or item.result_path is None:
            raise InputError(item.problem or "It is no longer on the worklist.")
        result = read_result(item.result_path, with_thumbnail=False)
        # A patch's own logit is no share of anything, so the types would not add up.
        if result.evidence_method in (None, OWN_LOGIT):
            raise InputError(
                "It has no evidence for the blend. Run it again with a model, without "
                "--no-evidence."
            )
        file = self._file_of(item, result)
        bag = read_bag(file)
        is_same_file = same_content(bag.source, result.embeddings)
        is_same_bag = is_same_file or bag.fingerprint() == result.bag_fingerprint
        if not is_same_bag or len(bag) != len(result.clusters):
            raise InputError(f"{file} is not what the result was run on. Run it again.")
        return ReadSlide(item, result, bag)

    def _file_of(self, item: Item, result: Result) -> Path:
        if file := self._files.get(result.slide_id) or self._files.get(item.slide_id):
            return file
        if result.embeddings is None or not result.embeddings.path.exists():
            raise InputError("Its embeddings were not found. Give their folder (--embeddings DIR).")
        return result.embeddings.path
