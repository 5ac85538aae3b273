"""napari layers and Qt widgets."""
