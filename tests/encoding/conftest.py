import pytest

from tests.encoding import encoders


@pytest.fixture(autouse=True)
def prompt_cache(tmp_path, monkeypatch):
    encoders.keep_prompts_in(tmp_path / "cache", monkeypatch)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return encoders.write_timm(tmp_path_factory.mktemp("models") / "tiny")


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return encoders.write_clip(tmp_path_factory.mktemp("models") / "clip")


@pytest.fixture
def slide(tmp_path):
    """24 squares of 64 px."""
    return encoders.write_slide(tmp_path / "a.1.tiff", encoders.tissue())
