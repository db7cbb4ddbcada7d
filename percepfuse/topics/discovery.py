"""From images to a category: words, topics and the choice among them as one model."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._progress import Callback, fitting
from .._state import checked_array
from .._validation import check_choice, check_number
from ..features.words.estimator import VisualWords
from ..features.words.regions import Regions
from .absolute import AbsPLSA
from .base import TopicModel, check_names, check_topic, checked_probabilities
from .plsa import PLSA
from .selection import TopicChoice, joint_weight, pick_topics, validation_set
from .tsi.estimator import TsiPLSA

_MODELS: dict[str, Any] = {"plsa": PLSA, "abs": AbsPLSA, "tsi": TsiPLSA}


class Discovery(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Discover categories in unlabelled images, pick one, and then rank, classify and box images by it.

    Images are arrays or paths, as for `VisualWords`. After `fit`, each method but `validate` also takes their
    `Regions` from ``words_.transform``, which saves describing them again.

    Parameters
    ----------
    model : {"tsi", "abs", "plsa"}, default="tsi"
        `TsiPLSA`, `AbsPLSA` or `PLSA`. Only the first finds boxes.
    n_topics : int, default=8
    n_words : int, default=350
    options : dict, optional
        Other arguments of the topic model.
    random_state : int or RandomState, optional
    n_threads : int, optional
        By default, all that are allowed. It does not change the result.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    words_ : VisualWords
    model_ : TsiPLSA, AbsPLSA or PLSA
    regions_ : Regions
        Those of the training images. They are not saved.
    weights_ : ndarray of shape (n, n_topics), float32
        The topic weights of the training images.
    topics_ : tuple of int
        The chosen topics, the best first. It is empty until `validate` or `choose`.
    threshold_ : float
        Their joint weight above which an image counts as the category.
    validation_ : TopicChoice or None
        How well the topics sorted the validation set, if one chose them.

    Examples
    --------
    A search for stripes, half of whose results are noise:

    >>> rng = np.random.default_rng(0)
    >>> noise = list(rng.random((20, 48, 48)))
    >>> stripes = [np.sin(np.arange(48) / 2) + image / 4 for image in noise]
    >>> found = Discovery("plsa", n_topics=2, n_words=20, random_state=0).fit(stripes[:10] + noise[:10])
    >>> found = found.validate([stripes[:2] + noise[:1], stripes[2:5]], background=noise[10:15])
    >>> found.predict([stripes[-1], noise[-1]]).tolist()
    [True, False]
    """

    topics_: tuple[int, ...]
    validation_: TopicChoice | None

    def __init__(
        self,
        model: str = "tsi",
        *,
        n_topics: int = 8,
        n_words: int = 350,
        options: dict[str, Any] | None = None,
        random_state: Any = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.n_topics = n_topics
        self.n_words = n_words
        self.options = options
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def fit(self, images: Iterable[Any], y: None = None, *, callback: Callback | None = None) -> Self:
        """Learn the words and the topics. No topic is chosen yet.

        `callback` gets the `Progress` of both, and may return True to stop.
        """
        with fitting(self, callback) as monitor:
            check_choice(self.model, "model", *_MODELS)
            shared: dict[str, Any] = {name: getattr(self, name) for name in ("random_state", "n_threads", "verbose")}
            self.words_ = VisualWords(self.n_words, **shared)
            self.model_ = _MODELS[self.model](self.n_topics, **shared | (self.options or {}))
            self.model_._check_settings()
            self.regions_ = self.words_.fit_transform(images, callback=monitor.report)
            self.weights_ = np.asarray(self.model_.fit_transform(self.regions_, callback=monitor.report))
            return self.choose()

    def fit_transform(self, images: Iterable[Any], y: None = None, *, callback: Callback | None = None) -> np.ndarray:
        """Do `fit`, and return the images' topic weights."""
        return self.fit(images, callback=callback).weights_.copy()

    @property
    def _n_features_out(self) -> int:
        return len(self.model_.components_)

    def validate(
        self, searches: Iterable[Any], background: Any, *, n_hits: int = 5, max_topics: int | None = None
    ) -> Self:
        """Choose the topics that best tell the first hits of `searches` from `background`.

        `validation_set` and `pick_topics` explain the arguments. `max_topics` is 3 by default, but 1 for `TsiPLSA`,
        whose weights already pool related topics.
        """
        check_is_fitted(self)
        if max_topics is None:
            max_topics = 1 if isinstance(self.model_, TsiPLSA) else 3
        images, labels = validation_set(searches, background, n_hits=n_hits)
        choice = pick_topics(self._weights(images), labels, max_topics=max_topics)
        self.choose(*choice.topics, threshold=choice.threshold).validation_ = choice
        return self

    def choose(self, *topics: int, threshold: float | None = None) -> Self:
        """Choose topics yourself, and their joint weight above which an image counts as the category.

        By default, that is the weight that best splits the training images into two groups.
        """
        check_is_fitted(self)
        for topic in topics:
            check_topic(topic, len(self.model_.components_))
        chosen = tuple(dict.fromkeys(map(int, topics)))
        if threshold is None:
            threshold = _best_split(joint_weight(self.weights_, chosen))
        check_number(threshold, "threshold", 0)
        self.topics_, self.threshold_, self.validation_ = chosen, float(threshold), None
        return self

    def transform(self, images: Iterable[Any] | Regions) -> np.ndarray:
        """Return each image's topic weights, of shape (n, n_topics), which sum to 1.

        With "plsa" and "abs" they are the shares of the image's words that each topic explains. With "tsi" they are
        made for ranking, and are much flatter than a posterior. None is the chance that the image shows the topic.
        """
        return self._weights(images)

    def score_samples(self, images: Iterable[Any] | Regions) -> np.ndarray:
        """Return the chosen topics' joint weight in each image."""
        check_is_fitted(self)
        if not self.topics_:
            raise ValueError("No topic is chosen yet: call validate or choose.")
        return joint_weight(self._weights(images), self.topics_)

    def predict(self, images: Iterable[Any] | Regions) -> np.ndarray:
        """Return whether each image shows the chosen category."""
        return self.score_samples(images) > self.threshold_

    def rank(self, images: Iterable[Any] | Regions) -> np.ndarray:
        """Return the images' positions, from most to least like the chosen category. Ties keep their order."""
        return np.argsort(-self.score_samples(images), kind="stable")

    def strongest(self, weights: np.ndarray) -> np.ndarray:
        """Given `transform`'s result, return each image's strongest chosen topic, or of all if none is chosen."""
        check_is_fitted(self)
        weights, n_topics = np.asarray(weights), len(self.model_.components_)
        if weights.ndim != 2 or weights.shape[1] != n_topics:
            raise ValueError(f"weights must have shape (n, {n_topics}), not {weights.shape}.")
        topics = np.array(self.topics_ or range(n_topics))
        return topics[weights[:, topics].argmax(axis=1)]

    def locate(self, images: Iterable[Any] | Regions, *, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the box of each image's `strongest` topic: (n, 4), as x0, y0, x1, y1 in pixels.

        `weights` is `transform`'s result, if it is at hand.
        """
        regions = self._regions(images)
        if not isinstance(self.model_, TsiPLSA):
            raise ValueError(f'{type(self.model_).__name__} finds no boxes; fit with model="tsi".')
        topics = self.strongest(self._weights(regions) if weights is None else weights)
        if len(topics) != len(regions):
            raise ValueError(f"There are {len(regions)} images, but weights for {len(topics)}.")
        boxes = np.empty((len(regions), 4), np.float32)
        for topic in np.unique(topics).tolist():
            boxes[topics == topic] = self.model_.locate(regions[topics == topic], topic)
        return boxes

    def _weights(self, images: Iterable[Any] | Regions) -> np.ndarray:
        """As an array, whatever scikit-learn's `transform_output` is."""
        regions = self._regions(images)
        return np.asarray(self.model_.transform(regions))

    def _regions(self, images: Iterable[Any] | Regions) -> Regions:
        check_is_fitted(self)
        return images if isinstance(images, Regions) else self.words_.transform(images)

    def _export(self) -> dict[str, Any]:
        check_is_fitted(self)
        state = {name: getattr(self, f"{name}_") for name in ("words", "model", "weights", "topics", "threshold")}
        if self.validation_:
            state |= {"area": self.validation_.area, "areas": self.validation_.areas}
        return state

    def _restore(self, state: Mapping[str, Any]) -> None:
        check_choice(self.model, "model", *_MODELS)
        self.words_, self.model_ = state["words"], state["model"]
        if not isinstance(self.words_, VisualWords) or not isinstance(self.model_, TopicModel):
            raise ValueError("The saved parts are not a vocabulary and a topic model.")
        n_topics, n_words = self.model_.components_.shape
        if n_words != len(self.words_.vocabulary_):
            raise ValueError("The saved topics do not fit the saved vocabulary.")
        self.weights_ = checked_probabilities(state, "weights", (None, n_topics))
        check_number(state["threshold"], "The saved threshold", 0)
        self.choose(*state["topics"], threshold=state["threshold"])
        if "area" in state:
            areas = checked_array(state, "areas", (n_topics,), np.float64)
            for area in (state["area"], areas.min(), areas.max()):
                check_number(area, "A saved area", 0, 1.001)
            self.validation_ = TopicChoice(self.topics_, self.threshold_, float(state["area"]), areas)
        check_names(state, self._export())


def _best_split(scores: np.ndarray) -> float:
    """Otsu's threshold: the one with the most variance between the two groups."""
    scores, below = np.sort(scores), np.arange(1, len(scores))
    if not len(below):
        return 0.5
    last = np.argmax(np.cumsum(scores - scores.mean())[:-1] ** 2 / (below * (len(scores) - below)))
    return float(scores[last : last + 2].mean())
