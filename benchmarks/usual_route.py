"""The usual script for embedding: OpenSlide in a DataLoader, and the encoder under autocast."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import openslide
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from napari_ttis.encoding.presets import IMAGENET
from napari_ttis.encoding.tiling import Patches

_BATCH = 64


class _Regions(Dataset):
    def __init__(self, path: Path, patches: Patches, side: int) -> None:
        self.path, self.corners, self.footprint = path, patches.coords.tolist(), patches.footprint
        steps = transforms.Resize(side), transforms.ToTensor(), transforms.Normalize(*IMAGENET)
        self.transform = transforms.Compose(steps)

    @cached_property
    def slide(self) -> openslide.OpenSlide:
        return openslide.OpenSlide(self.path)  # in each worker

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, row: int) -> Tensor:
        region = self.slide.read_region(self.corners[row], 0, (self.footprint,) * 2)
        return self.transform(region.convert("RGB"))


def loader(path: Path, patches: Patches, side: int, workers: int, size: int = _BATCH) -> DataLoader:
    regions = _Regions(path, patches, side)
    return DataLoader(regions, size, num_workers=workers, pin_memory=torch.cuda.is_available())


def embed(
    model: Callable[[Tensor], Tensor], device: torch.device, batches: DataLoader
) -> np.ndarray:
    mixed = torch.autocast("cuda", torch.float16, enabled=device.type == "cuda")
    with torch.inference_mode(), mixed:
        rows = [model(batch.to(device, non_blocking=True)).float().cpu() for batch in batches]
    return torch.cat(rows).numpy()
