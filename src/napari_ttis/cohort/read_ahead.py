"""Read the next items in threads, while the caller works on the present one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import TypeVar

import psutil

Item = TypeVar("Item")
Loaded = TypeVar("Loaded")

_MOST_READERS = 3
_MEMORY_PER_FILE_BYTE = 32
"""A bag can take four times its file's size while it is read, and half the memory stays free."""


def read_ahead(
    read: Callable[[Item], Loaded], items: Iterable[Item], readers: int = 1
) -> Generator[Loaded]:
    """Yield `read(item)` for each item in order, and begin no more than `readers` further ones.

    With no readers, each item is read when it is asked for.
    """
    if not readers:
        yield from map(read, items)
        return
    with ThreadPoolExecutor(readers, thread_name_prefix="read-ahead") as pool:
        futures = (pool.submit(read, item) for item in items)
        begun = deque(islice(futures, readers))
        while begun:
            loaded = begun.popleft().result()
            begun.extend(islice(futures, 1))
            yield loaded


def readers_for(files: Iterable[Path], files_an_item: int = 1) -> int:
    """Return how many items to read at once: one, unless memory is ample for these files."""
    most_bytes = psutil.virtual_memory().available / _MEMORY_PER_FILE_BYTE / files_an_item
    try:
        # A store's size is not known without a walk through all its chunks.
        are_small = all(file.is_file() and file.stat().st_size < most_bytes for file in files)
    except OSError:  # the slide then fails by name
        return 1
    return _MOST_READERS if are_small else 1
