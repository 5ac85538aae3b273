"""The user's choice of an encoder, and where its files come from."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from napari_ttis.core.errors import InputError, OutputError
from napari_ttis.encoding.hub_faults import HubFault, hub_fault
from napari_ttis.encoding.presets import PRESETS, Preset, preset_for
from napari_ttis.io.files import checksum_of, existing_path

HOW_TO_NAME = (
    f"An encoder is one of {', '.join(PRESETS)}; a timm or transformers id; or such a "
    "model's folder."
)
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_ACCESS = "request access at {page}, and then log in with `hf auth login`"
_HUB_ADVICE = {
    HubFault.OFFLINE: "Offline mode is on, and it is not in the cache. Unset HF_HUB_OFFLINE",
    HubFault.UNREACHABLE: (
        "Hugging Face cannot be reached. Check the connection and any proxy, and try again"
    ),
    HubFault.BUSY: "Hugging Face is busy or down. Try again later",
    HubFault.GATED: f"It is gated: {_ACCESS}",
    HubFault.NO_ACCESS: (
        "Access was refused. Check that you may open {page}, and log in with `hf auth login` "
        "and a token that may read it"
    ),
    HubFault.NO_MODEL: (
        "It was not found at {page}. Check the name. If it is private, log in with `hf auth login`"
    ),
    HubFault.NO_FILE: "A file that it needs was not found at {page}. Check the name",
}


@dataclass(frozen=True)
class Choice:
    model: str
    """A preset's name, a timm name, or a hub id."""
    weights: Path | None = None
    """A local file or folder, in place of the hub."""
    remote_code: bool = False

    @classmethod
    def of(cls, typed: str, weights: Path | None = None, remote_code: bool = False) -> "Choice":
        """Interpret what the user typed: a name, a hub id or a model's folder."""
        typed = re.sub(r"^(hf[-_]hub:|(https://)?huggingface\.co/)", "", typed.strip().strip('"'))
        if not typed:
            raise InputError(f"No encoder is named. {HOW_TO_NAME}")
        weights = weights and existing_path(weights, "the encoder's weights")
        if preset := preset_for(typed):
            return cls(preset.name, weights, remote_code)
        local = Path(typed).expanduser()
        if local.is_file():
            raise InputError(
                f"{typed} is a file, which does not say what model it is for. Name the encoder, "
                "and give the file as its weights (--weights)."
            )
        # With weights beside it, a relative folder may be a copy that is named after its hub id.
        is_path = local.is_absolute() or typed.startswith(".")
        if is_path or (weights is None and local.is_dir()):
            if weights is None and not local.is_dir():
                raise InputError(f"{local} does not exist. {HOW_TO_NAME}")
            return cls(local.resolve().name, weights or local.resolve(), remote_code)
        return cls(typed, weights, remote_code)

    @property
    def preset(self) -> Preset | None:
        return PRESETS.get(self.model)

    @property
    def title(self) -> str:
        return self.preset.title if self.preset else self.model

    @property
    def repo(self) -> str:
        return self.preset.repo if self.preset else self.model

    @property
    def folder_name(self) -> str:
        return re.sub(r"[^\w.-]", "_", self.model.rpartition("/")[2])

    def identity(self) -> str:
        """A key that changes with the model, and with the content of local weights."""
        if self.weights is None:
            return self.model
        with self.explaining_faults():
            files = sorted(self.weights.iterdir()) if self.weights.is_dir() else [self.weights]
            return " ".join([self.model, *(checksum_of(file) for file in files if file.is_file())])

    def file(self, *names: str) -> Path:
        """The first of these that the local folder, or else the hub, has."""
        if self.weights is not None:
            folder = self.weights if self.weights.is_dir() else self.weights.parent
            if found := next((folder / n for n in names if (folder / n).is_file()), None):
                return found
            raise InputError(f"{folder} has no {' or '.join(names)}, which {self.title} needs.")
        from huggingface_hub import hf_hub_download

        errors = []
        with self.explaining_faults():
            for name in names:
                try:
                    return Path(hf_hub_download(self.repo, name))
                except OSError as error:  # the cache may hold the next, even if the hub is down
                    errors.append(error)
            # A model has only one of the files, so another's absence explains nothing.
            raise min(errors, key=lambda error: hub_fault(error) is HubFault.NO_FILE)

    def weights_file(self, *names: str) -> Path:
        return self.weights if self.weights and self.weights.is_file() else self.file(*names)

    @contextmanager
    def explaining_faults(self) -> Iterator[None]:
        """Turn what the hub's client and the libraries raise while loading into advice."""
        try:
            yield
        except InputError:
            raise
        except Exception as error:  # each library has errors of its own
            if isinstance(error, OSError) and error.errno in _DISK_FULL:
                raise OutputError(
                    f"{self.title} cannot be downloaded: {error.strerror}. Make room for Hugging "
                    "Face's cache, or move it (HF_HOME)."
                ) from error
            if self.weights is None and (fault := hub_fault(error)):
                raise self._not_downloaded(fault) from error
            reason = " ".join(str(error).split())[:200]
            where = f" from {self.weights}" if self.weights else ""
            raise InputError(
                f"{self.title} cannot be loaded{where} ({reason}). {HOW_TO_NAME}"
            ) from error

    def _not_downloaded(self, fault: HubFault) -> InputError:
        advice = _HUB_ADVICE[fault]
        if fault is HubFault.OFFLINE:
            advice += f". {self._first_download()}"
        page = f"https://huggingface.co/{self.repo}"
        return InputError(
            f"{self.title} cannot be downloaded. {advice.format(page=page)}. Or copy its files to "
            "a local folder, and give that as the weights (--weights)."
        )

    def _first_download(self) -> str:
        """Say what else a download may need, where the hub has not been asked."""
        if self.preset is None:
            return f"Check the name, and if the model needs an account, {_ACCESS}"
        if self.preset.gated:
            return f"Before the first download, {_ACCESS}"
        return "Check that {page} can be reached"


def no_text_side(choice: Choice) -> InputError:
    return InputError(
        f"{choice.title} encodes only images. For text, choose plip, musk, conch, or a CLIP- or "
        "SigLIP-style model for transformers."
    )
