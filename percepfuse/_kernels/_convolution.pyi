from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

BATCH: int
STEP: int

def zeros(shape: tuple[int, ...], dtype: DTypeLike = ...) -> np.ndarray: ...
def resample(
    instruction_set: str,
    images: np.ndarray,
    chosen: np.ndarray,
    views: np.ndarray,
    shape: Sequence[int],
    n_threads: int,
) -> np.ndarray: ...

class Network:
    def __init__(
        self,
        instruction_set: str,
        layers: Sequence[tuple[str, int, bool, int | None]],
        shapes: Sequence[tuple[int, int, int]],
        parameters: np.ndarray,
        batch: int,
        n_threads: int,
    ) -> None: ...
    def run(self, inputs: np.ndarray, outputs: np.ndarray) -> None: ...

class Trainer(Network):
    def __init__(
        self,
        instruction_set: str,
        layers: Sequence[tuple[str, int, bool, int | None]],
        shapes: Sequence[tuple[int, int, int]],
        parameters: np.ndarray,
        loss: tuple[float, float, bool],
        decays: tuple[float, float],
        weight_decay: float,
        paired: bool,
        n_threads: int,
    ) -> None: ...
    def gradient(self, inputs: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]: ...
    def learn(self, inputs: np.ndarray, targets: np.ndarray, rates: np.ndarray) -> np.ndarray: ...
