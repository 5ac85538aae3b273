"""A slide with its bag, annotations and notes, and how their files are found."""
