from pathlib import Path
from typing import Annotated

import typer

from napari_ttis.cli.options import Overwrite, Screenshot, require_display, saving_screenshot


def demo(
    review: Annotated[
        bool, typer.Option("--review", help="Review a small synthetic worklist instead.")
    ] = False,
    screenshot: Screenshot = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Copy its three files here, and open no window."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Open a synthetic slide and model, with TTIS run. Nothing is downloaded."""
    if out is not None:
        from napari_ttis.demo.case import demo_case

        return typer.echo("\n".join(map(str, demo_case().copied_to(out, overwrite=overwrite))))
    require_display()
    from napari_ttis.gui.launch import launch, launch_review

    with saving_screenshot(screenshot, overwrite):
        if review:
            launch_review(lambda dock: dock.open_demo(), screenshot)
        else:
            launch(lambda dock: dock.open_demo(), screenshot)
