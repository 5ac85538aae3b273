"""The reader, sample and command that the manifest names. They import the rest only when used."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_ttis.io.kinds import kind_of

if TYPE_CHECKING:
    from napari_ttis.gui.canvas.backdrop import Backdrop
    from napari_ttis.gui.dock.dock import Dock

LayerData = tuple[Any, ...]


def get_reader(path: str | list[str]) -> Callable[[str | list[str]], list[LayerData]] | None:
    return _read if all(map(kind_of, _files(path))) else None


def demo_sample() -> list[LayerData]:
    from napari_ttis.demo.case import demo_case
    from napari_ttis.gui.canvas.backdrop import blank

    if (dock := _current_dock()) is None:
        return _read(str(demo_case().slide))
    # napari wants a layer at once, but building the demo must not freeze the window.
    dock.open_demo()
    return [_layer(blank("Synthetic demo", (1024, 768)), dock)]


def add_layers() -> None:
    """Add the result on show in either dock as Labels and Points layers."""
    import napari
    from napari.utils.notifications import show_info

    from napari_ttis.gui.canvas.slide_canvas import SlideCanvas

    viewer = napari.current_viewer()
    for dock in viewer.window.dock_widgets.values() if viewer else ():
        # Other plugins' docks may be magicgui's, which wraps its Qt widget.
        for canvas in getattr(dock, "native", dock).findChildren(SlideCanvas):
            if canvas.add_layers():
                return
    show_info("No TTIS result is on show on a slide. Run TTIS, or open a result, first.")


def _read(path: str | list[str]) -> list[LayerData]:
    """Hand the files to the dock. A slide is also given as a layer, as scripts expect."""
    from napari.utils.notifications import show_error

    from napari_ttis.core.errors import InputError
    from napari_ttis.gui.canvas.backdrop import of_slide
    from napari_ttis.io.slides import open_slide

    files = _files(path)
    slides = [open_slide(file) for file in files if kind_of(file) == "slide"]
    if (dock := _current_dock()) is not None:
        dock.workspace.files.open_paths(*files)
    elif len(slides) < len(files):
        raise InputError(f"{path} opens in the TTIS dock, which needs a napari window.")
    return [_layer(of_slide(slide, show_error), dock) for slide in slides] or [(None,)]


def _files(path: str | list[str]) -> list[Path]:
    return [Path(name) for name in (path if isinstance(path, list) else [path])]


def _layer(backdrop: "Backdrop", dock: "Dock | None") -> LayerData:
    from napari_ttis.gui.canvas.scene import HANDED_OVER

    options = backdrop.layer_options(smooth=True)
    options |= {"name": backdrop.name, "metadata": {HANDED_OVER: backdrop.path}}
    link = dock.link if dock else None
    if link is not None and (shown := link.canvas.scene.slide_layer) is not None:
        # Until the dock has accepted it, it must neither lie under nor disturb what is on show.
        options |= {"visible": False, "units": shown.units}
    return backdrop.levels, options, "image"


def _current_dock() -> "Dock | None":
    import napari

    from napari_ttis.gui.dock.dock import dock_in

    viewer = napari.current_viewer()
    return None if viewer is None else dock_in(viewer)
