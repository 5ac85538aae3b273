"""Questions about a slide or a result, with no GUI."""
