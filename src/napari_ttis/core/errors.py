"""The errors that users see."""


class InputError(ValueError):
    """A file, array or setting cannot be used. The message says why, and what to do."""


class OutputError(InputError):
    """Nothing can be written there, so work on further slides would be lost too."""
