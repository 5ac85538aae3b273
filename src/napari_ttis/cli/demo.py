from napari_ttis.cli.options import Screenshot, require_display


def demo(screenshot: Screenshot = None) -> None:
    """Open a synthetic slide and model, with TTIS run. Nothing is downloaded."""
    require_display()
    from napari_ttis.gui.launch import launch

    launch(lambda dock: dock.open_demo(), screenshot)
