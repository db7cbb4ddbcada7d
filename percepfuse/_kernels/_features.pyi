from collections.abc import Sequence

import numpy as np

REGION: int
DESCRIPTOR: int
MOST_BINS: int

def resize(instruction_set: str, image: np.ndarray, height: int, width: int) -> np.ndarray: ...
def resize_each(
    instruction_set: str, images: list[np.ndarray], height: int, width: int, n_threads: int
) -> np.ndarray: ...
def cell_pyramid(
    instruction_set: str, hog: Hog, planes: np.ndarray, colours: np.ndarray, shapes: Sequence[tuple[int, int]]
) -> list[np.ndarray]: ...

class Levels:
    def __init__(self, levels: list[tuple[int, int, np.ndarray, np.ndarray]]) -> None: ...
    def describe(self, instruction_set: str, image: np.ndarray, faint: float) -> np.ndarray: ...

class Vocabulary:
    def __init__(self, instruction_set: str, words: np.ndarray) -> None: ...
    def nearest(self, descriptors: np.ndarray, n_threads: int = 1) -> np.ndarray: ...

class Hog:
    def __init__(
        self, norm: str | None, edges: np.ndarray, slack: list[float], cell: tuple[int, int], block: tuple[int, int]
    ) -> None: ...
    def __call__(
        self, instruction_set: str, images: np.ndarray | tuple[np.ndarray, ...], unit: float, n_threads: int
    ) -> np.ndarray | None: ...
