"""Palettes and the rasteriser: a result as pictures, with no GUI."""
