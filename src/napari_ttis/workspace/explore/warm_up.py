"""Loading torch and the compiled kernels while the user is still choosing files."""

import logging
import threading
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import cache

import numpy as np

from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.settings import Settings
from napari_ttis.overlay.raster import compile_painter


@cache
def start_warm_up() -> threading.Thread:
    thread = threading.Thread(target=_warm_up, name="ttis-warm-up")
    thread.start()
    return thread


def _warm_up() -> None:
    def stop_at_exit(_stage: str, _done: float) -> None:
        if not threading.main_thread().is_alive():
            raise CancelledError

    try:
        from napari_ttis.core.engine import Engine  # loads torch

        compile_painter()
        points = np.random.default_rng(0).random((64, 2))
        with suppress(CancelledError):
            Engine(Bag(points, points, 1), None).run(Settings(), progress=stop_at_exit)
    except Exception:  # the first real run meets the same fault, and shows it
        logging.getLogger(__name__).debug("Warming up failed", exc_info=True)
