"""A review in progress."""
