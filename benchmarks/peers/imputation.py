"""A whole default imputation beside scikit-learn's iterated trees."""

from collections.abc import Callable
from functools import partial

from benchmarks.simulated import as_two_studies, factor_table

Job = Callable[[], object]


def imputation(name: str) -> Job:
    from accuracy import IMPUTERS

    return partial(IMPUTERS[name], as_two_studies(factor_table(1000, 26, 5)).astype(float), 0)


CASES = {
    "imputation": {
        "percepfuse": partial(imputation, "FusionImputer"),
        "iterated trees": partial(imputation, "iterated trees"),
    },
}
