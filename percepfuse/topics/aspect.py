"""What pLSA and ABS-pLSA share: each is a distribution over terms for each topic, and a mixture for each document."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from .._limits import check_memory
from .._state import checked_array
from .._validation import check_number
from .base import TopicModel
from .em import Corpus, Settings

_PARTS = 4


class AspectModel(TopicModel):
    """A subclass turns its input into counts of terms, and fits their probabilities."""

    _KEPT = ("damping", "mixture_smoothing", "tempering")
    mixture_smoothing: float
    _seen: np.ndarray  # for each word, whether the training set held it

    def _counts(self, X: Any, *, reset: bool) -> Any:
        """Check `X`, and return it as a CSR matrix of documents by terms."""
        raise NotImplementedError

    def _topics(self) -> np.ndarray:
        """Return P(term | topic), of shape (n_topics, n_terms)."""
        raise NotImplementedError

    def transform(self, X: Any) -> np.ndarray:
        """Return P(topic | document), by EM with the topics held fixed ("folding in").

        Words that the training set lacked are ignored. An empty document gets equal weights.

        Parameters
        ----------
        X
            As for `fit`.

        Returns
        -------
        ndarray of shape (n, n_topics), float32
        """
        return self._known(X).fold_in(self._topics())

    def score_samples(self, X: Any) -> np.ndarray:
        """Return the log-likelihood of each document's known words, under its folded-in mixture."""
        return self._log_likelihoods(X, None)[0]

    def score(self, X: Any, y: None = None) -> float:
        """Return the log-likelihood of the known words, each under a mixture that was folded in without it.

        Each document's words are dealt into four parts, the same way at every call, and each part is scored given the
        other three. So, unlike the sum of `score_samples`, it does not grow with every added topic.
        """
        counts, topics, total = self._known_counts(X), self._topics(), 0.0
        if not counts.has_canonical_format:
            counts = counts.copy()
            counts.sum_duplicates()
        # A weight that is no whole number is dealt out in equal pieces of about 1.
        pieces = np.maximum(np.rint(counts.data), 1).astype(np.int64)
        left, rng = pieces, np.random.default_rng(0)

        def corpus(taken: np.ndarray) -> Corpus:
            values = (counts.data * (taken / pieces)).astype(np.float32)
            return self._folding(sparse.csr_array((values, counts.indices, counts.indptr), counts.shape))

        for n_parts in range(_PARTS, 0, -1):
            part = rng.binomial(left, 1 / n_parts)
            total += corpus(part).log_likelihoods(corpus(pieces - part).fold_in(topics), topics).sum()
            left = left - part
        return float(total)

    def perplexity(self, X: Any, given: Any = None) -> float:
        """Return exp(-log-likelihood a word), over the words that the training set held. Lower is better.

        Parameters
        ----------
        X
            As for `fit`.
        given : optional
            Other words of the same documents, to fold the mixtures in on. By default they are folded in on `X`
            itself, which flatters models with more topics.
        """
        return self._perplexity(*self._log_likelihoods(X, given))

    def _log_likelihoods(self, X: Any, given: Any) -> tuple[np.ndarray, float]:
        corpus = self._known(X)
        mixtures = (corpus if given is None else self._known(given)).fold_in(self._topics())
        if len(mixtures) != corpus.n_documents:
            raise ValueError(f"X has {corpus.n_documents} documents, but given has {len(mixtures)}.")
        return corpus.log_likelihoods(mixtures, self._topics()), corpus.n_tokens

    def _known(self, X: Any) -> Corpus:
        return self._folding(self._known_counts(X))

    def _known_counts(self, X: Any) -> Any:
        counts = self._counts(X, reset=False)
        if not self._seen.all():
            counts = counts.copy()
            counts.data *= self._seen[counts.indices // (counts.shape[1] // len(self._seen))]
        return counts

    def _folding(self, counts: Any) -> Corpus:
        # Folding in uses neither max_iter nor tol.
        return self._corpus(counts, len(self.components_), max_iter=0, tol=0)

    def _corpus(self, counts: Any, n_topics: int, max_iter: int, tol: float) -> Corpus:
        n_documents, n_terms = counts.shape
        # The kernel pads the topics. A fit also holds its start, its result and the best so far.
        n_bytes = (n_documents + n_terms) * (int(n_topics) + 8) * (16 if max_iter else 8) + 16 * counts.nnz
        check_memory(n_bytes, f"A model of {n_topics:,} topics on {n_documents:,} documents by {n_terms:,} terms")
        tempering, smoothing = self._fitted["tempering"], self._fitted["mixture_smoothing"]
        return Corpus(counts, Settings(max_iter, tol, tempering, smoothing, self.n_threads))

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number(self.mixture_smoothing, "mixture_smoothing", 0, 1e6)

    def _export(self) -> dict[str, Any]:
        return super()._export() | {"seen": self._seen}

    def _restore_parameters(self, state: Mapping[str, Any]) -> None:
        self._seen = checked_array(state, "seen", (None,), np.bool_)
