"""The description of a model that our own checkpoints carry in their safetensors metadata."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

from torch import Tensor

from napari_ttis.core.errors import InputError
from napari_ttis.core.provenance import HEAD, OptionValue
from napari_ttis.io.layouts import ARCHITECTURES
from napari_ttis.io.layouts.spec import ModelSpec
from napari_ttis.models.base import LARGEST_OPTION, MilModel

FORMAT_VERSION = 1
# One entry, because safetensors writes several in a random order, which changes the fingerprint.
METADATA_KEY = "napari-ttis"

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

    @classmethod
    def of(cls, model: MilModel) -> Self:
        info = model.info
        return cls(
            architecture=model.architecture,
            arguments={
                name: value for name, value in model.arguments.items() if name not in info.options
            },
            options=info.options,
            assumed=list(info.assumed),
            class_names=list(model.output_names),
            encoder=info.encoder,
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
            return cls(
                architecture=str(fields["architecture"]),
                arguments=dict(fields["arguments"]),
                options=dict(fields["options"]),
                assumed=list(fields["assumed"]),
                class_names=list(fields["class_names"]),
                encoder=None if fields["encoder"] is None else str(fields["encoder"]),
            )
        except InputError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise _damaged(repr(error)) from error

    def to_metadata(self) -> dict[str, str]:
        fields = {"version": FORMAT_VERSION, **asdict(self)}
        # Sizes that were counted from data are often NumPy scalars.
        return {METADATA_KEY: json.dumps(fields, default=lambda scalar: scalar.item())}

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


def _damaged(fault: str) -> InputError:
    return InputError(f"Its description of the model is damaged ({fault}). Save the model again.")
