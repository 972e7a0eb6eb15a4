"""The batched solver, against one dense solution per gene."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from modstat.models import solver as solver_module
from modstat.models.solver import Solver


def paired_basis(rng, n_pairs):
    pairs = np.repeat(np.eye(n_pairs), 2, axis=0)
    matrix = np.column_stack([pairs, np.tile([0, 1], n_pairs), rng.normal(size=2 * n_pairs)])
    return np.linalg.qr(matrix)[0]


@given(st.integers(0, 10_000), st.integers(3, 9), st.floats(0, 0.9), st.booleans())
def test_matches_the_pseudoinverse_at_any_rank(seed, n_pairs, missing, is_sparse):
    rng = np.random.default_rng(seed)
    q = paired_basis(rng, n_pairs)
    solver = Solver(np.where(np.abs(q) < 1e-14, 0, q) if is_sparse else q)
    y = rng.normal(size=(7, 2 * n_pairs))
    weights = rng.uniform(0.1, 10, y.shape) * (rng.random(y.shape) >= missing)
    lost = solver.lost_directions(weights > 0)
    factor = solver.factorise(weights, lost)
    fitted = solver.fitted(solver.coordinates(factor, weights * y))
    estimable = solver.is_estimable(weights > 0, solver.q.T)
    for g, root in enumerate(np.sqrt(weights)):
        scaled = solver.q * root[:, None]
        inverse = np.linalg.pinv(scaled, 1e-9)
        assert solver.rank - lost[g].sum() == np.linalg.matrix_rank(scaled, 1e-9)
        np.testing.assert_allclose(root * fitted[g], scaled @ inverse @ (root * y[g]), atol=1e-7)
        leverages = solver.leverages(factor, weights)[g]
        np.testing.assert_allclose(leverages, np.diag(scaled @ inverse), atol=1e-7)
        seen = np.isclose(solver.q @ inverse @ scaled, solver.q, atol=1e-7).all(axis=1)
        np.testing.assert_array_equal(estimable[g], seen)


@pytest.mark.parametrize("product_cells", [1 << 24, 0])
def test_covariances(rng, monkeypatch, product_cells):
    monkeypatch.setattr(solver_module, "_MAX_PRODUCT_CELLS", product_cells)
    solver = Solver(paired_basis(rng, 5))
    weights, vectors = rng.uniform(0.1, 10, (4, 10)), rng.normal(size=(7, 3))
    effects = rng.normal(size=(4, 3))
    factor = solver.factorise(weights)
    normal = (solver.q.T * weights[:, None]) @ solver.q
    covariance = vectors.T @ np.linalg.inv(normal) @ vectors
    np.testing.assert_allclose(factor.covariance(vectors), covariance)
    np.testing.assert_allclose(factor.variances(vectors), covariance.diagonal(axis1=1, axis2=2))
    wald = np.einsum("gi,gij,gj->g", effects, np.linalg.inv(covariance), effects)
    np.testing.assert_allclose(factor.wald(vectors, effects), wald)
    np.testing.assert_allclose(factor.log_determinant(), np.linalg.slogdet(normal)[1])
    np.testing.assert_allclose(solver.leverages(factor, weights).sum(axis=1), 7)


def test_tiny_weights_are_not_lost_rank():
    groups = np.repeat(np.eye(2), 3, axis=0)
    solver = Solver(np.linalg.qr(np.column_stack([np.ones(6), groups[:, 1]]))[0])
    weights, y = np.array([[1e-10] * 3 + [1.0] * 3]), np.array([[1.0, 2, 3, 7, 8, 9]])
    factor = solver.factorise(weights, solver.lost_directions(weights > 0))
    fitted = solver.fitted(solver.coordinates(factor, weights * y))
    np.testing.assert_allclose(fitted, [[2, 2, 2, 8, 8, 8]], rtol=1e-4)


def test_many_pairs_take_linear_room_and_match_the_dense_solution(rng):
    pairs = np.repeat(np.eye(80), 2, axis=0) / np.sqrt(2)
    solver = Solver(np.column_stack([pairs, np.tile([-1, 1], 80) / np.sqrt(160)]))
    assert solver.packed_size == 2 * 80 + 1
    y, weights = rng.normal(size=(3, 160)), rng.uniform(0.5, 2, (3, 160))
    weights[rng.random(y.shape) < 0.3] = 0
    factor = solver.factorise(weights, solver.lost_directions(weights > 0))
    fitted = solver.fitted(solver.coordinates(factor, weights * y))
    for g, root in enumerate(np.sqrt(weights)):
        hat = (scaled := solver.q * root[:, None]) @ np.linalg.pinv(scaled, 1e-9)
        np.testing.assert_allclose(root * fitted[g], hat @ (root * y[g]), atol=1e-9)
        np.testing.assert_allclose(solver.leverages(factor, weights)[g], hat.diagonal(), atol=1e-9)


@pytest.mark.parametrize("n_covariates", [0, 2])
@pytest.mark.parametrize("is_separate", [True, False])
def test_a_joint_test_of_nearly_all_columns(rng, n_covariates, is_separate):
    groups = np.repeat(np.eye(14), 3, axis=0) / np.sqrt(3)
    q = np.linalg.qr(np.column_stack([groups, rng.normal(size=(42, n_covariates))]))[0]
    q[:, :14] = groups
    q = q if is_separate else q @ np.linalg.qr(rng.normal(size=(q.shape[1],) * 2))[0]
    weights, effects = rng.lognormal(0, 2, (5, 42)), rng.normal(size=(5, 13))
    vectors = rng.normal(size=(q.shape[1], 13))
    covariance = vectors.T @ np.linalg.inv((q.T * weights[:, None]) @ q) @ vectors
    expected = np.einsum("gi,gij,gj->g", effects, np.linalg.inv(covariance), effects)
    np.testing.assert_allclose(Solver(q).factorise(weights).wald(vectors, effects), expected)
