"""A result as pictures and words, with no GUI: maps, legends, the rasteriser and captions."""
