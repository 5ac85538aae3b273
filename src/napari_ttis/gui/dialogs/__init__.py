"""The dialogs that embed a slide, encode text prompts and export a result."""
