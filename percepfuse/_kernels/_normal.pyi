import numpy as np

MEANS: int
DRAW: int
WHITEN: int

def padded(precision: np.ndarray) -> np.ndarray: ...
def complete(
    instruction_set: str,
    mean: np.ndarray,
    precision: np.ndarray,
    Z: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
    completion: int = ...,
    *,
    sds: np.ndarray | None = ...,
    spread: np.ndarray | None = ...,
    scales: np.ndarray | None = ...,
) -> None: ...
