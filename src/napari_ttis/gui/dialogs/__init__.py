"""The dialogs that embed a slide and encode text prompts."""

from napari_ttis.gui.dialogs.triton_guard import bind_triton_to_itself

bind_triton_to_itself()
