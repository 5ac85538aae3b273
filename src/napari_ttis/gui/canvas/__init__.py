"""The slide on napari's canvas: layers, tools and keys."""
