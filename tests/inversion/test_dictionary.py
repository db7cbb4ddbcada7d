import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from percepfuse._kernels import _sparse
from percepfuse.inversion.dictionary import learn_dictionary
from percepfuse.inversion.pursuit import lasso


def planted(positive=False):
    """Simulated signals, each a mixture of three atoms."""
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(30, 24))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = rng.permuted(np.tile(np.arange(30) < 3, (3000, 1)), axis=1) * rng.normal(size=(3000, 30))
    return (abs(codes) if positive else codes) @ atoms, atoms


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-4), (np.float64, 1e-11)])
@pytest.mark.parametrize(("n_atoms", "size"), [(1, 1), (5, 70), (25, 3), (131, 37)])
def test_steps_match_their_reference(instruction_set, dtype, tolerance, n_atoms, size):
    rng = np.random.default_rng(n_atoms)
    learner = _sparse.Learner(instruction_set, (rng.normal(size=(n_atoms, size)) / size**0.5).astype(dtype), 2)
    uses, targets = np.zeros((n_atoms, n_atoms)), np.zeros((n_atoms, size))
    for _ in range(2):
        X, atoms = rng.normal(size=(60, size)).astype(dtype), learner.rows.astype(float)
        codes = lasso(X, learner.rows, 0.3).toarray().astype(float)
        uses, targets = 0.7 * uses + codes.T @ codes, 0.7 * targets + codes.T @ X
        for j in range(n_atoms):
            atoms[j] += (targets[j] - uses[j] @ atoms) / uses[j, j] if uses[j, j] else 0
            atoms[j] /= max(1, np.linalg.norm(atoms[j]))
        learner.pack()
        learner.relate()
        learner.accumulate(learner.code(X, _sparse.LASSO, min(n_atoms, size), 0.3), X, 0.7)
        learner.improve()
        assert_allclose(learner.uses, uses, atol=tolerance * uses.max())
        assert_allclose(learner.targets, targets, atol=tolerance * abs(targets).max())
        assert_allclose(learner.rows, atoms, atol=10 * tolerance)


@pytest.mark.parametrize("coding", [{"penalty": 0.2}, {"penalty": 0.2, "positive": True}, {"n_nonzero": 3}])
def test_planted_atoms_are_found(coding):
    X, truth = planted("positive" in coding)
    atoms = learn_dictionary(X, 36, n_iter=150, batch_size=256, random_state=0, **coding)
    assert np.linalg.norm(atoms, axis=1).max() <= 1 + 1e-9
    assert np.mean(abs(truth @ atoms.T).max(axis=1) > 0.98) >= 0.9


def test_threads_and_layout_change_nothing():
    X = np.random.default_rng(0).normal(size=(500, 150)).astype(np.float32)
    settings = {"penalty": 1.5, "n_iter": 3, "batch_size": 200, "random_state": 0}
    one = learn_dictionary(X, 260, n_threads=1, **settings)
    assert one.dtype == np.float32
    assert_array_equal(learn_dictionary(np.asfortranarray(X), 260, n_threads=3, **settings), one)


@pytest.mark.parametrize("X", [np.zeros((4, 3)), np.ones((1, 3)), np.eye(3, dtype=np.uint8)])
def test_poor_data_gives_valid_atoms(X):
    norms = np.linalg.norm(learn_dictionary(X, 7, penalty=0.1, n_iter=4, random_state=0), axis=1)
    assert ((norms > 0) & (norms < 1.0001)).all()


@pytest.mark.parametrize(("scale", "penalty"), [(1, 100), (1e-30, 0.1), (1e-25, 0)])
def test_a_penalty_or_scale_that_leaves_no_code_is_reported(scale, penalty):
    X = np.random.default_rng(0).standard_normal((50, 8), np.float32) * np.float32(scale)
    with pytest.warns(ConvergenceWarning, match="lower the penalty"):
        atoms = learn_dictionary(X, 4, penalty=penalty, n_iter=2, random_state=0)
    np.testing.assert_allclose(np.linalg.norm(atoms, axis=1), 1, rtol=1e-5)


def test_a_callback_stops_it():
    X, _ = planted()
    stopped = learn_dictionary(X, 8, n_nonzero=2, random_state=0, callback=lambda progress: progress.done == 2)
    assert_array_equal(stopped, learn_dictionary(X, 8, n_nonzero=2, n_iter=2, random_state=0))


@pytest.mark.parametrize(
    ("X", "settings", "error", "message"),
    [
        (np.eye(3), {}, ValueError, "either penalty"),
        (np.eye(3), {"penalty": 1, "n_nonzero": 1}, ValueError, "either penalty"),
        (np.eye(3), {"n_nonzero": 1, "positive": True}, ValueError, "Only the lasso"),
        (np.eye(3), {"penalty": 1, "n_iter": 0}, ValueError, "n_iter"),
        ([[0, 1], [np.nan, 1]], {"penalty": 1}, ValueError, "Row 1 of X holds NaN"),
        (np.eye(3), {"penalty": 1, "n_atoms": 10**7}, MemoryError, "10,000,000 atoms"),
        (np.eye(3), {"penalty": 1, "n_atoms": 10**9}, ValueError, "the limit is"),
    ],
)
def test_bad_arguments_are_explained(X, settings, error, message):
    with pytest.raises(error, match=message):
        learn_dictionary(X, **{"n_atoms": 2} | settings)
