"""Time and peak memory of the default imputer, by thread count."""

import percepfuse as pf

from . import THREADS
from .simulated import as_two_studies, factor_table


class Imputer:
    """Two studies of 2,000 items with 26 ratings, alone and beside 5,576 features."""

    params = (THREADS, [0, 5576])
    param_names = ("threads", "features")
    rounds = 1
    repeat = (2, 10, 2.0)
    timeout = 300

    def setup(self, threads: int, features: int) -> None:
        self.X = as_two_studies(factor_table(4000, 26 + features, 5))

    def time_fit_transform(self, threads: int, features: int) -> None:
        pf.FusionImputer(feature_columns=slice(26, None), random_state=0, n_threads=threads).fit_transform(self.X)

    def peakmem_fit_transform(self, threads: int, features: int) -> None:
        self.time_fit_transform(threads, features)
