"""The patches' positions, for a model that predicts from them too."""

from typing import Any

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.own_model import module_of
from napari_ttis.core.model.protocol import KnownModel
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.records.provenance import microns_per_unit


def positions_for(model: Any, *bags: Bag) -> Floats | None:
    """Give the (N, 2) corners in µm that a model needs, or None if it needs none.

    The bags are a patient's slides. As in STAMP, each counts from its own origin.
    """
    module = module_of(model)
    if not (isinstance(module, KnownModel) and module.needs_positions):
        return None
    return np.concatenate([_in_microns(bag, model.info.name) for bag in bags])


def _in_microns(bag: Bag, model_name: str) -> Floats:
    mpp = microns_per_unit(bag.unit, bag.slide)
    if bag.coords is None:
        fault = f"{bag.name} has none. Choose embeddings with coordinates"
    elif not mpp:
        fault = f"{bag.name} has them in pixels. Give its slide, with its µm/px"
    elif bag.correction is not None:
        fault = (
            f"those of {bag.name} were corrected, so it is not clear which it was trained on. "
            "Run it without the correction"
        )
    else:
        return bag.coords * mpp
    raise InputError(
        f"{model_name} uses ALiBi, which needs the patches' positions in µm, but {fault}."
    )
