from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

SIDE: int
REACH: int
REGION: int
DESCRIPTOR: int
STATES: int
ADAM_DECAY: float

def instruction_sets() -> dict[str, tuple[bool, int]]: ...
def max_threads() -> int: ...
def zeros(shape: tuple[int, ...], dtype: DTypeLike = ...) -> np.ndarray: ...

class Table:
    n_rows: int
    n_columns: int
    def __init__(self, X: np.ndarray, mean: np.ndarray, inverse_scale: np.ndarray) -> None: ...

class Machine:
    def __init__(
        self,
        instruction_set: str,
        sizes: Sequence[int],
        units: Sequence[np.ndarray],
        weights: Sequence[np.ndarray],
        *,
        boosts: Sequence[float] | None = None,
        paired: bool = False,
        tables: Collection[tuple[int, int]] = (),
        n_threads: int = 1,
    ) -> None: ...

class Chains:
    values: list[np.ndarray]
    capacity: int
    n_rows: int
    step: int
    settled: bool
    def __init__(self, machine: Machine, capacity: int, clamped: bool, n_threads: int) -> None: ...
    def seed(self, seed: int, ids: np.ndarray, step: int = 0) -> None: ...
    def clamp(self, table: Table, rows: np.ndarray, sample: bool) -> None: ...
    def sweep(
        self,
        betas: np.ndarray,
        odd_first: bool = True,
        log_weights: np.ndarray | None = None,
        sums: np.ndarray | None = None,
    ) -> None: ...
    def settle(self, n_iterations: int, tolerance: float) -> None: ...
    def sum_out(self, beta: float) -> np.ndarray: ...
    def read(self, layer: int, first: int, end: int) -> np.ndarray: ...

class Trainer:
    data: Chains
    model: Chains
    def __init__(
        self, machine: Machine, moments: Mapping[str, Sequence[np.ndarray]], settings: Any, n_threads: int
    ) -> None: ...
    def remember(self, columns: np.ndarray, memory: np.ndarray) -> None: ...
    def run(self, table: Table, batches: np.ndarray, rates: np.ndarray) -> None: ...

def resize(instruction_set: str, image: np.ndarray, height: int, width: int) -> np.ndarray: ...
def describe(
    instruction_set: str, image: np.ndarray, lefts: np.ndarray, tops: np.ndarray, faint: float, out: np.ndarray
) -> None: ...

class Vocabulary:
    def __init__(self, instruction_set: str, words: np.ndarray) -> None: ...
    def nearest(self, descriptors: np.ndarray, n_threads: int = 1) -> np.ndarray: ...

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

class Gated:
    def __init__(
        self, instruction_set: str, means: np.ndarray, precisions: np.ndarray, biases: np.ndarray, n_threads: int
    ) -> None: ...
    def learn(
        self,
        Z: np.ndarray,
        samples: np.ndarray,
        mean: np.ndarray,
        covariance: np.ndarray,
        mean_rows: float,
        covariance_rows: float,
        pooled_share: float,
    ) -> None: ...
    def predict(self, Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
    def draw(self, Z: np.ndarray, noise: np.ndarray, uniforms: np.ndarray) -> np.ndarray: ...
