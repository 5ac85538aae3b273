"""The method itself: no files and no GUI."""
