"""Inverting HOG by classifying it, and showing the class's image."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import threadpool_limits

from .._blas import map_tiles, serial_blas
from .._linalg import ridge_regression
from .._progress import Monitor
from .._scaling import row_chunks
from .._state import checked_array
from .._validation import check_choice, check_count, check_number, generator
from ..images.collections import listed, numbered_classes
from ..images.files import as_bytes, as_float
from ..images.grey import grey_stack
from ..images.pixels import Shape
from .hog_base import HogInverter
from .voting import Machines

_SKETCH_PIXELS = 256
_MOST_SKETCHED = 1600  # images that the regression learns from; Ctrl-C must wait for its factorisation
_RIDGE = 0.2  # the penalty, in mean squared lengths of the centred features
_ROUNDS = 30  # of k-means
_TILE = 64  # rows for a thread
_TINY = 1e-6


class SVMInverter(HogInverter):
    """Invert HOG features by returning a stored image: the nearest training image, or that of the winning class.

    By default this is a nearest-neighbour search, and no support vector machine is trained: each training image is a
    class, and the nearest one by `metric` is the answer. With labels, ``fit(images, y)``, or with `n_classes`, there
    is one RBF machine for each pair of classes. The class that wins most of them is chosen, and its image is the mean
    of its members. `Inverter` describes the images that it takes.

    Parameters
    ----------
    n_classes : int, optional
        Without labels, group the training images into at most this many classes by k-means.
    metric : {"auto", "plain", "sketch"}, default="auto"
        What the kernel compares: the features themselves, or the thumbnails of about 16 × 16 pixels that ridge
        regression predicts from them, which finds images that look far more alike. "auto" is "plain" if there are
        labels, and the votes are then those of scikit-learn's `SVC`.
    C : float, default=10
        The cost of a point on the wrong side of its margin.
    gamma : float or "scale", default="scale"
        The kernel is exp(-gamma × squared distance). "scale" is as in `SVC`. Between classes of one image each, the
        nearer image wins whatever `C` and `gamma` are.
    variant, cell_size
        The HOG features; see `HogInverter`.
    image_shape, n_threads, verbose
        See `Inverter`.
    random_state : int, Generator or RandomState, optional
        Seeds k-means. Nothing else is random.

    Attributes
    ----------
    classes_ : ndarray of shape (k,)
        The labels, or the numbers of the training images or clusters.
    images_ : ndarray of shape (k, height, width), float32
        Each class's image.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((20, 32, 32), np.float32)
    >>> inverter = SVMInverter().fit(images)
    >>> inverter.predict(0.5 * images[[7, 3]]).tolist()
    [7, 3]
    >>> inverter.inverse_transform(inverter.transform(images[:2])).shape
    (2, 32, 32)
    """

    _any_size = False
    _sketcher: np.ndarray | None

    def __init__(
        self,
        n_classes: int | None = None,
        *,
        metric: Literal["auto", "plain", "sketch"] = "auto",
        C: float = 10.0,
        gamma: float | Literal["scale"] = "scale",
        variant: str = "felzenszwalb",
        cell_size: int = 8,
        image_shape: Shape | None = None,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_classes = n_classes
        self.metric = metric
        self.C = C
        self.gamma = gamma
        self.variant = variant
        self.cell_size = cell_size
        self.image_shape = image_shape
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def predict(self, images: Iterable[Any]) -> np.ndarray:
        """Return each image's winning class, from `classes_`."""
        check_is_fitted(self)
        return self.classes_[self._winners(self._maps(listed(images), self.image_shape_))]

    @property
    def images_(self) -> np.ndarray:
        return as_float(self._images.copy())

    def _check_settings(self) -> None:
        if self.n_classes is not None:
            check_count(self.n_classes, "n_classes")
        check_choice(self.metric, "metric", "auto", "plain", "sketch")
        check_number(self.C, "C", 0, allow_low=False)
        if not (isinstance(self.gamma, str) and self.gamma == "scale"):
            check_number(self.gamma, 'gamma, unless it is "scale",', 0, allow_low=False)

    def _fit(self, images: np.ndarray, y: Any, monitor: Monitor) -> None:
        labelled = None if y is None else numbered_classes(y, len(images))
        features = self._maps(images, self.image_shape_).reshape(len(images), -1)
        if self.metric == "sketch" or (self.metric == "auto" and y is None):
            self._sketcher, self._offset = self._regression(images)
        else:  # Centring changes no distance, and spares float32's digits.
            self._sketcher, self._offset = None, -features.mean(axis=0, dtype=np.float64).astype(np.float32)
        with monitor.stage("Describing images", len(images), "image") as advance:
            points = self._each(self._point, features)
            advance(len(images))
        spread = points.shape[1] * float((features if self._sketcher is None else points).var())
        gamma = (1 / spread if spread > 0 else 1.0) if isinstance(self.gamma, str) else float(self.gamma)
        del features
        self.classes_, labels = labelled or np.unique(self._clusters(points), return_inverse=True)
        self._machines = Machines.train(points, labels, float(self.C), gamma, monitor, self.n_threads)
        self._images = _packed(_class_means(images, labels))

    def _regression(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and offset that take features to a thumbnail of zero mean, learnt with mirror images too."""
        some = images[np.linspace(0, len(images) - 1, min(len(images), _MOST_SKETCHED)).round().astype(int)]
        some = np.concatenate([some, some[..., ::-1]])
        scale = min(1.0, (_SKETCH_PIXELS / some[0].size) ** 0.5)
        shape = max(1, round(scale * some.shape[1])), max(1, round(scale * some.shape[2]))
        Y = grey_stack(some, shape, self.n_threads).reshape(len(some), -1)
        Y = Y - Y.mean(axis=1, keepdims=True)
        Y /= np.linalg.norm(Y, axis=1, keepdims=True) + _TINY
        X = self._maps(some, self.image_shape_).reshape(len(some), -1)
        return ridge_regression(X, Y, _RIDGE, self.n_threads)

    def _point(self, features: np.ndarray) -> np.ndarray:
        """Where one image lies for the kernel."""
        if self._sketcher is None:
            return features + self._offset
        sketch = self._sketcher @ features + self._offset
        return sketch / np.float32(np.linalg.norm(sketch) + _TINY)

    def _clusters(self, points: np.ndarray) -> np.ndarray:
        if self.n_classes is None or self.n_classes >= len(points):
            return np.arange(len(points))
        count = min(int(self.n_classes), len(np.unique(points, axis=0)))
        k_means = KMeans(
            count, n_init=1, max_iter=_ROUNDS, random_state=int(generator(self.random_state).integers(2**32))
        )
        with serial_blas(), threadpool_limits(1, user_api="openmp"):  # Its threads sum in the order that they finish.
            return k_means.fit(points).labels_.astype(np.int64)

    def _each(self, work: Callable[[np.ndarray], Any], rows: np.ndarray) -> np.ndarray:
        """Apply `work` to one row at a time, so that no answer depends on the batch."""
        tiles = [rows[start : start + _TILE] for start in range(0, len(rows), _TILE)]
        return np.concatenate(map_tiles(lambda tile: np.array([work(row) for row in tile]), tiles, self.n_threads))

    def _winners(self, maps: np.ndarray) -> np.ndarray:
        return self._each(lambda features: self._machines.winner(self._point(features)), maps.reshape(len(maps), -1))

    def _decode(self, maps: np.ndarray) -> np.ndarray:
        return as_float(self._images[self._winners(self._without_margin(maps))])

    def _export_model(self) -> dict[str, Any]:
        metric = {"sketcher": self._sketcher, "offset": self._offset}
        return metric | {"classes": self.classes_, "images": self._images, "machines": self._machines.export()}

    def _restore_model(self, state: Mapping[str, Any]) -> None:
        classes, n_features = state["classes"], self._n_features_out
        if not isinstance(classes, np.ndarray) or classes.ndim != 1 or not len(classes):
            raise ValueError("The saved model has no list of classes.")
        stored = np.uint8 if getattr(state["images"], "dtype", None) == np.uint8 else np.float32
        self.classes_, self._images = (
            classes,
            checked_array(state, "images", (len(classes), *self.image_shape_), stored),
        )
        plain = state["sketcher"] is None
        self._offset = checked_array(state, "offset", (n_features if plain else None,), np.float32)
        self._sketcher = (
            None if plain else checked_array(state, "sketcher", (len(self._offset), n_features), np.float32)
        )
        self._machines = Machines.restore(state["machines"], len(classes), len(self._offset))


def _class_means(images: np.ndarray, labels: np.ndarray) -> np.ndarray:
    counts, n = np.bincount(labels), len(images)
    members = sparse.csc_array(((1 / counts[labels]).astype(np.float32), labels, np.arange(n + 1)), (len(counts), n))
    return (members @ images.reshape(n, -1)).reshape(len(counts), *images.shape[1:])


def _packed(images: np.ndarray) -> np.ndarray:
    """Eight bits a pixel, if that loses nothing."""
    packed = np.empty(images.shape, np.uint8)
    for rows in row_chunks(len(images), images[0].size):
        packed[rows] = as_bytes(images[rows])
        if not np.array_equal(as_float(packed[rows]), images[rows]):
            return images
    return packed
