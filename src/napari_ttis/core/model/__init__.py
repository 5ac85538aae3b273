"""Running a model: what is asked of it, its passes, its task, and what it was trained on."""
