"""Options and checks that several commands share."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from napari_ttis.core.errors import InputError, QuestionError
from napari_ttis.io.shell import quoted

if TYPE_CHECKING:
    from napari_ttis.case.slide_index import SlideIndex

INTERRUPTED = 130
"""The exit status after Ctrl-C."""

Screenshot = Annotated[
    Path | None, typer.Option(metavar="PNG", help="Save the window once it is drawn, and exit.")
]
OWN_CODE = "FILE.py:FUNCTION builds a model with your own code"
ScoreFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--scores", metavar="TABLE", help="Your own values for the patches, or a CLAM block map."
    ),
]
ClassNames = Annotated[
    list[str] | None,
    typer.Option("--class", metavar="NAME", help="A class name; repeat in the model's order."),
]
ModelOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--option", metavar="NAME=VALUE", help="A model option that weights cannot reveal."
    ),
]
PatchSize = Annotated[
    float | None,
    typer.Option(metavar="PX", help="Level-0 side of a patch, if the file's is wrong or missing."),
]
Mpp = Annotated[
    float | None,
    typer.Option(metavar="UM", help="µm per level-0 pixel, if the slide's is wrong or missing."),
]
SlideScales = Annotated[
    Any,
    typer.Option(
        metavar="UM|TABLE",
        parser=str,
        help="µm/px of slides that state none; or a table of slide and mpp, which corrects any.",
    ),
]
FixCoords = Annotated[
    str | None,
    typer.Option(
        metavar="HOW",
        help="Correct the coordinates: auto, mpp=0.5, or steps like swap,scale=0.25,dx=10,dy=20.",
    ),
]
ClassVectorsFile = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="A .vectors file, at which the class view starts."),
]
AlignedFolder = Annotated[
    Path | None,
    typer.Option(
        "--aligned", metavar="DIR", help="The same patches, from the class vectors' encoder."
    ),
]
RenamedSlides = Annotated[
    list[Path] | None,
    typer.Option(
        "--slide", metavar="FILE", help="A slide that was renamed; repeat in the results' order."
    ),
]
SlideFolder = Annotated[
    Path | None,
    typer.Option("--slides", metavar="DIR", help="The folder in which to look for slides by name."),
]
WorkerCount = Annotated[
    int | None,
    typer.Option("--workers", metavar="N", help="Share the work among N local processes."),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Use a running Dask cluster."),
]
Weights = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="The encoder's local file or folder, in place of the hub."),
]
RemoteCode = Annotated[
    bool, typer.Option("--trust-remote-code", help="Let a model run code of its own.")
]
NoEvidence = Annotated[
    bool,
    typer.Option(
        "--no-evidence", help="Leave out the evidence and its tests, which take further passes."
    ),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file that may hold somebody's work.")
]
AllowMismatch = Annotated[
    bool,
    typer.Option(
        "--allow-mismatch", help="Accept another encoder or magnification, and mark the results."
    ),
]
Device = Annotated[str, typer.Option(metavar="D", help="auto, or any torch device.")]


def model_choices(
    model: object, class_names: list[str] | None, options: list[str] | None
) -> dict[str, Any]:
    """Keyword arguments for `load_model`."""
    if model is None and (class_names or options):
        raise InputError("--class and --option describe a model. Give one with --model.")
    parsed = {}
    for option in options or ():
        name, _, value = option.partition("=")
        if not value:
            raise InputError(f"--option {option} has no value. Write it as NAME=VALUE.")
        parsed[name.strip()] = value
    given = {"class_names": class_names, "options": parsed}
    return {name: value for name, value in given.items() if value}


def in_words(error: InputError) -> str:
    """Word an error for the shell. A question gives this command's line for each answer."""
    if not isinstance(error, QuestionError):
        return str(error)
    return error.worded(lambda given: quoted(["napari-ttis", *sys.argv[1:], *_flags_of(given)]))


def _flags_of(keywords: dict[str, Any]) -> Iterator[str]:
    for name, value in keywords.items():
        if name == "options":
            for option, setting in value.items():
                yield from ("--option", f"{option}={str(setting).lower()}")
        else:
            yield f"--{name.replace('_', '-')}"
            if value is not True:
                yield str(value)


def saving_screenshot(
    path: Path | None, overwrite: bool, *inputs: Path | None
) -> AbstractContextManager[None]:
    """Guard the file that a command with a window saves, if it saves one."""
    from napari_ttis.io.overwriting import replacing

    return replacing(*filter(None, [path]), by="--screenshot", inputs=inputs, overwrite=overwrite)


def one_each(files: list[Path] | None, flag: str, results: int) -> list[Path | None]:
    """A file for each result, in their order. The null device skips one."""
    given = [None if file == Path(os.devnull) else file for file in files or ()]
    if len(given) > results:
        raise InputError(
            f"{flag} is given {len(given)} times. Give it at most once for each result."
        )
    return given + [None] * (results - len(given))


def check_aligned(aligned: Path | None, class_vectors: Path | None) -> None:
    if aligned is not None and class_vectors is None:
        raise InputError("--aligned embeddings are matched with --class-vectors. Give those too.")


def require_display() -> None:
    """Without a display Qt aborts the process, with no useful message."""
    if sys.platform == "linux" and not (
        os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    ):
        raise InputError(
            "There is no display to open a window on. To save a picture instead, put 'xvfb-run -a' "
            "before the command and add --screenshot FILE.png."
        )


def slide_index(folder: Path | None) -> "SlideIndex | None":
    from napari_ttis.case.slide_index import SlideIndex

    return SlideIndex(folder) if folder else None


@contextmanager
def resumable() -> Iterator[None]:
    """Around long work that goes on from where it was stopped."""
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("Stopped. The same command resumes.", err=True)
        raise
