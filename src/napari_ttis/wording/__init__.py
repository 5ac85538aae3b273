"""A result in words, for the docks, figures, reports and tables."""
