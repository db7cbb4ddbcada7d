"""What the three topic models share."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from .._validation import check_count, check_number, checked_array
from ..features.regions import Regions


class TopicModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A model whose `components_` are P(word | topic)."""

    n_topics: int
    max_iter: int
    tol: float
    n_init: int
    smoothing: float
    tempering: float
    random_state: Any
    n_threads: int | None
    verbose: bool
    components_: np.ndarray
    history_: np.ndarray

    @property
    def n_iter_(self) -> int:
        """The number of iterations of the run that was kept."""
        return len(self.history_)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def top_words(self, n: int = 10, vocabulary: Any = None) -> np.ndarray:
        """Return each topic's likeliest words, the likeliest first.

        Parameters
        ----------
        n : int, default=10
            How many for each topic.
        vocabulary : array-like of shape (n_words,), optional
            The words' names, such as ``CountVectorizer.get_feature_names_out()``. By default, the column names of
            the training table if it had any, and otherwise the words' numbers.

        Returns
        -------
        ndarray of shape (n_topics, min(n, n_words))
        """
        check_is_fitted(self)
        check_count(n, "n")
        order = np.argsort(-self.components_, axis=1, kind="stable")[:, :n]
        names = getattr(self, "feature_names_in_", None) if vocabulary is None else np.asarray(vocabulary)
        if names is None:
            return order
        if names.shape != self.components_.shape[1:]:
            raise ValueError(f"vocabulary must list the model's {self.components_.shape[1]} words in order.")
        return names[order]

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-likelihood of each document."""
        raise NotImplementedError

    def score(self, X: Any, y: None = None) -> float:
        """Return the sum of `score_samples`."""
        return float(self.score_samples(X).sum())

    @staticmethod
    def _perplexity(likelihoods: np.ndarray, n_tokens: float) -> float:
        if not n_tokens:
            raise ValueError("The documents hold no word that the model knows, so they have no perplexity.")
        return float(np.exp(-likelihoods.sum() / n_tokens))

    def _check_settings(self) -> None:
        for name in ("n_topics", "max_iter", "n_init"):
            check_count(getattr(self, name), name)
        check_number(self.tol, "tol", 0)
        check_number(self.smoothing, "smoothing", 0, 1e6)
        check_fraction(self.tempering, "tempering", least=0.01)

    def _check_regions(self, regions: Any, *, reset: bool) -> None:
        if not reset:
            check_is_fitted(self)
        if not isinstance(regions, Regions):
            raise TypeError(
                f"{type(self).__name__} needs to know where the words lie: pass Regions, from VisualWords.transform "
                f"or Regions.from_images, not {type(regions).__name__}."
            )
        if not len(regions) or (reset and not len(regions.words)):
            raise ValueError(f"There are no {'regions in these images' if len(regions) else 'images'}.")
        if not reset and regions.n_words != self.components_.shape[1]:
            raise ValueError(
                f"The regions have a vocabulary of {regions.n_words} words, but the model was fitted with "
                f"{self.components_.shape[1]}."
            )

    def _export(self) -> dict[str, Any]:
        check_is_fitted(self)
        return {"history": self.history_}

    def _restore(self, state: Mapping[str, Any]) -> None:
        self._check_settings()
        self.history_ = checked_array(state, "history", (None,), np.float64)


def check_topic(topic: Any, n_topics: int) -> None:
    if not isinstance(topic, Integral) or not 0 <= int(topic) < n_topics:
        raise ValueError(f"There is no topic {topic!r}: the topics are 0 to {n_topics - 1}.")


def check_fraction(value: Any, name: str, least: float = 0) -> None:
    if not isinstance(value, Real) or not least <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from {least:g} to 1, not {value!r}.")


def checked_probabilities(state: Mapping[str, Any], key: str, shape: tuple[int | None, ...]) -> np.ndarray:
    """Return the float32 array ``state[key]``, or raise ValueError unless each ``array[i]`` is a distribution."""
    array = checked_array(state, key, shape, np.float32)
    if (array < 0).any() or not np.allclose(array.reshape(len(array), -1).sum(axis=1, dtype=float), 1, atol=1e-3):
        raise ValueError(f"The saved array {key!r} does not hold probabilities.")
    return array
