"""Further passes of the model that question a result."""
