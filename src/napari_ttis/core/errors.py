"""The errors that users see."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

NOT_FOR_REVIEWERS = ("torch", "duckdb")
"""A reviewer's install leaves these out, since a review runs no model and reads no embeddings."""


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


class Answer(NamedTuple):
    """One way to settle a question."""

    words: str
    keywords: dict[str, Any]
    """The arguments that give this answer in Python. A command's flags are named after them."""


class QuestionError(InputError):
    """A guess would change a number, so the user must choose.

    A dock shows a button for each answer, a command the line to run, and Python the arguments.
    """

    def __init__(self, question: str, answers: Sequence[Answer]) -> None:
        super().__init__(question, answers)  # so that it survives the way back from a worker
        self.question, self.answers = question, tuple(answers)

    def __str__(self) -> str:
        return self.worded(lambda given: ", ".join(f"{k}={v!r}" for k, v in given.items()))

    def worded(self, line_for: Callable[[dict[str, Any]], str]) -> str:
        """Give the question, and under each answer what `line_for` makes of its keywords."""
        lines = [self.question]
        for words, keywords in self.answers:
            lines += [f"  {': '.join(words.splitlines())}", f"    {line_for(keywords)}"]
        return "\n".join(lines)


def lacking_for_reviewers(error: Exception) -> InputError | None:
    """Explain an import that failed only because this is a reviewer's install."""
    if isinstance(error, ModuleNotFoundError) and error.name in NOT_FOR_REVIEWERS:
        return InputError(
            f"A reviewer's install has no {error.name}, which this needs. See docs/install.md."
        )
    return None
