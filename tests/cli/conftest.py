import pytest

from tests.cohort import labelled


@pytest.fixture
def command():
    """Run in this process; give the status and all that was printed."""

    def invoke(*arguments):
        done = labelled.command(*arguments)
        return done.status, done.out + done.err

    return invoke
