import pytest

from tests.review.cases import copy_of_worklist


@pytest.fixture
def folder(tmp_path_factory, tmp_path):
    return copy_of_worklist(tmp_path_factory, tmp_path / "étude #1")
