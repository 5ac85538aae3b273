"""Work on many slides."""
