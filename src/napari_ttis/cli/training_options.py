"""The options that `train` and `evaluate` share."""

from pathlib import Path
from typing import Annotated

import typer

ARCHITECTURES = "abmil, clam-sb, transmil, wikg, s4mil or rrt-mil"

Embeddings = Annotated[
    list[Path],
    typer.Option("--embeddings", metavar="DIR", help="Their folder or root; repeat it."),
]
Classes = Annotated[
    list[str] | None,
    typer.Option(
        "--class", metavar="NAME", help="A class; repeat in order. Other labels are left out."
    ),
]
Epochs = Annotated[int | None, typer.Option(metavar="N", min=1, help="Train for at most N epochs.")]
Patience = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="Stop after N epochs without a lower loss."),
]
LearningRate = Annotated[
    float | None, typer.Option(metavar="RATE", help="In place of the published one.")
]
Width = Annotated[int | None, typer.Option(metavar="N", help="The hidden width, in place of 512.")]
Seed = Annotated[
    int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="The seed of every random choice.")
]


def say(line: str) -> None:
    """Progress and notes go to stderr, which leaves stdout to the answer."""
    typer.echo(line, err=True)
