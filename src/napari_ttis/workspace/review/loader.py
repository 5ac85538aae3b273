"""Opening a worklist's slides in the background, before they are asked for."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from napari_ttis.case.loading import MissingSlideError
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.digest import digest_of
from napari_ttis.core.records.result import Result
from napari_ttis.io.slides.base import Slide
from napari_ttis.io.slides.flat import thumbnail_slide
from napari_ttis.overlay.raster import compile_painter
from napari_ttis.review.worklist import Item, Worklist, result_of


class Loaded(NamedTuple):
    item: Item
    """With the digest of this very result, which may be newer than the worklist's."""
    result: Result
    slide: Slide | None
    """Its thumbnail, or else None, if it `is_slide_lost`."""
    is_slide_lost: bool = False


class Loader:
    """Holds only the slides last asked for, so memory does not grow with the worklist."""

    def __init__(
        self, worklist: Worklist, slides: Path | None, on_done: Callable[[], None]
    ) -> None:
        self._worklist, self._slides, self._on_done = worklist, slides, on_done
        self._thread = ThreadPoolExecutor(1, "ttis-review")
        self._loads: dict[str, Future[Loaded | InputError]] = {}
        self._thread.submit(compile_painter)

    def want(self, items: list[Item]) -> None:
        """Load these in order, and let go of all others."""
        wanted = {item.slide_id: item for item in items}
        for slide_id, load in list(self._loads.items()):
            if load.cancel() or slide_id not in wanted:
                del self._loads[slide_id]
        for slide_id, item in wanted.items():
            if slide_id not in self._loads:
                load = self._loads[slide_id] = self._thread.submit(self._load, item)
                load.add_done_callback(lambda _: self._on_done())

    def outcome(self, slide_id: str) -> Loaded | InputError | None:
        """None until it is ready. A failure is given once, so that asking again tries again."""
        load = self._loads.get(slide_id)
        if load is None or not load.done():
            return None
        if isinstance(load.result(), InputError):
            del self._loads[slide_id]
        return load.result()

    @property
    def is_idle(self) -> bool:
        return all(load.done() for load in self._loads.values())

    def forget(self) -> None:
        """Let go of all slides, so that they are read anew when they are next wanted."""
        self.want([])

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        self._loads.clear()

    def _load(self, item: Item) -> Loaded | InputError:
        try:
            result = result_of(item)
            item = replace(item, digest=digest_of(result), problem=None)
            with suppress(MissingSlideError):
                return Loaded(item, *self._worklist.slide_of(item, result, self._slides))
            return Loaded(
                item, result, thumbnail_slide(result.slide) if result.slide else None, True
            )
        except InputError as error:
            return error
        except Exception as error:  # one slide must not end the review
            logging.getLogger(__name__).debug("Loading failed", exc_info=True)
            return InputError(f"{item.slide_id} cannot be opened: {type(error).__name__}: {error}")
