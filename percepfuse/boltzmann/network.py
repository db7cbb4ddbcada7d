"""A machine's parameters, in the layout that the kernels use (see src/boltzmann/layout.h)."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, get_args

import numpy as np

from .. import _kernels, _limits
from .._kernels import _boltzmann as core
from .._state import checked_array

SIDE = core.SIDE
MANY_ROWS = 256  # From this many rows up, the threads split the rows between them. Below it, they split each layer.
Precision = Literal["auto", "float32", "low"]
PRECISIONS = get_args(Precision)

_LEAST_WEIGHTS_FOR_LOW_PRECISION = 1 << 14  # below this, converting costs more than it saves
_ROUNDING_ERROR = 0.02  # the most that rounding may move a unit's input, as an SD in logits or in σ
_LOOKUP_WEIGHTS = 1 << 24  # A larger layer gets no look-up tables, since they take up to 13 bytes a weight.
_CACHED_WEIGHTS = 1 << 21
_LINEAR_LIMIT = 0.9995
_LARGEST_SAVED = 2e6  # No true gain or SD in a saved model is larger, since a variance is at least 1e-6.


def n_blocks(n: int) -> int:
    return -(-n // SIDE)


def count_weights(sizes: Sequence[int]) -> int:
    return sum(int(a) * int(b) for a, b in pairwise(sizes))


def zero_blocks(n_below: int, n_above: int, *leading: int) -> np.ndarray:
    """A zero matrix stored in blocks. A row has an odd number, so that a column's blocks use different cache sets."""
    return core.zeros((*leading, n_blocks(n_below), n_blocks(n_above) | 1, SIDE, SIDE))


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line."""
    copy = core.zeros(array.shape)
    copy[:] = array
    return copy


def to_blocks(matrix: np.ndarray) -> np.ndarray:
    blocks = zero_blocks(*matrix.shape)
    rows, columns = blocks.shape[:2]
    padded = np.zeros((rows * SIDE, columns * SIDE), np.float32)
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    blocks[:] = padded.reshape(rows, SIDE, columns, SIDE).swapaxes(1, 2)
    return blocks


def from_blocks(blocks: np.ndarray, n_below: int, n_above: int) -> np.ndarray:
    """A copy of the first `n_below` rows and `n_above` columns, as a plain matrix."""
    used = blocks[: n_blocks(n_below), : n_blocks(n_above)]
    return used.swapaxes(1, 2).reshape(len(used) * SIDE, -1)[:n_below, :n_above].copy()


class Layer:
    """A layer's units. `bias`, `offset`, `gain` and `sd` are views of `units`, without its padding."""

    def __init__(self, n: int) -> None:
        self.n = n
        self.units = core.zeros((4, n_blocks(n) * SIDE))

    bias = property(lambda self: self.units[0, : self.n])
    offset = property(lambda self: self.units[1, : self.n])
    gain = property(lambda self: self.units[2, : self.n])
    sd = property(lambda self: self.units[3, : self.n])

    @classmethod
    def of(cls, gaussian: np.ndarray, offset: np.ndarray | float = 0.0, on: np.ndarray | bool = True) -> "Layer":
        """Units with zero bias. The Gaussian ones have unit variance and no offset."""
        layer = cls(len(gaussian))
        layer.offset[:], layer.gain[:], layer.sd[:] = np.where(gaussian, 0, offset), on, gaussian
        return layer

    @classmethod
    def hidden(cls, n_binary: int, n_linear: int = 0, *, centred: bool = True) -> "Layer":
        _limits.HIDDEN_UNITS.check(n_linear + n_binary, "A hidden layer")
        return cls.of(np.arange(n_linear + n_binary) < n_linear, 0.5 * centred)

    @property
    def n_gaussian(self) -> int:
        return int(np.count_nonzero(self.sd))

    def log_normalisers(self) -> np.ndarray:
        """½ log 2πσ² for each Gaussian unit that is on, and 0 for the others."""
        counts = (self.sd > 0) & (self.gain > 0)
        return np.where(counts, 0.5 * np.log(2 * np.pi / np.where(counts, self.gain.astype(float), 1)), 0)

    def log_own_terms(self, x: np.ndarray) -> np.ndarray:
        """Minus the part of the energy that each unit has by itself, at the values `x`."""
        bias = self.bias.astype(float)
        return np.where(self.sd > 0, -0.5 * (x - bias) ** 2, bias * x) * self.gain

    def log_sums(self, inputs: np.ndarray) -> np.ndarray:
        """The log of the sum, or integral, over each unit's states given its input."""
        bias = self.bias.astype(float)
        sums = (bias + inputs / 2) * inputs
        if self.n_gaussian < self.n:
            sums = np.where(self.sd > 0, sums, np.logaddexp(0, bias + inputs) - self.offset * inputs)
        return sums * self.gain + self.log_normalisers()


def _is_fine(layer: Layer, steps: np.ndarray, n_roundings: float) -> bool:
    """Whether each unit's input stays accurate as a sum of `n_roundings` terms, each rounded to the unit's step."""
    errors = steps.ravel()[: layer.n] * np.sqrt(n_roundings / 12)
    return bool((errors <= _ROUNDING_ERROR * np.where(layer.sd > 0, layer.sd, 1)).all())


@dataclass
class Network:
    """Layers, the visible one first, and the blocked weights between them.

    Linear (Gaussian) hidden units come first in their layer. Whoever changes the arrays calls `changed`.
    """

    layers: list[Layer]
    blocks: list[np.ndarray]
    cache: dict[Any, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def start(cls, layers: list[Layer], rng: np.random.Generator) -> "Network":
        """Small uniform weights."""
        blocks = []
        for below, above in pairwise(layers):
            weights = zero_blocks(below.n, above.n)
            spread = min(0.2, (below.n + above.n) ** -0.5)
            steps = np.float32(spread / 65536) * (below.units[2] > 0).reshape(-1, 1, SIDE, 1)
            whole = rng.integers(2**64, size=weights.size // 4, dtype=np.uint64).view(np.int16)
            np.multiply(whole.reshape(weights.shape), steps, out=weights)
            weights[:, n_blocks(above.n) :] = 0
            weights[:, n_blocks(above.n) - 1, :, (above.n - 1) % SIDE + 1 :] = 0
            blocks.append(weights)
        return cls(layers, blocks)

    @property
    def sizes(self) -> list[int]:
        return [layer.n for layer in self.layers]

    @property
    def n_weights(self) -> int:
        return count_weights(self.sizes)

    def weights(self, level: int) -> np.ndarray:
        """A copy of the weights between layers `level` and `level + 1`."""
        return from_blocks(self.blocks[level], *self.sizes[level : level + 2])

    def plain_biases(self) -> list[np.ndarray]:
        """Each layer's biases, for the energy without centring."""
        biases = [layer.bias.astype(float) for layer in self.layers]
        for level, (below, above) in enumerate(pairwise(self.layers)):
            weights = self.weights(level)
            biases[level] -= weights @ above.offset.astype(float)
            biases[level + 1] -= below.offset.astype(float) @ weights
        return biases

    def boosted(self, boost: float) -> "Network":
        """A copy of an RBM whose hidden units get `boost` times their input."""
        visible, hidden = deepcopy(self.layers)
        visible.gain[:] *= boost
        return Network([visible, hidden], self.blocks)

    def changed(self) -> None:
        self.cache.clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.export(),)

    def is_low(self, precision: Precision) -> bool:
        return precision == "low" or (precision == "auto" and self.n_weights >= _LEAST_WEIGHTS_FOR_LOW_PRECISION)

    def bind(self, **options: Any) -> core.Machine:
        """A new view of the arrays for the kernels."""
        units = [layer.units for layer in self.layers]
        return core.Machine(_kernels.instruction_set, self.sizes, units, self.blocks, **options)

    def machine(
        self, precision: Precision = "float32", *, n_free: int = 0, on_planes: bool = False, n_threads: int = 1
    ) -> core.Machine:
        """A cached view for inference.

        In low precision it only samples: clamped chains, `n_free` free ones, or chains `on_planes`.
        """
        low = self.is_low(precision)
        # Look-up tables too large for the processor's cache pay off only when many rows share them.
        visible_tables = low and n_free >= (1 if self.blocks[0].size < _CACHED_WEIGHTS else MANY_ROWS)
        key = (_kernels.instruction_set, low, visible_tables, on_planes)
        if key not in self.cache:
            forms = self._integer_products(visible_tables) if low else {}
            if on_planes:  # The visible layer then hears means too, which are no bits.
                forms = {form: [pair for pair in pairs if 0 not in pair] for form, pairs in forms.items()}
            self.cache[key] = self.bind(paired=low, n_threads=n_threads, **forms)
        return self.cache[key]

    def binary_downwards(self) -> list[tuple[int, int]]:
        """Each binary layer's number, with that of the layer below."""
        return [(level, level - 1) for level, layer in enumerate(self.layers) if level and not layer.n_gaussian]

    def _integer_products(self, visible_tables: bool) -> dict[str, list[tuple[int, int]]]:
        """The products from binary layers for which 16-bit sums, or else 8-bit weights, are fine enough."""
        bits = _kernels.INSTRUCTION_SETS[_kernels.instruction_set][1]
        tables, in_bytes = [], []
        for level, blocks in enumerate(self.blocks if bits else ()):
            sizes, fits = np.abs(blocks), (level or visible_tables) and blocks.size <= _LOOKUP_WEIGHTS
            for pair, axes in (((level, level + 1), (0, 2)), ((level + 1, level), (1, 3))):
                source, target = (self.layers[number] for number in pair)
                if source.n_gaussian:
                    continue
                if fits and source.n <= 1 << 15 and _is_fine(target, sizes.sum(axis=axes) / 65536, source.n / bits):
                    tables.append(pair)
                elif pair[1] == level and _is_fine(target, sizes.max(axis=1).max(axis=2) / 127, source.n / 4):
                    in_bytes.append(pair)
        return {"tables": tables, "in_bytes": in_bytes}

    def move_offsets(self, level: int, shift: np.ndarray, boosts: Sequence[float]) -> None:
        """Add `shift` to a hidden layer's offsets, and make up for it in its neighbours' biases."""
        self.layers[level].offset[:] += shift
        padded = np.zeros((n_blocks(len(shift)), SIDE), np.float32)
        padded.flat[: len(shift)] = shift
        below = np.einsum("abij,bj->ai", self.blocks[level - 1][:, : len(padded)], padded)
        self.layers[level - 1].units[0] += boosts[level - 1] * below.ravel()
        if level < len(self.blocks):
            above = self.layers[level + 1]
            sums = np.einsum("abij,ai->bj", self.blocks[level], padded)
            above.bias[:] += boosts[level + 1] * sums.ravel()[: above.n]

    def bound_linear_weights(self) -> None:
        """Keep the density normalisable: with U the linear units' weights, U' Σ⁻¹ U needs eigenvalues below 1."""
        visible, k = self.layers[0], self.layers[1].n_gaussian
        if not k or not visible.n_gaussian:
            return
        U = from_blocks(self.blocks[0], visible.n, k).astype(float)
        values, vectors = np.linalg.eigh(np.einsum("ik,il->kl", U * (visible.gain * (visible.sd > 0))[:, None], U))
        if values[-1] > _LINEAR_LIMIT:
            shrink = (vectors * np.sqrt(_LINEAR_LIMIT / np.maximum(values, _LINEAR_LIMIT))) @ vectors.T
            change = to_blocks(np.einsum("ik,kl->il", U, shrink) - U)[:, : n_blocks(k)]
            self.blocks[0][:, : n_blocks(k)] += change
            self.changed()

    def export(self) -> dict[str, Any]:
        return {
            "layers": [{"units": layer.units[:, : layer.n].copy()} for layer in self.layers],
            "couplings": [{"weights": self.weights(level)} for level in range(len(self.blocks))],
        }

    @classmethod
    def restore(cls, state: Mapping[str, Any]) -> "Network":
        layers: list[Layer] = []
        for saved in state["layers"]:
            units = checked_array(saved, "units", (4, None), np.float32)
            layer = Layer(units.shape[1])
            layer.units[:, : layer.n] = units
            if not layer.n or (units[1:] < 0).any() or (layer.offset >= 1).any():
                raise ValueError("A saved layer has no units, or an offset, gain or SD out of range.")
            if (units[2:] > _LARGEST_SAVED).any() or (layers and not (layer.gain == 1).all()):
                raise ValueError("A saved layer has a gain or SD out of range.")
            layers.append(layer)
        if not len(layers) - 1 == len(state["couplings"]) >= 1:
            raise ValueError("The saved layers and weights do not make a machine.")
        shapes = zip(state["couplings"], pairwise(layer.n for layer in layers), strict=True)
        return cls(layers, [to_blocks(checked_array(saved, "weights", shape, np.float32)) for saved, shape in shapes])
