"""A second model follows the first one's settings, class vectors and exclusions."""

import numpy as np
import pytest

import napari_ttis as ttis
from napari_ttis.workspace.explore.examples import Examples
from tests.cases import make_model
from tests.driven import ran

SECOND_SEED = 3


@pytest.fixture
def workspace(case):
    workspace = ran(case)
    workspace.open(second_model=make_model(seed=SECOND_SEED))
    workspace.settle()
    return workspace


def guide(workspace):
    examples = Examples(workspace)
    examples.mark("a", np.array([1, 2]))
    examples.mark("b", np.array([3, 4]))
    examples.guide()
    return workspace.settle()


def test_the_second_model_follows_new_class_vectors(workspace, case):
    plain = workspace.result.other
    guided = guide(workspace)
    expected = ttis.run(case.bag, make_model(seed=SECOND_SEED), guidance=guided.class_vectors)
    assert (expected.probabilities != plain.probabilities).all()
    np.testing.assert_array_equal(guided.other.probabilities, expected.probabilities)

    Examples(workspace).stop_guiding()
    np.testing.assert_array_equal(workspace.settle().other.probabilities, plain.probabilities)


def test_the_class_vectors_stay_open_after_a_swap(workspace):
    source = guide(workspace).class_source
    workspace.comparison.swap()
    workspace.settle()
    workspace.run()
    result = workspace.settle()
    assert result.class_source == result.other.class_source == source


def test_a_hasty_swap_keeps_the_ratio_and_the_exclusions(workspace):
    workspace.set_ratio(0.5)
    workspace.what_ifs.exclude(np.arange(9))
    while workspace.jobs.busy:
        workspace.posted.get(timeout=120)()
    assert workspace.second.is_behind(workspace.result)
    second = workspace.result.other.model

    workspace.comparison.swap()
    result = workspace.settle()
    assert result.model == second
    for each in (result, result.other):
        assert (each.settings.ratio, each.patches) == (0.5, 391)
