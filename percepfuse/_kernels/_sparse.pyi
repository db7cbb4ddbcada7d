import numpy as np

GROUP: int
UNFIT: int
PURSUIT: int
LASSO: int
POSITIVE_LASSO: int

class Codes:
    counts: np.ndarray
    chosen: np.ndarray
    values: np.ndarray

class Atoms:
    rows: np.ndarray
    squares: np.ndarray
    has_gram: bool
    def __init__(self, instruction_set: str, rows: np.ndarray, n_threads: int) -> None: ...
    def pack(self) -> None: ...
    def relate(self) -> None: ...
    def scratch_bytes(self, method: int, capacity: int, n_signals: int) -> int: ...
    def code(
        self, signals: np.ndarray, method: int, capacity: int, level: float, work_a_turn: float = ...
    ) -> Codes: ...

class Learner(Atoms):
    uses: np.ndarray
    targets: np.ndarray
    def accumulate(self, codes: Codes, signals: np.ndarray, kept: float) -> None: ...
    def improve(self) -> None: ...
