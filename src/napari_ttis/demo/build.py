"""Make the demo's slide, embeddings and model."""

from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
import tifffile

from napari_ttis.core.progress import Progress, report, stage
from napari_ttis.demo.anatomy import FOCUS_RADIUS
from napari_ttis.demo.embeddings import PATCH_SIZE, embed, tissue_patches, write_embeddings
from napari_ttis.demo.geometry import Array, at, nearest
from napari_ttis.demo.tissues import draw_section
from napari_ttis.io.files import written_atomically

_DEMO_SEED, _TRAINING_SEED = 0, 100
_PIXELS_PER_CM = 10_000


def write_section(slide: Path, embeddings: Path, progress: Progress | None) -> tuple[int, int, int]:
    """Write both files, and give the x, y and radius of the slide's tumour."""
    with stage(progress, "Drawing the demo slide"):
        pixels, anatomy = draw_section(_DEMO_SEED)
    with stage(progress, "Saving the demo slide"), written_atomically(slide) as scratch:
        write_pyramid(pixels, scratch, levels=5)
    with stage(progress, "Embedding the demo slide"), written_atomically(embeddings) as scratch:
        coords = tissue_patches(anatomy)
        write_embeddings(embed(tifffile.imread(slide, out=pixels), coords), coords, scratch)
    return round(anatomy.foci[0].real), round(anatomy.foci[0].imag), FOCUS_RADIUS


def write_model(model: Path, progress: Progress | None) -> None:
    examples = _training_patches(progress)
    with stage(progress, "Training the demo model"):
        from napari_ttis.demo.training import train  # loads torch, which the slide does without
        from napari_ttis.io.checkpoints import save_model

        save_model(train(*examples, _TRAINING_SEED), model)


def _training_patches(progress: Progress | None) -> tuple[Array, Array]:
    """The features of another section's normal patches, and of those in its tumours."""
    with stage(progress, "Drawing training tissue"):
        pixels, anatomy = draw_section(_TRAINING_SEED, tumours=4)
        # JPEG alters fine texture, so the model must learn from pixels that went through it.
        stored = BytesIO()
        write_pyramid(pixels, stored, levels=1)
        stored.seek(0)
        coords = tissue_patches(anatomy)
        features = embed(tifffile.imread(stored, out=pixels), coords)
    centres = (coords + PATCH_SIZE / 2) @ [1, 1j]
    clear = nearest(anatomy.foci, centres)[0] > FOCUS_RADIUS
    return features[clear], features[at(anatomy.tumour, centres)]


def write_pyramid(pixels: Array, target: Path | BinaryIO, *, levels: int) -> None:
    """Write RGB pixels of 1 µm as a scanner would: JPEG tiles, in levels that halve in size."""
    with tifffile.TiffWriter(target) as tiff:
        for level in range(levels):
            report(level / levels)
            if level:
                rows = np.add(pixels[::2], pixels[1::2], dtype=np.uint16)
                pixels = ((rows[:, ::2] + rows[:, 1::2] + 2) // 4).astype(np.uint8)
            tiff.write(
                pixels,
                photometric="rgb",
                tile=(256, 256),
                compression="jpeg",
                compressionargs={"level": 90},
                subfiletype=int(level > 0),
                resolution=(_PIXELS_PER_CM / 2**level,) * 2,
                resolutionunit="centimeter",
                metadata=None,
            )
