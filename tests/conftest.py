import gc
import itertools
import os
import re
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")
_numbers = itertools.count()


def pytest_collection_finish():
    """Spare each later garbage collection the imported modules: napari makes several a test."""
    torch.cuda.is_available()  # CUDA reads which cards it may see once, so before a test hides them
    gc.collect()
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Hide any GPU from a test and its fixtures, unless its name asks for CUDA."""
    with pytest.MonkeyPatch.context() as patch:
        if "cuda" not in item.name:
            patch.setattr(torch.cuda, "is_available", lambda: False)
            patch.setenv("CUDA_VISIBLE_DEVICES", "")  # for the processes that it starts
        return (yield)


def pytest_runtest_logfinish():
    """Spare later collections what this test has imported or compiled, too."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    """The folder of real slides, embeddings and checkpoints, which cannot be redistributed."""
    folder = os.environ.get("TTIS_TEST_DATA")
    if not folder:
        pytest.skip("TTIS_TEST_DATA does not name the folder of real test data")
    return Path(folder).resolve()


@pytest.fixture
def tmp_path(tmp_path_factory, request):
    """A folder that goes once its test has passed, and whose name no other test gets.

    Opening a slide or a bag searches the folders nearby, of which there would be thousands.
    """
    name = re.sub(r"\W", "_", request.node.name)[:30]
    folder = tmp_path_factory.mktemp(f"{name}_{next(_numbers)}", numbered=False)
    failures = request.session.testsfailed
    yield folder
    if request.session.testsfailed == failures:
        for each in (folder, f"{folder}-state"):
            shutil.rmtree(each, ignore_errors=True)


@pytest.fixture(scope="module")
def on_one_thread():
    """Run a module's tests on one thread, which is quicker for tiny models."""
    from tests.cohort.labelled import one_thread  # which a bare GPU server cannot import

    with one_thread():
        yield


@pytest.fixture
def small_overviews(monkeypatch):
    """Draw a report's overlays small, for tests that read only its words."""
    monkeypatch.setattr("napari_ttis.figures.report.overview._PIXELS", 200)


@pytest.fixture(scope="session")
def demo_cache(tmp_path_factory):
    """The cache in which the demo is built once for all tests."""
    return tmp_path_factory.mktemp("demo-cache")


@pytest.fixture(autouse=True)
def config_folder(tmp_path, monkeypatch):
    """Keep remembered answers and written files out of the user's folders, and tests apart."""
    monkeypatch.setenv("XDG_STATE_HOME", f"{tmp_path}-state")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture(scope="session")
def case(tmp_path_factory):
    """A slide, its embeddings and a model, as files that tests must not change."""
    from tests.files import write_case

    return write_case(tmp_path_factory.mktemp("病理 é"))
