"""Words and sentences as vectors, from a pretrained language model."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from ... import _kernels, _limits
from ..._optional import require
from ..._parallel import in_parallel
from ..._progress import progress_bar
from ...exceptions import LeftOutWarning
from .base import Encoder, Settings, chosen_layers
from .network import Network, load_network, restoring_threads, running

_TOKENS_A_BATCH = 512
_TOKENS_A_GPU_BATCH = 16_384
_USUAL_LIMIT = 512  # tokens, for a model that states none


class TextEncoder(Encoder):
    """Turn words or sentences into vectors, with a pretrained model from Hugging Face.

    It needs the ``pretrained`` extra. The model is downloaded on first use, and is then kept in Hugging Face's cache.
    Nothing is learnt: `fit` only fixes the model's revision and the settings, and `transform` works without it.

    Parameters
    ----------
    model : str or path-like, default="sentence-transformers/all-mpnet-base-v2"
        A name on the Hugging Face Hub, or a folder. The default knows English only.
    revision : str, optional
        A branch, tag or commit of the Hub. By default, the one in the cache, or else the newest.
    layers : int or sequence of int, optional
        The layers that give features, by default all: 0 is the tokens' embedding, and -1 the last layer. The mean of
        the earlier half of them stands beside that of the later half. -1 alone gives the usual sentence embedding.
    device : str, optional
        A device of PyTorch. By default the GPU, if there is one.
    n_threads : int, optional
        By default, all that are allowed. It does not change the result.
    verbose : bool, default=False
        Show a progress bar while encoding. A download always shows one.

    Attributes
    ----------
    model_, revision_ : str
        The model's name and commit, or its folder and a digest of its weights. `save` records these, and no weights.
    layers_ : tuple of int
    n_features_out_ : int

    Examples
    --------
    >>> TextEncoder().fit_transform(["love", "a rainy Monday"]).shape  # doctest: +SKIP
    (2, 1536)
    """

    _kind = "text"

    def __init__(
        self,
        model: str | os.PathLike[str] = "sentence-transformers/all-mpnet-base-v2",
        *,
        revision: str | None = None,
        layers: int | Sequence[int] | None = None,
        device: str | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.model = model
        self.revision = revision
        self.layers = layers
        self.device = device
        self.n_threads = n_threads
        self.verbose = verbose

    def transform(self, texts: Iterable[str]) -> np.ndarray:
        """Return the features, as float32 of shape (n_texts, n_features). Equal texts are encoded once."""
        texts, settings = _checked_texts(texts), self._current_settings()
        network = load_network("text", settings.model, settings.revision, self.device)
        _limits.check_memory(4 * len(texts) * settings.n_features, "Keeping the features", "Pass fewer texts a call.")
        rows_of = defaultdict(list)  # for each sequence of tokens, the texts that have it
        for row, tokens in enumerate(_tokenise(network, texts)):
            rows_of[tokens].append(row)
        batches = list(_batches(rows_of, _TOKENS_A_BATCH if network.device.type == "cpu" else _TOKENS_A_GPU_BATCH))
        threads = _kernels.thread_count(self.n_threads, useful=len(batches))
        out = np.empty((len(texts), settings.n_features), np.float32)
        with (
            progress_bar("Encoding", len(texts), "text", self.verbose) as advance,
            restoring_threads(),
            closing(in_parallel(partial(_encode, settings, self.device), batches, threads)) as results,
        ):
            for batch, vectors in zip(batches, results, strict=True):
                for tokens, vector in zip(batch, vectors, strict=True):
                    out[rows_of[tokens]] = vector
                advance(sum(len(rows_of[tokens]) for tokens in batch))
        return out

    def _summary(self) -> str:
        halves = ", averaged over the earlier and over the later half of them" * (len(self.layers_) > 2)
        return f"the pooled outputs of {self._layers_named()}{halves}"

    def _settings_for(self, name: str, network: Network) -> Settings:
        with running():
            states = network.states(input_ids=_tokenise(network, ["a"]))
            layers = chosen_layers(range(len(states)) if self.layers is None else self.layers, len(states) - 1)
            return Settings(name, network.revision, layers, _vectors(network, states, layers).shape[1])


def _checked_texts(texts: Any) -> list[str]:
    if isinstance(texts, str | bytes | Mapping) or hasattr(texts, "columns") or not isinstance(texts, Iterable):
        raise TypeError(f"Expected several texts, such as a list or a column, not a {type(texts).__name__}.")
    texts = list(texts)
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise TypeError(f"Text {number} is {text!r}, which is not a string.")
        if not text.strip():
            raise ValueError(f"Text {number} is blank.")
    return [str(text) for text in texts]


def _tokenise(network: Network, texts: list[str]) -> list[tuple[int, ...]]:
    """Each text's tokens, as far as the model can read."""
    tokenizer = network.preparer
    if not texts:
        return []
    sequences = tokenizer(texts, return_attention_mask=False, return_token_type_ids=False, verbose=False)["input_ids"]
    # Some models keep their first two positions for padding.
    limit = min(tokenizer.model_max_length, getattr(network.module.config, "max_position_embeddings", _USUAL_LIMIT) - 2)
    if long := [tokens for tokens in sequences if len(tokens) > limit]:
        message = f"The model reads {limit} tokens of a text, so it left out the end of {len(long):,} of the texts."
        warnings.warn(message, LeftOutWarning, stacklevel=4)
        for tokens in long:
            del tokens[limit - 1 : -1]  # The last token marks the end.
    return [tuple(tokens) for tokens in sequences]


def _batches(sequences: Iterable[tuple[int, ...]], n_tokens: int) -> Iterator[list[tuple[int, ...]]]:
    """Sequences of one length go together, so that no time is spent on padding."""
    by_length = defaultdict(list)
    for tokens in sequences:
        by_length[len(tokens)].append(tokens)
    for length, group in by_length.items():
        step = max(1, n_tokens // length)
        yield from (group[start : start + step] for start in range(0, len(group), step))


def _encode(settings: Settings, device: str | None, batch: list[tuple[int, ...]]) -> np.ndarray:
    network = load_network("text", settings.model, settings.revision, device)
    with running():
        return _vectors(network, network.states(input_ids=batch), settings.layers)


def _vectors(network: Network, states: list[Any], layers: tuple[int, ...]) -> np.ndarray:
    """The mean of the earlier half of these layers, beside that of the later half.

    Together the layers predict ratings far better than the last one does, and two means keep nearly all of that gain.
    """
    torch = require("torch")
    gathered = {"first": slice(1), "last": slice(-1, None), "all": slice(None)}[network.pooling]
    # Only the last layer was trained to gather the meaning in one token.
    sums = [states[layer][:, gathered if layer == len(states) - 1 else slice(None)].sum(1) for layer in layers]
    halves = torch.nn.functional.normalize(torch.stack(sums), dim=2).tensor_split(min(2, len(layers)))
    return torch.cat([half.mean(0) for half in halves], dim=1).cpu().numpy()
