"""Finding the tissue types of a cohort."""
