"""Gaussian and sampled beliefs, and the forms of a covariance."""

import numpy as np
import pytest
from scipy import sparse

import bayes_alpha as ba
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.structure import likeliest
from tests.solvers import problems


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("basis", [None, np.asarray, sparse.csr_array])
def test_every_form_of_covariance_is_its_matrix(basis, diagonal):
    rng = np.random.default_rng(0)
    rows, factor, extra = rng.normal(size=(3, 5)), rng.normal(size=(3, 2)), rng.random(5) * diagonal
    matrix = rows.T @ factor @ factor.T @ rows + np.diag(extra)
    cov = Covariance(factor if basis else rows.T @ factor, extra if diagonal else None, basis and basis(rows))
    X = rng.normal(size=(6, 4))
    points = problems.with_ones(X)
    np.testing.assert_allclose(cov.dense(), matrix)
    np.testing.assert_allclose(cov.variances(), np.diag(matrix))
    np.testing.assert_allclose(Covariance.stacked([cov, cov.scaled(2), cov]).dense(), 6 * matrix)
    np.testing.assert_allclose(
        np.cov(cov.sample(rng.normal(size=(40_000, cov.sources))).T), matrix, atol=0.03 * matrix.max()
    )
    for table in (X, sparse.csr_array(X)):
        np.testing.assert_allclose(cov.times(table), points @ matrix)
        np.testing.assert_allclose(cov.variance(table), np.vecdot(points @ matrix, points))
    for change in (rng.normal(size=(4, 5)), 2 * np.eye(5)[::-1]):
        np.testing.assert_allclose(cov.mapped(sparse.csr_array(change)).dense(), change @ matrix @ change.T)

    mean = rng.normal(size=5)
    for direction in ("projection", rng.normal(size=X.shape)):
        ours, plain = (
            ba.solve(ba.GaussianBelief(mean, c), X, alpha=0.6, direction=direction) for c in (cov, matrix)
        )
        np.testing.assert_allclose(ours.intensity, plain.intensity, rtol=1e-6)


def test_units_far_apart_lose_no_precision():
    rng, units = np.random.default_rng(0), np.array([1, 1e-7, 1, 1e6])
    (mean, cov), X = problems.random_moments(rng, 3), rng.normal(size=(20, 3))
    belief = ba.GaussianBelief(mean * units, cov * units * units[:, None])
    np.testing.assert_allclose(
        belief.probability(X / units[1:], target=1), problems.gaussian_chances(mean, cov)(X)[:, 1], atol=1e-12
    )
    expected = ba.solve(ba.GaussianBelief(mean, cov), X).distance
    np.testing.assert_allclose(
        ba.solve(belief, X / units[1:], scale=1 / units[1:]).distance, expected, rtol=1e-7
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_draws_vote_as_argmax_does_even_on_ties(classes):
    rng = np.random.default_rng(0)
    draws = rng.integers(-1, 2, size=(2, 25, classes, 3))[:, :, 0 if classes == 2 else slice(None)]
    X = rng.integers(-2, 3, size=(40, 2))
    belief, chances = (
        ba.SampledBelief(draws, classes=range(classes)),
        problems.draws_chances(np.concatenate(draws))(X),
    )
    np.testing.assert_array_equal(belief.draws, draws)
    for c in range(classes):
        np.testing.assert_allclose(belief.probability(X, target=c), chances[:, c])
        np.testing.assert_allclose(belief.probability(X, c), 1 - chances[:, c])
    np.testing.assert_allclose(chances[np.arange(40), likeliest(belief, X)], chances.max(axis=1))


def test_a_belief_keeps_its_own_copy():
    mean, draws = np.array([0.0, 1]), np.array([[0.0, 1]])
    beliefs = ba.GaussianBelief(mean, np.zeros((2, 2))), ba.SampledBelief(draws)
    mean[1] = draws[0, 1] = -1
    assert [belief.probability([1.0], target=1).item() for belief in beliefs] == [1, 1]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ba.GaussianBelief([1.0], [[1.0]]), "mean must be"),
        (lambda: ba.GaussianBelief([1, np.nan], np.eye(2)), "mean must be"),
        (lambda: ba.GaussianBelief([1, 1], np.eye(3)), "cov must be"),
        (lambda: ba.GaussianBelief([1, 1], [[1, 0.5], [0, 1]]), "not symmetric"),
        (lambda: ba.GaussianBelief([1, 1], [[1, 2], [2, 1]]), "negative eigenvalue"),
        (lambda: ba.GaussianBelief([1, 1], np.eye(2), features=["a", "b"]), "1 distinct names"),
        (lambda: ba.GaussianBelief([1, 1], np.eye(2), classes=(1, 1)), "2 distinct labels"),
        (lambda: ba.SampledBelief([1.0, 2.0]), "draws has the shape"),
        (lambda: ba.SampledBelief(np.ones((5, 2, 3)), classes="abc"), "classes"),
        (lambda: ba.SampledBelief([[1, 1], [1, np.inf]]), r"at \(1, 1\)"),
    ],
)
def test_bad_parameters_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
