"""Two simulated studies of how scenes are perceived."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np
from scipy.special import expit
from sklearn.utils import check_random_state

from .._limits import check_memory
from .._pandas import pd
from .._scaling import row_chunks

# Rows are kinds of scene (landscape, street, room, portrait, rendering). Columns are the means of the six factors.
_FACTORS = ("natural", "quality", "pleasant", "people", "strange", "busy")
_KINDS = np.array(
    [
        [1.2, 0.3, 0.6, -0.8, -0.2, -0.6],
        [-0.6, 0.0, -0.2, 0.3, -0.2, 0.9],
        [-0.7, 0.0, 0.0, -0.5, -0.3, 0.2],
        [0.0, 0.2, 0.3, 1.6, 0.0, -0.5],
        [-0.3, -0.9, -0.3, -0.3, 1.2, 0.0],
    ]
)
_KIND_SHARES = (0.25, 0.2, 0.2, 0.2, 0.15)

# Each attribute is a weighted sum of factors and of the non-linear terms in `_terms`.
_SHARED = {
    "natural_scene": {"natural": 1.3},
    "sharp": {"quality": 1.0, "busy": -0.2},
    "colourful": {"pleasant": 0.5, "quality": 0.4, "busy": 0.3},
    "pleasant": {"pleasant": 1.1, "natural": 0.2},
    "people_present": {"someone": 1.8},
    "unusual": {"strange": 1.0, "intense": 0.2},
    "cluttered": {"busy": 1.1, "natural": -0.2},
    "familiar": {"strange": -0.8, "people": 0.2},
}
_REALISM = {
    "realistic": {"flawless": 1.1, "natural": 0.2},
    "natural_lighting": {"quality": 0.6, "natural": 0.5},
    "natural_colour": {"natural": 0.5, "strange": -0.5, "quality": 0.3},
    "natural_shadows": {"quality": 0.7, "strange": -0.3},
    "natural_layout": {"strange": -0.7, "balanced": 0.4},
    "fine_detail": {"quality": 0.7, "busy": 0.5},
    "expert_photo": {"quality": 0.7, "pleasant": 0.3, "balanced": 0.4},
    "looks_rendered": {"flawless": -0.8, "strange": 0.4},
    "open_space": {"natural": 0.7, "busy": -0.5, "someone": -0.3},
}
_MEMORABILITY = {
    "memorable": {"strange": 0.5, "someone": 0.6, "intense": 0.4, "natural": -0.3},
    "exciting": {"intense": 0.8, "busy": 0.3},
    "interesting": {"strange": 0.5, "balanced": 0.5, "quality": 0.3},
    "aesthetic": {"pleasant": 0.6, "quality": 0.5, "balanced": 0.3},
    "peaceful": {"pleasant": 0.5, "busy": -0.6, "natural": 0.4},
    "happy": {"pleasant": 0.6, "cheerful": 0.6},
    "funny": {"comic": 0.9, "someone": 0.3},
    "mysterious": {"strange": 0.6, "pleasant": -0.3, "someone": -0.4},
    "tells_story": {"someone": 0.8, "busy": 0.4, "intense": 0.3},
}
_ATTRIBUTES = _SHARED | _REALISM | _MEMORABILITY
_N_IRRELEVANT = 40
_N_DETECTORS = 177


@dataclass(frozen=True, eq=False)
class Simulation:
    """Simulated studies, with the ratings that they lack.

    Attributes
    ----------
    studies : dict of str to DataFrame
        "realism" and "memorability", each with 17 attributes from 1 to 7, of which 8 are in both.
    features : DataFrame of float32, or None
        Indexed by image.
    truth : DataFrame
        All 26 ratings of every image, rating noise included.
    """

    studies: dict[str, pd.DataFrame]
    features: pd.DataFrame | None
    truth: pd.DataFrame


def simulate_studies(
    n_items: int = 2000,
    *,
    n_shared: int = 0,
    n_features: int = 5576,
    random_state: int | np.random.RandomState | None = None,
) -> Simulation:
    """Simulate a study of realism and one of memorability, by default of the sizes in Xu, Jiang, Fan and Zhao's paper.

    An image is one of five kinds of scene and has six perceptual factors. A rating mixes factors with thresholds,
    U-shapes and products of them, adds a part of its own and rating noise, and is squashed into 1 to 7. The features
    are noisy, rectified detector responses to a blurred view of the factors and to much else that no rating reflects.

    Parameters
    ----------
    n_items : int
        Images in each study.
    n_shared : int
        Images that are in both. Each study rates them with its own noise.
    n_features : int
    random_state : int, RandomState or None

    Returns
    -------
    Simulation

    Examples
    --------
    >>> simulation = simulate_studies(100, n_features=50, random_state=0)
    >>> simulation.studies["realism"].shape, simulation.features.shape, simulation.truth.shape
    ((100, 17), (200, 50), (200, 26))
    """
    for name, value, least in (("n_items", n_items, 2), ("n_shared", n_shared, 0), ("n_features", n_features, 0)):
        if not isinstance(value, Integral) or value < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if n_shared > n_items:
        raise ValueError(f"Studies of {n_items} images cannot share {n_shared}.")
    rng = np.random.default_rng(None if random_state is None else check_random_state(random_state).randint(2**31))
    n = 2 * n_items - n_shared
    check_memory(int(n) * (4 * int(n_features) + 50 * len(_ATTRIBUTES)), f"Simulating {n:,} images")
    ids = pd.Index([f"image_{i:0{len(str(n))}}" for i in range(n)], name="image")

    factors = _KINDS[rng.choice(len(_KINDS), n, p=_KIND_SHARES)] + 0.75 * rng.standard_normal((n, len(_FACTORS)))
    terms = _terms(factors)
    perceived = np.column_stack([sum(w * terms[term] for term, w in mix.items()) for mix in _ATTRIBUTES.values()])
    perceived += 0.35 * rng.standard_normal(perceived.shape)

    def rated() -> pd.DataFrame:
        ratings = 1 + 6 * expit(perceived + 0.3 * rng.standard_normal(perceived.shape))
        return pd.DataFrame(ratings.round(3), index=ids, columns=list(_ATTRIBUTES))

    truth, again = rated(), rated()
    realism = truth.iloc[:n_items][[*_SHARED, *_REALISM]].copy()
    memorability = truth.iloc[-n_items:][[*_SHARED, *_MEMORABILITY]].copy()
    memorability.iloc[:n_shared, : len(_SHARED)] = again.iloc[n_items - n_shared : n_items, : len(_SHARED)].to_numpy()
    features = None
    if n_features:
        names = [f"feature_{j}" for j in range(n_features)]
        features = pd.DataFrame(_features(factors, n_features, rng), index=ids, columns=names, copy=False)
    return Simulation({"realism": realism, "memorability": memorability}, features, truth)


def _terms(factors: np.ndarray) -> dict[str, np.ndarray]:
    _, quality, pleasant, people, strange, busy = factors.T
    return dict(zip(_FACTORS, factors.T, strict=True)) | {
        "someone": np.tanh(2 * (people - 0.4)),  # a person is in view or not
        "intense": 1.5 * np.abs(pleasant) - 1,  # both pleasant and unpleasant scenes arouse
        "balanced": 1 - 1.5 * np.abs(busy),  # neither empty nor crowded
        "flawless": np.minimum(quality, -strange) + 0.5,  # one flaw is enough
        "cheerful": pleasant * expit(3 * people),
        "comic": np.maximum(strange, 0) * np.tanh(pleasant + 0.5),
    }


def _features(factors: np.ndarray, n_features: int, rng: np.random.Generator) -> np.ndarray:
    """Like an object bank: each detector's response is reported many times, as if at several scales and places."""
    n = len(factors)
    seen = factors + 0.6 * rng.standard_normal(factors.shape)
    causes = np.hstack([seen, rng.standard_normal((n, _N_IRRELEVANT))])
    tuning = rng.standard_normal((causes.shape[1], _N_DETECTORS)) / np.sqrt(causes.shape[1])
    responses = np.maximum(causes @ tuning + 0.5 * rng.standard_normal((n, _N_DETECTORS)), 0).astype(np.float32)
    detector = np.arange(n_features) % _N_DETECTORS
    gain = rng.uniform(0.3, 1.0, n_features).astype(np.float32)
    features = np.empty((n, n_features), dtype=np.float32)
    for rows in row_chunks(n, n_features):
        rng.standard_normal(dtype=np.float32, out=features[rows])
        features[rows] *= 0.5
        features[rows] += gain * responses[rows][:, detector]
    return features
