"""The description of a model that our own checkpoints carry in their safetensors metadata."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import PureWindowsPath
from typing import Any, Self

from torch import Tensor

from napari_ttis.core.errors import InputError
from napari_ttis.core.model.domain import LIMITS, Domain
from napari_ttis.core.records.provenance import HEAD, OptionValue
from napari_ttis.io.layouts import ARCHITECTURES
from napari_ttis.io.layouts.spec import ModelSpec
from napari_ttis.io.training_slides import HashedSlides
from napari_ttis.models.base import LARGEST_OPTION, MilModel

FORMAT_VERSION = 3
# One entry, because safetensors writes several in a random order, which changes the fingerprint.
METADATA_KEY = "napari-ttis"
CENTRES_KEY = "napari-ttis.domain_centres"
"""The tensor of the training domain, beside those of the state dict."""

_UPGRADE = "Upgrade napari-ttis to open it."


@dataclass(frozen=True, kw_only=True)
class Description:
    """All that a model is, apart from its tensors."""

    architecture: str
    arguments: dict[str, Any]
    options: dict[str, OptionValue]
    assumed: list[str]
    class_names: list[str]
    encoder: str | None
    patch_microns: float | None
    joins_slides: bool
    thresholds: tuple[float, ...]
    training_slides: HashedSlides | None
    domain_limits: dict[str, float] | None
    not_learnt_on: str | None
    reference: tuple[float, ...]
    target: str | None

    @classmethod
    def of(cls, model: MilModel) -> Self:
        info, domain = model.info, model.training_domain
        return cls(
            architecture=model.architecture,
            arguments={
                name: value for name, value in model.arguments.items() if name not in info.options
            },
            options=info.options,
            assumed=list(info.assumed),
            class_names=list(model.output_names),
            encoder=info.encoder and _without_folder(info.encoder),
            patch_microns=info.patch_microns,
            joins_slides=info.joins_slides,
            thresholds=model.thresholds,
            training_slides=model.training_slides,
            domain_limits=domain.limits if domain else None,
            not_learnt_on=info.not_learnt_on,
            reference=info.reference,
            target=info.target,
        )

    @classmethod
    def from_metadata(cls, metadata: dict[Any, Any]) -> Self | None:
        """Read the description. None for a file that other software wrote."""
        if METADATA_KEY not in metadata:
            return None
        try:
            fields = metadata[METADATA_KEY]
            if (version := fields["version"]) > FORMAT_VERSION:
                raise InputError(
                    f"It has format version {version}, and this napari-ttis reads up to version "
                    f"{FORMAT_VERSION}. {_UPGRADE}"
                )
            # Version 1 has none of these five, and early files of version 2 lack `joins_slides`.
            microns, thresholds = fields.get("patch_microns"), fields.get("thresholds", ())
            slides, limits = fields.get("training_slides"), fields.get("domain_limits")
            if (part := fields.get("not_learnt_on")) not in (None, "training", "validation"):
                raise _damaged("not_learnt_on names no part of a split")
            # These two came with version 3.
            reference, target = tuple(map(float, fields.get("reference", ()))), fields.get("target")
            if not all(map(math.isfinite, reference)):
                raise _damaged("its reference holds NaN or infinite values")
            if slides is not None:
                slides = HashedSlides(**slides | {"hashes": frozenset(slides["hashes"])})
            return cls(
                architecture=str(fields["architecture"]),
                arguments=dict(fields["arguments"]),
                options=dict(fields["options"]),
                assumed=list(fields["assumed"]),
                class_names=list(fields["class_names"]),
                encoder=None if fields["encoder"] is None else str(fields["encoder"]),
                patch_microns=None if microns is None else float(microns),
                joins_slides=fields.get("joins_slides") is True,
                thresholds=tuple(map(float, thresholds)),
                training_slides=slides,
                domain_limits=limits and {name: float(limits[name]) for name in LIMITS},
                not_learnt_on=part,
                reference=reference,
                target=None if target is None else str(target),
            )
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise _damaged(repr(error)) from error

    def to_metadata(self) -> dict[str, str]:
        fields = {"version": FORMAT_VERSION, **asdict(self)}
        if self.training_slides is not None:
            # Sorted, so that their order tells nothing either.
            fields["training_slides"]["hashes"] = sorted(self.training_slides.hashes)
        # Sizes that were counted from data are often NumPy scalars.
        return {METADATA_KEY: json.dumps(fields, default=lambda scalar: scalar.item())}

    def take_domain(self, tensors: dict[str, Tensor]) -> Domain | None:
        """Give the training domain, and remove its tensor from the file's others."""
        if self.domain_limits is None:
            return None
        centres = tensors.pop(CENTRES_KEY, None)
        if centres is None or centres.shape[1:] != (self.arguments.get("input_width"),):
            raise _damaged("its training domain does not fit")
        return Domain(centres=centres.float().numpy().copy(), **self.domain_limits)

    def spec(self, tensors: dict[str, Tensor]) -> ModelSpec:
        if self.architecture not in ARCHITECTURES:
            raise InputError(
                f"Its architecture, {self.architecture}, is none of {', '.join(ARCHITECTURES)}. "
                + _UPGRADE
            )
        options = {name: value for name, value in self.options.items() if name != HEAD}
        arguments = self.arguments | options
        # Building a billion layers would hang before the tensors could disagree.
        largest = max([LARGEST_OPTION, *(max(t.shape, default=0) for t in tensors.values())])
        for name, value in arguments.items():
            if isinstance(value, int) and not 0 <= value <= largest:
                raise _damaged(f"{name} is {value}")
        model_class = ARCHITECTURES[self.architecture]
        return ModelSpec(model_class, arguments, tuple(options), expects_one_logit=True)


def _without_folder(encoder: str) -> str:
    """Keep a hub's owner/name, but of a local file's path only its name: checkpoints are shared."""
    path = PureWindowsPath(encoder)
    return path.name if path.anchor or len(path.parts) > 2 or "\\" in encoder else encoder


def _damaged(fault: str) -> InputError:
    return InputError(f"Its description of the model is damaged ({fault}). Save the model again.")
