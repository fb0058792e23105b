"""λ* along a fixed direction, against a dense scan of the ray."""

from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import ndtr, ndtri
from sklearn.model_selection import train_test_split

import bayes_alpha as ba
from tests import data
from tests.solvers import problems
from tests.solvers.problems import success

LEVELS = [0.1, 0.35, 0.5, 0.75, 0.95]
HALF = np.geomspace(1e-3, 1e5, 1500)
GRID = np.r_[0, np.column_stack([HALF, -HALF]).ravel()]  # in order of magnitude

CASES = {
    "gaussian": problems.gaussian_case,
    "vague gaussian": partial(problems.gaussian_case, noise=1.5),
    "singular gaussian": partial(problems.gaussian_case, rank=1),
    "draws": partial(problems.draws_case, noise=0.8, count=20),
    "draws of four classes": partial(problems.draws_case, count=20, classes=4),
    "mixture": problems.mixture_case,
}
LIMITS = {
    "free": {},
    "bounds": {"bounds": (-1.5, 2)},
    "one-way": {"increasing": [0]},
    "budget": {"budget": 1.0},
}


def allowed(x, points, bounds=(-np.inf, np.inf), increasing=(), budget=np.inf):
    inside = ((points >= bounds[0]) & (points <= bounds[1])).all(axis=-1)
    rising = (points >= x)[..., list(increasing)].all(axis=-1)
    return inside & rising & (np.linalg.norm(points - x, axis=-1) <= budget)


@pytest.mark.parametrize("targeted", [False, True])
@pytest.mark.parametrize("limits", LIMITS.values(), ids=LIMITS)
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_intensity_is_the_feasible_one_of_least_magnitude(case, limits, targeted):
    statuses = set()
    for seed in range(3):
        rng = np.random.default_rng(seed)
        belief, chances = case(rng, 3)
        (X, steps), labels = rng.normal(size=(2, 10, 3)), rng.integers(len(belief.classes), size=10)
        goal = {"target" if targeted else "y": labels}
        result = ba.solve(
            belief, X, **goal, alpha=LEVELS, direction=steps, constraints=ba.Constraints(**limits)
        )
        statuses |= set(result.status.values.ravel())
        for i, (x, step, label) in enumerate(zip(X, steps, labels, strict=True)):
            line = x + GRID[:, None] * step
            scan = np.where(allowed(x, line, **limits), success(chances, line, label, targeted), -1)
            found = zip(
                LEVELS, *(result[v].values[i] for v in ("intensity", "probability", "x_adv")), strict=True
            )
            for level, t, probability, point in found:
                if np.isnan(t):
                    assert scan.max() < level
                    assert np.isnan(point).all()
                    if scan.max() >= 0:
                        assert scan.max() - (0.02 if "part" in result.dims else 1e-6) <= probability < level
                    continue
                np.testing.assert_allclose(point, x + t * step, atol=1e-9)
                assert allowed(x, point, **limits)
                assert probability >= level
                assert probability == pytest.approx(success(chances, point, label, targeted), abs=1e-7)
                assert (scan[np.abs(GRID) < abs(t) * (1 - 1e-5)] < level + 1e-9).all()
    assert {"solved", "already"} <= statuses


def along_axis(mean, cov, alpha, x=0.0):
    """The result for one feature, moving from x away from class 0 along δ₀ = 1."""
    return ba.solve(ba.GaussianBelief(mean, cov), [[x]], 0, alpha=alpha, direction=[[1.0]]).squeeze()


def test_the_false_root_is_not_taken():
    assert along_axis([-2, 1], np.diag([1.0, 0]), 0.9).intensity == pytest.approx(2 + ndtri(0.9))
    assert along_axis([-2, 1], np.diag([1.0, 0]), 0.1).intensity == pytest.approx(2 - ndtri(0.9))


def test_one_half_is_the_boundary_itself():
    assert along_axis([-2, 1], np.eye(2), 0.5).intensity == pytest.approx(2)


def test_the_intensity_may_be_negative():
    result = along_axis([-2, -1], np.diag([1.0, 0]), 0.9)
    assert result.intensity == pytest.approx(-2 - ndtri(0.9))
    assert result.distance == pytest.approx(2 + ndtri(0.9))


def test_a_level_is_reached_on_a_bounded_interval_or_not_at_all():
    # The level (2 + x/2) / √(1 + x²) peaks at √4.25 for x = ¼, and tends to ½.
    result = along_axis([2, 0.5], np.eye(2), [0.9, 0.99], x=-30.0)
    assert result.status.values.tolist() == ["solved", "unreachable"]
    assert -30 < result.x_adv[0] < 0.25
    assert result.probability.values == pytest.approx([0.9, ndtr(np.sqrt(4.25))])
    assert result.distance[1] == np.inf


def test_a_vanishing_leading_coefficient_leaves_a_linear_equation():
    # With μ_w = z·σ_w, (1 + z·x)² = z²(1 + x²) has the one root (z² − 1) / 2z.
    z = ndtri(0.9)
    assert along_axis([1, z], np.eye(2), 0.9).intensity == pytest.approx((z * z - 1) / (2 * z))


def test_the_best_probability_may_lie_at_infinity():
    assert along_axis([-2, 1], np.eye(2), 0.9).probability == pytest.approx(ndtr(1))


def test_a_row_on_the_boundary_has_a_direction_and_a_distance():
    belief = ba.GaussianBelief([0, 3, 4], np.diag([1.0, 0, 0]))
    result = ba.solve(belief, [[0.0, 0.0]], 0, direction="projection").squeeze()
    assert result.status == "solved"
    assert np.isnan(result.intensity)
    assert result.distance == pytest.approx(ndtri(0.9) / 5)


@pytest.mark.parametrize("direction", ["projection", "optimal"])
@pytest.mark.parametrize(
    "belief", [ba.GaussianBelief([-1, 2, 0], np.zeros((3, 3))), ba.SampledBelief([[-1.0, 2, 0]])], ids=repr
)
def test_a_certain_defender_is_just_crossed(belief, direction):
    X = np.array([[0.0, 1], [3, 1], [0.5, 1]])
    result = ba.solve(belief, X, [0, 1, 0], direction=direction).squeeze()
    np.testing.assert_allclose(result.distance, [0.5, 2.5, 0], atol=1e-4)
    assert (result.status == "solved").all()
    assert (result.x_adv.values[:, 0] > 0.5).tolist() == [True, False, True]


def test_the_projection_lands_on_the_boundary_at_intensity_one():
    rng = np.random.default_rng(0)
    (belief, _), X = problems.gaussian_case(rng, 4), rng.normal(size=(20, 4))
    result = ba.solve(belief, X, alpha=0.5, direction="projection").squeeze()
    np.testing.assert_allclose(result.intensity, 1)
    np.testing.assert_allclose(problems.with_ones(result.x_adv.values) @ belief.mean, 0, atol=1e-8)


def test_the_projection_on_a_class_is_its_nearest_point():
    rng = np.random.default_rng(1)
    coefficients = np.array([[0.5, 0, 0], [0, 1, 0], [0, 1, 1], [0, 0.2, 1]])
    belief, X = ba.SampledBelief([coefficients], classes=range(4)), 3 * rng.normal(size=(12, 2))
    result = ba.solve(belief, X, target=0, direction="projection").squeeze()
    grid = np.stack(np.meshgrid(*[np.linspace(-9, 9, 601)] * 2), axis=-1).reshape(-1, 2)
    region = grid[(problems.with_ones(grid) @ coefficients.T).argmax(axis=1) == 0]
    nearest = np.linalg.norm(X[:, None] - region, axis=-1).min(axis=1)
    np.testing.assert_allclose(result.distance, nearest, atol=0.04)


def test_tied_and_parallel_draws():
    draws = np.array([[-1, 1], [-1, 1], [1, -1], [-1, 0], [1, 0], [-3, 1.0]])
    result = ba.solve(
        ba.SampledBelief(draws), [[0.0]], 0, alpha=[0.3, 0.5, 0.6, 0.7], direction=[[1.0]]
    ).squeeze()
    np.testing.assert_allclose(result.intensity, [0, 1, 3, np.nan])
    np.testing.assert_allclose(result.probability, np.array([2, 3, 4, 4]) / 6)


def test_draws_agree_with_the_closed_form_and_mcse_matches_their_scatter():
    rng = np.random.default_rng(0)
    belief, chances = problems.gaussian_case(rng, 4, noise=0.2)
    X = rng.normal(size=(5, 4))
    y, exact = chances(X).argmax(axis=1), ba.solve(belief, X, direction="projection")
    steps = exact.x_adv.values[:, 0] - X
    results = [
        ba.solve(ba.SampledBelief(belief.coefficient_draws(1000, seed)), X, y, direction=steps)
        for seed in range(150)
    ]
    true = np.array([belief.probability(result.x_adv, y) for result in results])
    assert np.mean([result.intensity for result in results]) == pytest.approx(1, abs=0.005)
    assert true.mean() == pytest.approx(0.9, abs=0.003)
    assert np.mean([result.mcse for result in results]) == pytest.approx(true.std(), rel=0.15)


def test_mcse_counts_the_autocorrelation_of_a_chain():
    belief = ba.GaussianBelief([-2, 1], np.diag([0.2, 0.01]))
    results = [
        ba.solve(
            ba.SampledBelief(belief.coefficient_draws(400, seed).repeat(10, axis=1)),
            [0.0],
            0,
            direction="projection",
        )
        for seed in range(100)
    ]
    true = [belief.probability(result.x_adv, 0) for result in results]
    assert np.mean([result.mcse for result in results]) == pytest.approx(np.std(true), rel=0.2)


@pytest.mark.filterwarnings("ignore:overflow")
def test_the_papers_spambase_row():
    X, y = data.table("spambase", "spam")
    X = sm.add_constant(X.astype(float))
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=42, stratify=y)
    model = sm.GLM(y_train, X_train, family=sm.families.Binomial()).fit()
    belief = ba.gaussian(model, X_train, y_train, plug_in=True)
    ray = ba.solve(belief, X_test, y_test, alpha=0.95, direction="projection").isel(row=3, alpha=0)
    assert ray.intensity == pytest.approx(12.059548, abs=1e-5)
    assert ray.distance == pytest.approx(3.380687, abs=1e-5)
    assert ray.x_adv.sel(feature="const") == 1
    assert ba.solve(belief, X_test.iloc[[3]], 1, alpha=0.95).distance.item() == pytest.approx(
        0.709864, abs=1e-6
    )
