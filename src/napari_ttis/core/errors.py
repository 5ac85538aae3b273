"""The errors that users see."""


class InputError(ValueError):
    """A file, array or setting cannot be used. The message says why, and what to do."""
