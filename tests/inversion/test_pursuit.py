import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Lasso, orthogonal_mp

from percepfuse import lasso, omp
from percepfuse._kernels import _sparse

both_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])
TOLERANCE = {np.float32: 2e-4, np.float64: 1e-10}


def problem(n_signals, n_atoms, size, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    atoms = rng.normal(size=(n_atoms, size)) * rng.uniform(0.5, 2, (n_atoms, 1))
    return rng.normal(size=(n_signals, size)).astype(dtype), atoms.astype(dtype)


def plain_pursuit(X, atoms, n_nonzero):
    X, atoms = X.astype(float), atoms.astype(float)
    codes = np.zeros((len(X), len(atoms)))
    for x, code in zip(X, codes, strict=True):
        chosen = []
        for _ in range(n_nonzero):
            chosen.append(np.argmax(abs(atoms @ (x - code @ atoms)) / np.linalg.norm(atoms, axis=1)))
            code[chosen] = np.linalg.lstsq(atoms[chosen].T, x, rcond=None)[0]
    return codes


def assert_optimal(codes, X, atoms, penalty, positive, tolerance):
    """The conditions of Karush, Kuhn and Tucker, which only a lasso's solution meets."""
    codes, atoms = codes.toarray().astype(float), atoms.astype(float)
    gradients = (X - codes @ atoms) @ atoms.T
    slack = tolerance * np.linalg.norm(X, axis=1, keepdims=True) * np.linalg.norm(atoms, axis=1)
    assert ((gradients if positive else abs(gradients)) <= penalty + slack).all()
    assert (abs(gradients - penalty * np.sign(codes)) <= slack)[codes != 0].all()
    assert not positive or codes.min() >= 0


def test_a_case_worked_by_hand():
    atoms = np.array([[2.0, 0, 0], [1, 1, 0], [0, 0, 10]])
    assert_allclose(omp([3, 2, 1], atoms, 1).toarray(), [[0, 2.5, 0]])
    assert_allclose(omp([3, 2, 1], atoms, 2).toarray(), [[0, 2.5, 0.1]])
    assert_allclose(omp([3, 2, 1], atoms, 3).toarray(), [[0.5, 2, 0.1]])


@both_types
@pytest.mark.parametrize("seed", range(8))
def test_pursuit_matches_its_reference(instruction_set, dtype, seed):
    rng = np.random.default_rng(seed)
    n_signals, n_atoms, size = rng.choice([1, 2, 7, 53]), rng.integers(1, 200), rng.choice([2, 15, 33, 70, 1100])
    n_nonzero = rng.integers(1, max(1, min(n_atoms, size // 2, 6)) + 1)
    X, atoms = problem(n_signals, n_atoms, size, dtype, seed)
    codes = omp(X, atoms, n_nonzero)
    assert isinstance(codes, sparse.csr_array)
    assert codes.dtype == dtype
    assert codes.has_canonical_format
    assert_allclose(codes.toarray(), plain_pursuit(X, atoms, n_nonzero), atol=TOLERANCE[dtype])


@pytest.mark.parametrize("stop", [{"n_nonzero": 12}, {"tol": 9.0}])
def test_pursuit_matches_scikit_learn(instruction_set, stop):
    X, atoms = problem(30, 150, 40)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    theirs = orthogonal_mp(atoms.T, X.T, n_nonzero_coefs=stop.get("n_nonzero"), tol=stop.get("tol")).T
    assert_allclose(omp(X, atoms, **stop).toarray(), theirs, atol=1e-10)


def test_pursuit_stops_at_the_first_of_its_limits():
    counts = np.diff(omp([[0.5, 0, 0], [3, 0.5, 0], [3, 3, 3]], np.eye(3), 2, tol=0.3).indptr)
    assert_array_equal(counts, [0, 1, 2])


@both_types
def test_pursuit_recovers_sparse_signals_and_stops(instruction_set, dtype):
    _, atoms = problem(1, 130, 100, dtype)
    truth = np.zeros((40, 130), dtype)
    for i, code in enumerate(truth):
        code[[i, i + 41, 129 - i]] = 1, -2, 3
    codes = omp(truth @ atoms, atoms, 50)
    assert codes.nnz == 3 * 40
    assert_allclose(codes.toarray(), truth, atol=TOLERANCE[dtype])


@both_types
@pytest.mark.parametrize("n_signals", [2, 100])
def test_too_many_non_zeros_duplicate_atoms_and_zero_signals(instruction_set, dtype, n_signals):
    X, atoms = problem(n_signals, 5, 12, dtype)
    X[0] = 0
    codes = omp(X, np.vstack([atoms, atoms, -3 * atoms, np.zeros((1, 12), dtype)]), 10**12)
    assert_array_equal(np.diff(codes.indptr), [0] + [5] * (n_signals - 1))
    rebuilt = codes[:, :15] @ np.vstack([atoms, atoms, -3 * atoms])
    assert_allclose(rebuilt, X @ np.linalg.pinv(atoms) @ atoms, atol=TOLERANCE[dtype])
    assert omp(X, np.zeros((3, 12)), 2).nnz == 0


@both_types
@pytest.mark.parametrize("spread", [1e-7, 1e-5, 1e-3, 3e-3])
def test_nearly_equal_atoms_never_make_a_code_worse(instruction_set, dtype, spread):
    X, atoms = problem(8, 180, 90, dtype)
    atoms = np.tile(atoms[:36], (5, 1)) + spread * atoms
    short, long, exact = (
        np.linalg.norm(X - codes.astype(float) @ atoms, axis=1)
        for codes in (omp(X, atoms, 20), omp(X, atoms, 90), lasso(X, atoms, 0))
    )
    assert (np.maximum(long, exact) <= short).all()


@both_types
@pytest.mark.parametrize("code", [lambda X, D, **k: omp(X, D, 9, **k), lambda X, D, **k: lasso(X, D, 9.0, **k)])
def test_a_code_depends_on_neither_batch_nor_threads_nor_layout(instruction_set, dtype, code):
    X, atoms = problem(150, 300, 67, dtype)
    X.flags.writeable = atoms.flags.writeable = False
    whole = code(X, atoms, n_threads=1).toarray()
    wide = np.repeat(X, 2, axis=1)
    for rows in (slice(None), slice(3, 4), slice(20, 9, -1)):  # With few signals, pursuit makes no Gram matrix.
        for signals in (X, np.asfortranarray(X), wide[:, ::2], X.astype(X.dtype.newbyteorder())):
            assert_array_equal(code(signals[rows], np.asfortranarray(atoms), n_threads=3).toarray(), whole[rows])


@both_types
@pytest.mark.parametrize("method", [_sparse.PURSUIT, _sparse.LASSO, _sparse.POSITIVE_LASSO])
def test_a_turn_may_end_anywhere_and_changes_no_code(instruction_set, dtype, method):
    X, rows = problem(61, 90, 24, dtype)
    X[:9], X[30] = 0, np.nan

    def codes(signals, n_threads, work_a_turn):
        atoms = _sparse.Atoms(instruction_set, rows, n_threads)
        atoms.relate()
        found = atoms.code(signals, method, 24, 0.3, work_a_turn)
        used = np.arange(24) < found.counts[:, None]
        return np.concatenate([found.counts, found.chosen[used], found.values[used]])

    whole = codes(X, 1, np.inf)
    assert whole[30] == _sparse.UNFIT and whole[31:61].min() > 8
    for signals, n_threads, work_a_turn in [(X, 1, 1), (X, 3, 3e5), (np.asfortranarray(X), 2, 2e6)]:
        assert_array_equal(codes(signals, n_threads, work_a_turn), whole)


@both_types
@pytest.mark.parametrize("n_signals", [1, 3])
def test_rows_made_ahead_of_need_change_no_long_code(instruction_set, dtype, n_signals):
    rng = np.random.default_rng(0)
    X, dictionary = (rng.standard_normal((n, 90)).astype(dtype) for n in (40, 500))
    alone, together = omp(X[:n_signals], dictionary, 50), omp(X, dictionary, 50)[:n_signals]
    np.testing.assert_array_equal(alone.toarray(), together.toarray())


def test_a_huge_dictionary_needs_no_gram_matrix():
    X, atoms = problem(60, 40_000, 8, np.float32)
    tracemalloc.start()
    codes = omp(X, atoms, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6
    assert_allclose(codes[-2:].toarray(), plain_pursuit(X[-2:], atoms, 3), atol=1e-4)


@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1e-25), (np.float32, 1e22), (np.float64, 1e-200)])
def test_an_atom_s_norm_changes_only_its_coefficient(dtype, scale):
    X, atoms = problem(20, 30, 16, dtype)
    scales = np.where(np.arange(30) % 2, scale, 1).astype(dtype)
    assert_allclose(omp(X, atoms * scales[:, None], 4).toarray() * scales, omp(X, atoms, 4).toarray(), atol=1e-4)


def test_integers_are_coded_in_float64():
    codes = omp(np.array([[200, 100]], np.uint8), [[1, 0], [1, 1]], 2)
    assert codes.dtype == np.float64
    assert_allclose(codes.toarray(), [[100, 100]])


@pytest.mark.parametrize("positive", [False, True])
def test_the_lasso_matches_scikit_learn(instruction_set, positive):
    X, atoms = problem(6, 50, 30)
    theirs = Lasso(2.0 / 30, fit_intercept=False, positive=positive, tol=1e-13, max_iter=10**5).fit(atoms.T, X.T)
    assert_allclose(lasso(X, atoms, 2.0, positive=positive).toarray(), theirs.coef_, atol=1e-8)


@both_types
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_the_lasso_is_optimal(instruction_set, dtype, positive, seed):
    rng = np.random.default_rng(seed)
    X, atoms = problem(rng.choice([1, 5, 50]), rng.integers(1, 200), rng.choice([1, 3, 17, 32, 70]), dtype, seed)
    if seed % 2:  # atoms that are much alike, some the same, and one of zeros
        atoms = np.vstack([atoms + 3, atoms[:5] + 3, 0 * atoms[:1]])
    penalty = [0.0, 1e-3, 0.1, 1.0, 5.0][seed % 5]
    codes = lasso(X, atoms, penalty, positive=positive)
    assert codes.has_canonical_format
    assert_optimal(codes, X, atoms, penalty, positive, 1e-4 if dtype == np.float32 else 1e-7)


@both_types
@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("penalty", [0, 1e-4])
def test_the_lasso_is_stable_on_nearly_dependent_atoms(instruction_set, dtype, positive, penalty):
    bumps = np.exp(-(((np.linspace(0, 1, 60) - np.linspace(0, 1, 300)[:, None]) / 0.06) ** 2))
    noise, others = problem(10, 300, 60)
    others = (others - others.mean(axis=1, keepdims=True)).astype(np.float32)  # of rank 59, but for rounding
    for atoms in (bumps.astype(dtype), others.astype(dtype)):
        X = (atoms[::30] + atoms[7::30] + 0.01 * noise).astype(dtype)
        codes = lasso(X, atoms, penalty, positive=positive)
        assert_optimal(codes, X, atoms, penalty, positive, 1e-4 if dtype == np.float32 else 1e-6)


@pytest.mark.parametrize("code", [lambda X, D: omp(X, D, 2), lambda X, D: lasso(X, D, 0.1)])
@pytest.mark.parametrize("n_signals", [3, 200])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_values_that_are_not_finite_are_named(code, n_signals, bad):
    X, atoms = problem(n_signals, 40, 6, np.float32)
    with pytest.raises(ValueError, match="Atom 7 holds NaN or infinity"):
        code(X, np.where(np.arange(40)[:, None] == 7, bad, atoms))
    X[2, 5] = bad
    with pytest.raises(ValueError, match="Row 2 of X holds NaN, infinity"):
        code(X, atoms)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: omp(np.ones((2, 3)), np.ones((3, 5)), 1), ValueError, "transpose the dictionary"),
        (lambda: omp(np.ones((0, 3)), np.eye(3), 1), ValueError, "at least one row"),
        (lambda: omp(np.ones((2, 2, 3)), np.eye(3), 1), ValueError, "must be a matrix"),
        (lambda: omp(np.eye(3), np.eye(3)), ValueError, "n_nonzero, tol or both"),
        (lambda: omp(np.eye(3), np.eye(3), 0), ValueError, "n_nonzero must be a positive integer"),
        (lambda: omp(np.eye(3), np.eye(3), tol=-1), ValueError, "tol must be"),
        (lambda: omp(np.eye(3) * 1j, np.eye(3), 1), TypeError, "real numbers"),
        (lambda: omp(sparse.eye(3), np.eye(3), 1), TypeError, "must be dense"),
        (lambda: omp(np.ma.masked_equal(np.eye(3), 0), np.eye(3), 1), ValueError, "masked"),
        (lambda: omp(np.float32([[1e20]]), np.float32([[1e-30]]), 1), ValueError, "too large for float32"),
        (lambda: lasso(np.eye(3), np.eye(3), np.nan), ValueError, "penalty must be"),
        (lambda: lasso(np.ones((1, 1)), np.ones((5_000_000, 1)), 1), MemoryError, "5,000,000 atoms"),
    ],
)
def test_bad_arguments_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_kernels_check_their_sizes(instruction_set):
    atoms = _sparse.Atoms(instruction_set, np.eye(3), 1)
    for signals, method, capacity in (
        (np.eye(4), _sparse.PURSUIT, 1),
        (np.eye(3, dtype=np.float32), _sparse.PURSUIT, 1),
        (np.eye(3), _sparse.PURSUIT, 4),
        (np.eye(3), _sparse.LASSO, 1),
        (np.ones((_sparse.GROUP + 1, 3)), _sparse.PURSUIT, 1),
    ):
        with pytest.raises(ValueError, match=r"fit|Expected|non-zero|Gram"):
            atoms.code(signals, method, capacity, 0.0)
