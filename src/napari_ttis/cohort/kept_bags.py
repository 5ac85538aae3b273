"""Keep a cohort's bags in memory and on the training device, as far as each has room."""

import gc
from collections.abc import Generator, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path

import psutil
import torch
from torch import Tensor

from napari_ttis.cohort.read_ahead import read_ahead, readers_for
from napari_ttis.cohort.targets import LabelledSlide
from napari_ttis.core.devices import ACTIVATION_BYTES, on_device
from napari_ttis.core.model.domain import Domain, domain_of
from napari_ttis.core.records.bag import Bag
from napari_ttis.io.embeddings import read_embeddings

_SHARE_OF_MEMORY = 0.5
"""Bags may take this share of what was free, on the host and on the device."""


class HostBags:
    """Read each bag once if memory allows, and else whenever it is needed."""

    def __init__(self) -> None:
        self._kept: dict[Path, Bag] = {}
        self._domains: dict[tuple[LabelledSlide, ...], Domain | None] = {}

    def read(self, file: Path) -> Bag:
        """Return a file's bag, whose features must not be changed."""
        if file in self._kept:
            return self._kept[file]
        reserve = self._reserve
        bag = read_embeddings(file)
        # Asked anew for each file, since other workers on this machine are filling it too.
        if psutil.virtual_memory().available > reserve:
            bag.remember_fingerprint()
            self._kept[file] = bag
        return bag

    def domain_of(self, slides: Sequence[LabelledSlide]) -> Domain | None:
        """Summarise these slides, only once for all the models that are trained on them."""
        if (key := tuple(slides)) not in self._domains:
            self._domains[key] = domain_of(
                [slide.patient for slide in slides],
                lambda index: self.read(slides[index].file).features,
            )
        return self._domains[key]

    @cached_property
    def _reserve(self) -> float:
        # Not in the constructor, which may run on another machine.
        return psutil.virtual_memory().available * (1 - _SHARE_OF_MEMORY)


class DeviceBags:
    """Move each bag to the device once if it has room, and else ahead of each use.

    Several trainings on the same slides may share one of these, one after another.
    """

    def __init__(self, *, may_keep: bool = True) -> None:
        self.host = HostBags()
        self._may_keep, self._may_upload_ahead = may_keep, True
        self._kept: dict[tuple[Path, torch.device], Tensor] = {}
        self._reserve: float | None = None

    def leave_room(self, most_patches: int, device: torch.device) -> None:
        """Before a training, set memory aside for a backward pass over this many patches."""
        if self._reserve is None:
            self._reserve = _free_bytes(device) * (1 - _SHARE_OF_MEMORY)
        self._reserve = max(self._reserve, ACTIVATION_BYTES * most_patches)

    def in_order(self, files: Sequence[Path], device: torch.device) -> Generator[Tensor]:
        """Yield each file's (N, D) features on the device."""
        stream = torch.cuda.current_stream(device) if device.type == "cuda" else None

        def upload(file: Path) -> Tensor:
            features = self.host.read(file).features
            if stream is None:
                return on_device(features, device)
            # On the caller's stream, nothing can read the bag or reuse its memory too early.
            with torch.cuda.stream(stream):
                return on_device(features, device)

        known = [self._kept.get((file, device)) for file in files]
        others = [file for file, bag in zip(files, known, strict=True) if bag is None]
        readers = readers_for(others) if self._may_upload_ahead else 0
        with closing(read_ahead(upload, others, readers)) as uploads:
            for file, bag in zip(files, known, strict=True):
                yield self._kept_if_room(file, next(uploads), device) if bag is None else bag

    @property
    def can_give_way(self) -> bool:
        """Tell whether the device may hold any bag but the one in use."""
        return self._may_upload_ahead

    def give_way(self) -> None:
        """From now on, keep no bag on the device; or if none is kept, upload none ahead."""
        self._may_upload_ahead = bool(self._kept)
        self._may_keep = False
        gc.collect()  # the failed training may linger in cycles
        self.release()

    def release(self) -> None:
        """Give the device's memory back."""
        self._kept.clear()
        torch.cuda.empty_cache()

    def _kept_if_room(self, file: Path, bag: Tensor, device: torch.device) -> Tensor:
        if self._may_keep and self._reserve is not None and _free_bytes(device) > self._reserve:
            self._kept[file, device] = bag
        return bag


def _free_bytes(device: torch.device) -> int:
    """Return what is free of the device's own memory. Only CUDA's is apart from the host's."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
