"""Training a coupled machine's hidden units, beside a normal distribution that was fitted first.

Rounds of contrastive divergence run on rows whose gaps the machine itself has drawn. The hidden units then come to
account for some of the covariance, so between rounds the basis is stretched until the machine's is the normal's again.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._progress import Advance, Monitor
from ...imputation.normal.distribution import Normal, symmetric
from ...imputation.patterns import Patterns
from ..columns import Columns
from ..fitting import given_settings
from ..inference import Sampler
from ..network import Layer, Network, to_blocks
from ..training import Settings, Training, shuffled_epochs, whole
from .energy import Coupling
from .gaps import completions
from .moments import free_moments

MOST_VISIBLE = 64  # principal components that the hidden units see
_NARROW = 64  # The units of each layer that train first. On rating tables, more take longer and learn no more.
_ROUND = 50  # updates
_ROUNDS_A_COMPLETION = 4
_COMPLETING_SWEEPS = 8
_COMPLETING_WORK = 3e5  # Where rows' gaps, cubed, pass this, a completion has to last for more rounds.
_COPIES = 2  # of a small table, each with its own draws, so that the weights cannot learn one draw's noise
_WIDE_WORK = 1.5e4  # weights times updates for each row, once all units train
_ADAM_RATE, _MOMENTUM_RATE = 0.03, 0.2
_PRIOR_PRECISION = 2
_COLUMN_PRIOR = 3  # times the learning rate and the weight decay: what an update takes from the leading component
_ACTIVE_UNITS = 4  # of the first layer, at the start
_MOST_SPREAD = 6  # The visible units' variance in any direction. With more, chains would cross between modes slowly.
_LARGEST_PARAMETER = 50  # Beyond this weight or bias, a learning rate that the user set has diverged.
_RESUMED_PACE = 0.2


@dataclass
class Learning:
    """One call of `fit` or `partial_fit`, on the standardised table `Z`."""

    machine: Any
    Z: np.ndarray
    rng: np.random.Generator
    monitor: Monitor
    coupling: Coupling

    def fit(self, sizes: list[int]) -> Training:
        """Train a network with binary layers of these sizes: first a narrow part of it, and then the whole."""
        n, k = len(self.Z), self.coupling.basis.shape[1]
        narrow = [Layer.hidden(min(size, _NARROW), centred=self.machine.centring) for size in sizes or [1]]
        network = Network.start([Layer.of(np.ones(k, bool)), *narrow], self.rng)
        if not sizes:
            network.blocks[0][:] = 0
            return self._training(network)
        # A row bears about one update. Past some thousand rows, the updates grow only with their root.
        n_updates = self._n_updates(min(1.2 * n, max(1200, 27 * n**0.5), 6000))
        self._aim(network, min(1, n_updates / 600) ** 0.5)
        training = self._train(network, n_updates, "Training")
        if network.sizes[1:] != sizes:
            network = _widened(network, [Layer.hidden(size, centred=self.machine.centring) for size in sizes], self.rng)
            self._stretch(self._free_moments(network, 128, 12)[1], self._most_spread)
            n_wide = self._n_updates(min(n_updates / 4, _WIDE_WORK * n / network.n_weights))
            training = self._train(network, n_wide, "All units")
        self._finish(training)
        return training

    def resume(self, training: Training, has_binary: bool) -> None:
        """Take the rows into the normal's moments, and train on them for one epoch."""
        rows = self._completed(training.network, np.arange(len(self.Z)), 1)
        normal = _updated(self.coupling.normal, rows, ~np.isnan(self.Z))
        self.coupling = Coupling(normal, self.coupling.basis).with_spread(self.coupling.spread)
        if not has_binary:
            return
        n_updates = -(-len(rows) // training.settings.batch_size)
        with self.monitor.stage("Training", n_updates, "update") as advance:
            self._rounds(training, n_updates, advance, anneal=False)
        self._finish(training)

    def _n_updates(self, automatic: float) -> int:
        machine = self.machine
        per_epoch = -(-len(self.Z) // machine.batch_size)
        return int(np.ceil(automatic)) if machine.n_epochs == "auto" else int(machine.n_epochs) * per_epoch

    def _aim(self, network: Network, strength: float) -> None:
        """Point each unit of the first layer at a row, and make it seldom on.

        At zero weights nothing would move, since the normal already explains all that weak units could.
        """
        layer, rows = network.layers[1], self.Z[self.rng.integers(len(self.Z), size=network.sizes[1])]
        weights = self.coupling.visible(self.coupling.normal.draw(rows, self.rng.standard_normal(rows.shape))).T
        weights /= np.maximum(np.linalg.norm(weights, axis=0), 1e-6)
        chance = min(0.5, _ACTIVE_UNITS / layer.n)
        # The units should start by explaining at most half of the variance in any direction.
        length = strength * min(1.2, (2 * chance * (1 - chance)) ** -0.5 / max(np.linalg.norm(weights, 2), 1))
        layer.bias[:] = np.log(chance / (1 - chance)) - length**2 * (0.5 - chance)
        layer.offset[:] = round(64 * chance) / 64 if self.machine.centring else 0
        network.blocks[0][:] = to_blocks(length * weights)

    def _training(self, network: Network) -> Training:
        machine, size = self.machine, int(min(self.machine.batch_size, len(self.Z)))
        rate, decay, adam = machine.learning_rate, machine.weight_decay, machine.optimizer != "momentum"
        if rate == "auto":
            rate = _ADAM_RATE if adam else _MOMENTUM_RATE * (1 - machine.momentum)
            rate *= min(1, size / 128) ** 0.5 * min(1, _NARROW / max(network.sizes))
        decay = _PRIOR_PRECISION / len(self.Z) if decay == "auto" else decay
        given: dict[str, Any] = given_settings(machine) | {"learn_variance": False}
        return Training(network, Settings(size, float(rate), adam, weight_decay=float(decay), **given), self._seed())

    def _train(self, network: Network, n_updates: int, label: str) -> Training:
        training = self._training(network)
        with self.monitor.stage(label, n_updates, "update") as advance:
            self._rounds(training, n_updates, advance, anneal=True)
        return training

    def _rounds(self, training: Training, n_updates: int, advance: Advance, *, anneal: bool) -> None:
        network, settings, n, n_threads = training.network, training.settings, len(self.Z), self.machine.n_threads
        columns, n_rounds = Columns.unscaled(network.sizes[0]), -(-n_updates // _ROUND)
        lasts = _ROUNDS_A_COMPLETION * (1 + int(Patterns.of(np.isnan(self.Z)).unshared_work() / _COMPLETING_WORK))
        visits = min(n_updates, _ROUND * lasts) * settings.batch_size
        for number in range(n_rounds):
            if self.monitor.stopped:
                break
            if number:
                self._stretch(self._free_moments(network, 128, 12)[1], self._most_spread)
            if number % lasts == 0:
                part = self.rng.choice(n, min(n, visits), replace=False)
                rows = self._completed(network, part, _COPIES if visits >= _COPIES * n else 1)
                epochs = shuffled_epochs(len(rows), settings.batch_size, self.rng)
            table, count = columns.table(self.coupling.visible(rows)), (n_updates + number) // n_rounds
            pace = (1 + np.cos(np.pi * (number + 0.5) / n_rounds)) / 2 if anneal else _RESUMED_PACE
            training.run(whole(table), epochs, count, anneal=False, pace=pace, n_threads=n_threads, advance=advance)
            if self.machine.learning_rate != "auto":
                training.check([network.blocks[0], network.layers[1].bias], _LARGEST_PARAMETER)
            self._shrink(training, _COLUMN_PRIOR * settings.learning_rate * settings.weight_decay * pace * count)

    def _completed(self, network: Network, part: np.ndarray, n_copies: int) -> np.ndarray:
        drawn = completions(
            self._sampler(network), self.coupling, self.Z[part], n_copies, _COMPLETING_SWEEPS, self._seed()
        )
        return drawn.reshape(-1, self.Z.shape[1])

    def _shrink(self, training: Training, amount: float) -> None:
        """Decay the first weights as the columns feel them, B W. That spares the leading components the most."""
        values, vectors = np.linalg.eigh(self.coupling.basis.T @ self.coupling.basis)
        _reweigh(training, (vectors * np.exp(-amount * values / values[0])) @ vectors.T @ training.network.weights(0))

    def _finish(self, training: Training) -> None:
        """Give the machine the normal's mean and covariance."""
        # A chain tells those as well as several rows do, so these chains add little to the rows' own sampling error.
        network, n = training.network, len(self.Z)
        n_chains = max(128, min(2 * n, 1 << 16) if max(network.sizes) <= _NARROW else min(n // 2, 1024))
        while True:
            mean, spread = self._free_moments(network, n_chains, 24)
            if np.linalg.eigvalsh(spread)[-1] <= 1.5 * self._most_spread:
                break
            _reweigh(training, 0.9 * network.weights(0))
        network.layers[0].bias[:] -= mean
        network.layers[1].bias[:] += mean @ network.weights(0)
        network.changed()
        self._stretch(spread, np.inf)

    @property
    def _most_spread(self) -> float:
        return min(_MOST_SPREAD, 1 / self.machine.min_variance) if self.machine.learn_variance else 1

    def _stretch(self, spread: np.ndarray, most: float) -> None:
        values, vectors = np.linalg.eigh(spread)
        self.coupling = self.coupling.with_spread((vectors * np.clip(values, 1, most)) @ vectors.T)

    def _free_moments(self, network: Network, n_chains: int, n_sweeps: int) -> tuple[np.ndarray, np.ndarray]:
        return free_moments(self._sampler(network), self._seed(), n_chains, n_sweeps)

    def _sampler(self, network: Network) -> Sampler:
        return Sampler(network, self.machine.precision, self.machine.n_threads)

    def _seed(self) -> int:
        return int(self.rng.integers(2**62))


def _reweigh(training: Training, weights: np.ndarray) -> None:
    training.network.blocks[0][:] = to_blocks(weights)
    training.network.changed()
    training.close()  # its copies of the weights are stale


def _widened(narrow: Network, hidden: list[Layer], rng: np.random.Generator) -> Network:
    """A network that begins with the units of `narrow`. The others have weights too small to change much."""
    network = Network.start([narrow.layers[0], *hidden], rng)
    for level, (layer, trained) in enumerate(zip(hidden, narrow.layers[1:], strict=True)):
        layer.units[:, : trained.n] = trained.units[:, : trained.n]
        weights = network.weights(level)
        weights[: narrow.sizes[level], : trained.n] = narrow.weights(level)
        network.blocks[level][:] = to_blocks(weights)
    return network


def _updated(normal: Normal, rows: np.ndarray, observed: np.ndarray) -> Normal:
    """The normal after some more rows, whose gaps have been drawn."""
    share, centred = len(rows) / (len(rows) + normal.pair_counts.max()), rows - normal.mean
    step = share * centred.mean(axis=0)
    covariance = (1 - share) * normal.covariance + share * centred.T @ centred / len(rows) - np.outer(step, step)
    counts = normal.pair_counts + 1.0 * observed.T @ observed
    return replace(normal, mean=normal.mean + step, covariance=symmetric(covariance), pair_counts=counts)
