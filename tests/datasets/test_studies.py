import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from percepfuse.datasets import simulate_studies


def test_the_studies_are_parts_of_the_truth():
    simulation = simulate_studies(300, n_features=200, random_state=0)
    first, second = simulation.studies.values()
    assert first.index.intersection(second.index).empty
    assert len(first.columns.intersection(second.columns)) == 8
    for study in (first, second):
        assert_frame_equal(study, simulation.truth.loc[study.index, study.columns])
    assert simulation.truth.shape == (600, 26)
    assert 1 <= simulation.truth.min(axis=None) <= simulation.truth.max(axis=None) <= 7
    assert (simulation.features.shape, simulation.features.to_numpy().dtype) == ((600, 200), np.float32)


def test_shared_images_are_rated_afresh():
    first, second = simulate_studies(300, n_shared=200, n_features=0, random_state=0).studies.values()
    assert len(first.index.intersection(second.index)) == 200
    assert 0.8 < first["sharp"].corr(second["sharp"]) < 0.97


def test_the_seed_fixes_the_ratings_whatever_the_features():
    truths = [simulate_studies(20, n_features=k, random_state=seed).truth for k, seed in [(0, 1), (9, 1), (0, 2)]]
    assert truths[0].equals(truths[1])
    assert not truths[0].equals(truths[2])


def test_some_relations_are_not_linear():
    truth = simulate_studies(n_features=0, random_state=0).truth
    assert truth["exciting"].corr((truth["pleasant"] - 4).abs()) > truth["exciting"].corr(truth["pleasant"]) + 0.2


@pytest.mark.parametrize("options", [{"n_items": 1}, {"n_items": 5, "n_shared": 6}, {"n_features": -1}])
def test_impossible_sizes_are_refused(options):
    with pytest.raises(ValueError, match=r"whole number|cannot share"):
        simulate_studies(**options)
