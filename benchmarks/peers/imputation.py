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

_SEEN, _GAPS = 17, 9  # in each row
WORK = {
    # For each of 16 states. An EM step takes two triangles for each distinct row, which are 63% of a bootstrap sample:
    # 8 steps of 32 machines on all rows, and of 10 on 800. Then those predict 1,000 and 1,600 rows.
    "imputation": {
        "float32": 16 * round(8 * 0.63 * (32 * 1000 + 10 * 800)) * _SEEN * (_SEEN + 1)
        + 16 * (32 * 1000 + 10 * 1600) * (_SEEN * (_SEEN + 1) // 2 + _SEEN * _GAPS + _GAPS**2)
    },
}
