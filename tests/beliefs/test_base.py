"""A user's own belief, frozen beliefs, and weighted draws."""

import pickle

import numpy as np
import pytest
import xarray as xr
from scipy.special import ndtr, ndtri

import bayes_alpha as ba


class Disc(ba.Belief):
    """The defender gives class 1 within a distance of the origin that is N(2, 0.1²)."""

    def success(self, rows, goal):
        return ndtr(goal.sign * (2 - np.linalg.norm(rows, axis=1)) / 0.1), np.zeros(len(rows))


X = np.array([[0.5, 0.2], [1.0, -1.5], [-2.0, 1.0], [3.0, 0.5]])


@pytest.mark.parametrize("direction", ["optimal", "projection"])
def test_a_subclass_with_only_success_is_solved(direction):
    result = ba.solve(Disc(features=2), X, direction=direction).squeeze("alpha")
    np.testing.assert_allclose(
        result.distance, np.abs(2 - np.linalg.norm(X, axis=1)) + 0.1 * ndtri(0.9), rtol=0.02
    )
    np.testing.assert_allclose(result.probability, 0.9, atol=1e-3)
    assert not result.proven.any()


def test_a_subclass_is_a_part_like_any_other():
    line = ba.GaussianBelief([2.0, 0.0, -1.0], 0.01 * np.eye(3), features=["b", "a"])
    result = ba.solve(ba.mixture({"line": line, "disc": Disc(["a", "b"])}), X[:1], 1)
    b, a = result.x_adv.values.ravel()
    assert np.hypot(a, b) > 2
    assert result.probability.item() == pytest.approx(0.9, abs=1e-3)


def test_a_subclass_that_knows_no_features_is_told_so():
    class Forgetful(Disc):
        def __init__(self):
            pass

    with pytest.raises(TypeError, match="super"):
        ba.solve(Forgetful(), X)


def test_a_belief_cannot_be_changed():
    mean = np.array([0.0, 1.0, 1.0])
    belief = ba.GaussianBelief(mean, 0.01 * np.eye(3))
    before = ba.solve(belief, X)
    with pytest.raises(AttributeError, match="cannot be changed"):
        belief.mean = -mean
    with pytest.raises(ValueError, match="read-only"):
        belief.mean[1] = -1
    mean[1] = -1
    xr.testing.assert_identical(ba.solve(pickle.loads(pickle.dumps(belief)), X), before)


RNG = np.random.default_rng(0)
DRAWS, COPIES = [0.0, 1.0, 1.0] + 0.2 * RNG.normal(size=(400, 3)), RNG.integers(0, 4, 400)


def test_a_weight_of_two_is_a_repeated_draw(tmp_path):
    ba.SampledBelief(DRAWS, weights=COPIES).to_netcdf(tmp_path / "b.nc")
    weighted, repeated = ba.load_belief(tmp_path / "b.nc"), ba.SampledBelief(DRAWS.repeat(COPIES, axis=0))
    assert weighted.effective_size == pytest.approx(COPIES.sum() ** 2 / (COPIES**2).sum())
    for direction, rtol in ("projection", 1e-9), ("optimal", 0.01):
        one, other = (ba.solve(each, X, direction=direction) for each in (weighted, repeated))
        np.testing.assert_allclose(one.distance, other.distance, rtol=rtol)
        np.testing.assert_allclose(repeated.probability(one.x_adv, [1, 0, 0, 1]), one.probability)


def test_the_error_of_weighted_draws_is_their_real_scatter():
    found = []
    for _ in range(200):
        draws = RNG.normal([0.0, 1.0, 1.0], size=(320, 3))
        belief = ba.SampledBelief(draws, weights=np.exp(draws[:, 0]))
        result = ba.solve(belief, X[:1], 0, alpha=0.1, direction="projection")
        found.append([result.probability.item(), result.mcse.item()])
    probability, mcse = np.transpose(found)
    assert probability.mean() == pytest.approx(ndtr(1.7 / np.sqrt(1.29)), abs=0.005)
    assert np.sqrt(np.mean(mcse**2)) == pytest.approx(probability.std(), rel=0.15)


def test_one_draws_scale_hardly_moves_the_projection():
    scaled = DRAWS * np.r_[1000, np.ones(399)][:, None]
    one, other = (ba.solve(ba.SampledBelief(each), X, direction="projection") for each in (DRAWS, scaled))
    np.testing.assert_allclose(one.distance, other.distance, rtol=0.005)


@pytest.mark.parametrize(
    ("belief", "alpha", "message"),
    [
        (ba.SampledBelief(DRAWS[:20]), 0.999999, "999,999 draws, and this belief has 20"),
        (ba.SampledBelief(DRAWS, weights=np.r_[np.ones(10), np.zeros(390)]), 0.95, "19 effective draws"),
        (ba.mixture({"few": ba.SampledBelief(DRAWS[:20]), "disc": Disc(2)}), 0.99, "49 draws"),
    ],
)
def test_a_level_beyond_the_draws_says_how_many_it_needs(belief, alpha, message):
    with pytest.raises(ValueError, match=message):
        ba.solve(belief, X, alpha=[0.5, alpha])


def own(answer):
    class Own(ba.Belief):
        def success(self, rows, goal):
            probability = 1 / (1 + np.exp(-goal.sign * rows[:, 0].clip(-30, 30)))
            rows[:] = 0
            return answer(probability)

    return Own(2)


@pytest.mark.parametrize("answer", [lambda p: (p, 0), lambda p: (p, None), lambda p: (list(p), list(0 * p))])
def test_an_own_success_may_be_loose_and_cannot_change_the_rows(answer):
    rows = np.array([[-1.0, 5.0], [-2.0, 5.0]])
    np.testing.assert_allclose(ba.solve(own(answer), rows, 0).distance[:, 0], np.log(9) + np.r_[1, 2], 1e-3)
    assert rows.tolist() == [[-1, 5], [-2, 5]]


@pytest.mark.parametrize("answer", [lambda p: p, lambda p: (100 * p, 0), lambda p: (p[:, None], 0)])
def test_an_own_success_that_gives_no_probabilities_is_named(answer):
    with pytest.raises(TypeError, match=r"Own\.success must return"):
        ba.solve(own(answer), -np.ones((2, 2)), 0)


def test_features_by_slice_or_mask():
    belief = ba.GaussianBelief([0, 1, 1, 1], 0.01 * np.eye(4), features=list("abc"))
    result = ba.solve(belief, -np.ones((1, 3)), constraints=ba.Constraints(frozen=slice("a", "b")))
    assert (result.x_adv.values.ravel() == -1).tolist() == [True, True, False]
    with pytest.raises(ValueError, match="mask of length 2"):
        ba.solve(belief, -np.ones((1, 3)), constraints=ba.Constraints(frozen=[False, True]))
