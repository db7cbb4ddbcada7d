import warnings

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from percepfuse._scaling import Scaling


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 600)),
    dtype=st.sampled_from(["f4", "f8", ">f8", "f2"]),
    missing=st.sampled_from([0, 0.3, 0.95]),
)
def test_summaries_match_numpy_with_the_same_bits_for_any_strides(instruction_set, shape, dtype, missing):
    rng = np.random.default_rng(0)
    X = np.where(rng.random(shape) < missing, np.nan, rng.normal(50, 3, shape)).astype(dtype)
    found = vars(Scaling.of(X))
    with warnings.catch_warnings(action="ignore"):  # of empty columns
        references = [reduce(X.astype(float), axis=0) for reduce in (np.nanmean, np.nanstd, np.nanmin, np.nanmax)]
    references[1] = np.nan_to_num(references[1])
    np.testing.assert_allclose(list(found.values()), [*references, (~np.isnan(X)).sum(axis=0)], rtol=1e-10)
    for view in (np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X[::-1, ::-1].copy()[::-1, ::-1]):
        np.testing.assert_equal(vars(Scaling.of(view)), found)
