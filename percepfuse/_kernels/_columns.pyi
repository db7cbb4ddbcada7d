from collections.abc import Iterable

import numpy as np

def summarise(instruction_set: str, chunks: Iterable[np.ndarray], n_columns: int, n_threads: int) -> np.ndarray: ...
