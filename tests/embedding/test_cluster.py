"""A local Dask cluster of two worker processes gives the same bits as this process."""

import joblib
import numpy as np
import pytest
from embedding.subjects import NAMES, SCANT_DATA, answers, data, fit, new

import percepfuse as pf

distributed = pytest.importorskip("distributed")
pytestmark = SCANT_DATA
SPREAD = {"FusionImputer", "PLSA", "AbsPLSA", "TsiPLSA", "VisualWords", "HOG", "ObjectBank", "Discovery"}


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


def tasks_done(client):
    return np.array(list(client.run(lambda dask_worker: dask_worker.state.executed_count).values()))


@pytest.mark.parametrize("name", NAMES)
def test_the_same_results(client, name):
    model, X = new(name, n_init=3, n_members=5), data(name)
    expected, before = answers(fit(model, X), X), tasks_done(client)
    with joblib.parallel_config(backend="dask"):
        np.testing.assert_array_equal(answers(fit(model, X), X), expected)
    if name in SPREAD:
        assert (tasks_done(client) - before).sum() >= 2


def test_both_workers_worked_and_a_callback_stops_them(client):
    seen = []
    with joblib.parallel_config(backend="dask"):
        before = tasks_done(client)
        pf.PLSA(2, n_init=50, max_iter=7).fit(data("PLSA"), callback=lambda step: seen.append(step.done) or True)
    assert seen == [7]
    assert (tasks_done(client) - before).sum() == 2
    assert tasks_done(client).all()
