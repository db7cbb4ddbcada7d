from typing import Any

import numpy as np

class Counts:
    n_rows: int
    n_columns: int
    def __init__(self, indptr: np.ndarray, indices: np.ndarray, counts: np.ndarray, n_columns: int) -> None: ...
    def transposed(self) -> Counts: ...

class Aspects:
    def __init__(
        self,
        instruction_set: str,
        mixtures: np.ndarray,
        topics: np.ndarray,
        power: float,
        mixture_prior: float,
        term_prior: np.ndarray,
        n_threads: int,
    ) -> None: ...
    def update_documents(self, documents: Counts, n_steps: int, tolerance: float) -> np.ndarray: ...
    def update_terms(self, terms: Counts) -> None: ...
    def mixtures(self) -> np.ndarray: ...
    def topics(self) -> np.ndarray: ...

class Scenes:
    def __init__(
        self, instruction_set: str, indptr: np.ndarray, words: np.ndarray, points: np.ndarray, sizes: np.ndarray
    ) -> None: ...
    def count(
        self, layout: Any, images: np.ndarray, boxes: np.ndarray, weights: np.ndarray, n_threads: int
    ) -> np.ndarray: ...
    def score(
        self, layout: Any, ratios: np.ndarray, images: np.ndarray, boxes: np.ndarray, n_threads: int
    ) -> np.ndarray: ...
    def search(
        self, layout: Any, ratios: np.ndarray, images: np.ndarray, shapes: np.ndarray, overhang: float, n_threads: int
    ) -> tuple[np.ndarray, np.ndarray]: ...
