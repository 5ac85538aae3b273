"""The options of the commands that load an encoder."""

from pathlib import Path
from typing import Annotated

import typer

Weights = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="The encoder's local file or folder, in place of the hub."),
]
RemoteCode = Annotated[
    bool, typer.Option("--trust-remote-code", help="Let a model run code of its own.")
]
Device = Annotated[str, typer.Option(metavar="D", help="auto, or any torch device.")]
