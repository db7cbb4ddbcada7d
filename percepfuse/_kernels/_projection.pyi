import numpy as np

PANEL: int

def project(
    instruction_set: str,
    features: np.ndarray,
    mean: np.ndarray,
    gain: np.ndarray,
    basis: np.ndarray,
    direction: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
