"""The errors that users see."""


class InputError(ValueError):
    """A file, array or setting cannot be used. The message says why, and what to do.

    Examples
    --------
    >>> try:
    ...     ttis.Settings(ratio=30)
    ... except ttis.InputError as error:
    ...     print(error)
    The setting 'ratio' is 30. It must be a number above 0 and at most 1.
    """


class OutputError(InputError):
    """Nothing can be written there, so work on further slides would be lost too."""


class NoViewLeftError(InputError):
    """A what-if would leave only patches that no view kept."""
