"""Sweeps and mean field against their NumPy references, at awkward sizes, and against enumeration."""

import numpy as np
import pytest
import references
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from percepfuse._kernels import INSTRUCTION_SETS
from percepfuse._kernels import _boltzmann as core
from percepfuse.boltzmann.inference import Sampler

shapes = st.lists(st.sampled_from([1, 2, 7, 31, 32, 33, 64, 90, 170, 401]), min_size=2, max_size=4)
quick = settings(max_examples=15, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


def read_all(chains, network):
    return [chains.read(level, 0, n).astype(float) for level, n in enumerate(network.sizes)]


@quick
@given(
    shapes,
    st.sampled_from(["gaussian", "bernoulli"]),
    st.sampled_from([1, 33, 300, 700]),
    st.sampled_from([0, 0.02, 0.5, 1]),
    st.sampled_from(["float64", "float32", "fortran", "reversed"]),
)
def test_mean_field_matches_its_reference(instruction_set, sizes, visible, n, missing, layout):
    network = references.random_network(visible, sizes, n_linear=sizes[1] // 8)
    Z = references.random_rows(network, n, missing=missing)
    Z = {"float64": Z, "float32": Z.astype("f"), "fortran": np.asfortranarray(Z), "reversed": Z[::-1, ::-1]}[layout]
    chains = core.Chains(network.machine(), n, True, 2)
    chains.seed(0, np.arange(n))
    chains.clamp(references.table_of(Z), np.arange(n), False)
    chains.settle(3, -1)
    for found, expected in zip(read_all(chains, network), references.mean_field(network, Z, 3), strict=True):
        np.testing.assert_allclose(found, expected, atol=5e-5, rtol=1e-5)


@quick
@given(shapes, st.sampled_from(["gaussian", "bernoulli"]), st.sampled_from([1, 33, 300, 700]), st.booleans())
def test_a_sweep_matches_its_reference(precision, sizes, visible, n, free):
    network = references.random_network(visible, sizes)
    Z, ids = references.random_rows(network, n, missing=1 if free else 0.3), np.arange(n)
    sampler = Sampler(network, precision, 2)
    for run in sampler.free(n, 5, 1000) if free else sampler.clamped(references.table_of(Z), ids, 5, ids, 1000):
        before = read_all(run.chains, network)
        run.sweep(1)
        after, rows = read_all(run.chains, network), Z[run.part]
        for level in [*range(1, len(sizes), 2), *range(0, len(sizes), 2)]:
            layer, bits = network.layers[level], references.random_bits(5, 1, level, ids[run.part], sizes[level])
            means, slack = (
                references.conditional_means(network, before, level),
                1e-4 if precision == "float32" else 0.04,
            )
            low, high = (references.draw(layer, means + shift, bits) for shift in (-slack, slack))
            if level == 0:
                low, high = (np.where(np.isnan(rows), bound, rows) for bound in (low, high))
            assert ((low - 1e-5 <= after[level]) & (after[level] <= high + 1e-5)).all()
            before[level] = after[level]


@quick
@given(shapes, st.sampled_from([1, 5, 40]), st.sampled_from([1, 33, 300]), st.booleans())
def test_a_sweep_on_planes_matches_its_reference(precision, sizes, n_directions, n, traced):
    network, ids = references.random_network("gaussian", sizes), np.arange(n)
    network.layers[0].units[2:, : sizes[0]] = 1
    shape, slack = (7, 1 + n_directions, sizes[0]), 1e-4 if precision == "float32" else 0.06
    vectors = np.random.default_rng(0).normal(0, (sizes[0] + n_directions) ** -0.5, shape).astype(np.float32)
    for run in Sampler(network, precision, 2).on_planes(vectors, ids % 7, 5, ids, 1000):
        before, start, planes = read_all(run.chains, network), run.coordinates.copy(), vectors[ids[run.part] % 7]
        if traced:
            points, gradients = run.trace(1)
            np.testing.assert_array_equal(points[:, 0], start)
            expected = references.mean_coordinates(network, planes, references.conditional_means(network, before, 1))
            np.testing.assert_allclose(gradients[:, 0], expected - start, atol=slack)
        else:
            run.sweep(1)
        after = read_all(run.chains, network)
        for level in [*range(1, len(sizes), 2), *range(2, len(sizes), 2)]:
            layer, bits = network.layers[level], references.random_bits(5, 1, level, ids[run.part], sizes[level])
            means = references.conditional_means(network, before, level)
            low, high = (references.draw(layer, means + shift, bits) for shift in (-slack, slack))
            assert ((low - 1e-5 <= after[level]) & (after[level] <= high + 1e-5)).all()
            before[level] = after[level]
        noise = references.normal(references.random_bits(5, 1, 0, ids[run.part], n_directions))
        expected = references.mean_coordinates(network, planes, after[1]) + noise
        np.testing.assert_allclose(run.coordinates, expected, atol=slack)
        on_plane = planes[:, 0] + np.einsum("nj,njk->nk", run.coordinates, planes[:, 1:])
        np.testing.assert_allclose(after[0], on_plane, atol=1e-4)


def test_planes_of_the_wrong_shape_never_reach_a_kernel():
    network, betas = references.random_network("gaussian", (5, 3)), np.ones(2, np.float32)
    free, clamped = (core.Chains(network.machine(), 40, each, 1) for each in (False, True))
    vectors, coordinates = core.zeros((2, 3, 5, core.SIDE)), core.zeros((2, 2, core.SIDE))
    for chains in (free, clamped):
        chains.seed(0, np.arange(40))
    with pytest.raises(ValueError, match="free chains"):
        clamped.sweep_planes(vectors, coordinates, betas)
    with pytest.raises(ValueError, match="planes do not fit"):
        free.sweep_planes(vectors[:1], coordinates, betas)
    with pytest.raises(ValueError, match="trace does not fit"):
        free.sweep_planes(vectors, coordinates, betas, None, core.zeros((1, 1, 2, 2, core.SIDE)))


@pytest.mark.parametrize("name", references.SMALL)
@pytest.mark.parametrize("missing", [1, 0.5], ids=["free", "clamped"])
def test_samples_have_the_enumerated_moments(precision, name, missing):
    network, n = references.random_network(*references.SMALL[name]), 20000
    Z, sampler = references.random_rows(network, 2, missing=missing), Sampler(network, precision)
    rows = np.arange(n) % 2  # neighbouring chains have different gaps
    runs = (
        sampler.free(n, 3, 60) if missing == 1 else sampler.clamped(references.table_of(Z), rows, 3, np.arange(n), 60)
    )
    samples = np.vstack([run.sweep(60) or np.hstack(read_all(run.chains, network)) for run in runs])
    for row, x in zip(Z, (samples[::2], samples[1::2]), strict=True):
        exact = references.Enumeration(network, row)
        references.assert_means(x, exact.mean, slack=2e-3)
        references.assert_means(x[:, :, None] * x[:, None, :], exact.second, slack=5e-3 * np.abs(exact.second) + 2e-3)


def test_look_up_sums_survive_the_largest_total(instruction_set):
    network = references.random_network("gaussian", (40, 700))
    network.blocks[0][:] = np.abs(network.blocks[0])
    for logit in (-50, 50):  # every input off, or every input on
        network.layers[1].bias[:] = 1000 * logit
        network.changed()
        found = []
        for precision in ("float32", "low"):
            (run,) = Sampler(network, precision).free(5, 0, 1)
            run.sweep(1)
            found.append(run.chains.read(0, 0, 40))
        np.testing.assert_allclose(*found, atol=0.03)


def test_coarse_look_up_tables_are_not_used(instruction_set):
    network = references.random_network("bernoulli", (300, 300), strength=300)
    assert network._integer_products(True) == {"tables": [], "in_bytes": []}


def test_wrong_sizes_never_reach_a_kernel():
    network = references.random_network("gaussian", (5, 3))
    chains, table = core.Chains(network.machine(), 4, True, 1), references.table_of(np.zeros((4, 5)))
    with pytest.raises(ValueError, match="room for 4"):
        chains.seed(0, np.arange(5))
    chains.seed(0, np.arange(4))
    with pytest.raises(IndexError, match="no row 4"):
        chains.clamp(table, np.arange(1, 5), True)
    with pytest.raises(ValueError, match="does not fit"):
        chains.clamp(references.table_of(np.zeros((4, 6))), np.arange(4), True)
    with pytest.raises(IndexError, match="no such units"):
        chains.read(1, 0, 4)
    with pytest.raises(ValueError, match="shape"):
        core.Machine(next(iter(INSTRUCTION_SETS)), [50, 3], [x.units for x in network.layers], network.blocks)
