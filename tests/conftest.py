import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real slides, embeddings and checkpoints, which cannot be redistributed."""
    folder = os.environ.get("TTIS_TEST_DATA")
    if not folder:
        pytest.skip("TTIS_TEST_DATA does not name the folder of real test data")
    return Path(folder).absolute()
