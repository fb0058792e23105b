"""The optimal step on arrays, against CVXPY, sampled directions and exhaustive search."""

import itertools
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse, special
from sklearn.model_selection import train_test_split

from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.solvers.candidates import take
from bayes_alpha.solvers.gaussian import FeasibleSet, Optimiser, Switch, reduced
from tests import data

each_norm = pytest.mark.parametrize("norm", [2, 1, np.inf])
COLUMNS = {
    "scale": 1.0,
    "movable": True,
    "lower": -np.inf,
    "upper": np.inf,
    "increasing": False,
    "decreasing": False,
    "integer": False,
}


def make_space(k, norm=2, **options):
    arrays = {name: np.full(k, options.pop(name, value), type(value)) for name, value in COLUMNS.items()}
    return FeasibleSet(norm, **arrays, **options)


def make_belief(rng, k, rank=None, spread=0.5):
    rank = k + 1 if rank is None else rank
    return rng.normal(size=k + 1), Covariance(rng.normal(size=(k + 1, rank)) * spread / np.sqrt(rank or 1))


def z_scores(mean, cov, points, sign):
    with np.errstate(divide="ignore"):
        return sign * (mean[0] + points @ mean[1:]) / np.sqrt(cov.variance(points))


def reached(steps):
    return np.isfinite(steps.distance)


def costs(space, x, points):
    parts = [((points - x) / space.scale)[:, space.movable]]
    parts += [switch.cost * (points != x)[:, switch.owned].any(axis=1)[:, None] for switch in space.switches]
    return np.linalg.norm(np.hstack([*parts, np.zeros((len(points), 1))]), space.norm, axis=1)


def solve(mean, cov, space, X, z, sign=None, missing=None):
    """One z for each row, after checking everything that is promised of any answer."""
    X = np.atleast_2d(np.asarray(X, dtype=float))
    sign = -np.sign(mean[0] + X @ mean[1:]) if sign is None else np.full(len(X), sign, float)
    z = np.full(len(X), z, float)
    steps = Optimiser(mean, cov, space).shortest(X, sign, z[:, None], missing)
    steps = take(steps, np.s_[:, 0])
    points, inside = steps.points, ~np.isnan(steps.attained)
    present = np.ones(X.shape, bool) if missing is None else ~missing
    still = ~present | ~(space.movable | space.indicators)
    assert points[still].tobytes() == X[still].tobytes()
    valid = np.isfinite(points) & (space.lower <= points) & (points <= space.upper)
    valid &= ~(space.increasing & (points < X)) & ~(space.decreasing & (points > X))
    valid &= ~space.integer | (points == points.round())
    assert (valid | ~present)[inside].all()
    for switch in space.switches:
        changed = (points != X)[:, switch.owned].any(axis=1)
        assert np.isin(points[:, switch.owned], [0, 1]).all()
        assert (points[changed][:, switch.owned].sum(axis=1) == 1).all()
        assert (points[changed][:, switch.columns].sum(axis=1) == 1).all()
    np.testing.assert_array_equal(reached(steps), inside & (z_scores(mean, cov, points, sign) >= z))
    cost = costs(space, X, points)
    np.testing.assert_allclose(steps.distance, np.where(reached(steps), cost, np.inf), rtol=1e-12)
    assert (space.distance(X, points) <= space.budget).all()
    return steps


def by_cvxpy(mean, cov, space, x, sign, z):
    """The least distance over real numbers, or inf."""
    factor = cov.sample(np.eye(cov.sources)) if cov.sources else np.zeros((1, len(mean)))
    step = cp.Variable(len(x))
    point = x + cp.multiply(space.scale, step)
    rules = [sign * (mean[0] + mean[1:] @ point) >= z * cp.norm(factor[:, 0] + factor[:, 1:] @ point)]
    for where, excess in [
        (np.isfinite(space.lower), step - np.nan_to_num(space.lower - x, neginf=0) / space.scale),
        (np.isfinite(space.upper), np.nan_to_num(space.upper - x, posinf=0) / space.scale - step),
        (space.increasing | ~space.movable, step),
        (space.decreasing | ~space.movable, -step),
    ]:
        rules += [excess[where] >= 0] if where.any() else []
    value = cp.Problem(cp.Minimize(cp.norm(step, space.norm)), rules).solve(solver="CLARABEL")
    return value if value <= space.budget else np.inf


def assert_optimal(mean, cov, space, X, z, rtol):
    steps, signs = solve(mean, cov, space, X, z), -np.sign(mean[0] + X @ mean[1:])
    expected = [by_cvxpy(mean, cov, space, x, sign, z) for x, sign in zip(X, signs, strict=True)]
    np.testing.assert_allclose(steps.distance, expected, rtol, atol=1e-7)
    return steps


def random_limits(rng, k, unit=1.0):
    return {
        "movable": rng.random(k) < 0.85,
        "lower": np.where(rng.random(k) < 0.7, -rng.uniform(1, 3, k), -np.inf) * unit,
        "upper": np.where(rng.random(k) < 0.7, rng.uniform(1, 3, k), np.inf) * unit,
        "increasing": rng.random(k) < 0.15,
        "decreasing": rng.random(k) < 0.15,
        "budget": rng.choice([np.inf, np.inf, 2.0]),
    }


@pytest.fixture(scope="module")
def spambase():
    X, y = (part.to_numpy(float) for part in data.table("spambase", "spam"))
    X, X_test, y, _ = train_test_split(X, y, test_size=0.3, random_state=42, stratify=y)
    with np.errstate(over="ignore"):
        fit = sm.GLM(y, sm.add_constant(X), family=sm.families.Binomial()).fit()
    return fit.params, Covariance.from_matrix(fit.cov_params()), X_test


@pytest.mark.parametrize(
    ("norm", "lower", "expected"),
    [
        (2, -np.inf, 0.709864),
        (1, -np.inf, 1.070959),
        (np.inf, -np.inf, 0.199336),
        (2, 0.0, 0.719388),
        (1, 0.0, 1.070959),
        (np.inf, 0.0, 0.231355),
    ],
)
def test_the_reference_optima_on_spambase(spambase, norm, lower, expected):
    mean, cov, X = spambase
    steps = solve(mean, cov, make_space(57, norm, lower=lower), X[:300], special.ndtri(0.95))
    assert steps.distance[3] == pytest.approx(expected, abs=1e-6)
    assert reached(steps).all()


@each_norm
def test_whole_run_lengths_cost_little_on_spambase(spambase, norm):
    mean, cov, X = spambase
    space = make_space(57, norm, scale=X.std(axis=0), lower=0.0)
    whole = solve(mean, cov, replace(space, integer=np.arange(57) > 54), X[:200], 1.64)
    ratio = whole.distance / solve(mean, cov, space, X[:200], 1.64).distance
    assert reached(whole).all()
    assert ratio.min() > 1 - 1e-6
    assert np.median(ratio) < 1.005


@each_norm
@pytest.mark.parametrize("limited", [False, True])
def test_random_problems_agree_with_cvxpy(norm, limited):
    hits = []
    for seed in range(36):
        rng = np.random.default_rng(seed)
        k = rng.choice([1, 2, 5, 12])
        mean, cov = make_belief(
            rng, k, rank=[k + 1, k + 1, k // 2 + 1, 0][seed % 4], spread=rng.uniform(0.1, 1)
        )
        unit = 10 ** rng.uniform(-3, 5, k) if seed % 3 == 0 else np.ones(k)
        units = np.r_[1, unit]
        factor = cov.factor / units[:, None] * (rng.random((k + 1, 1)) < 0.85)
        cov = Covariance(factor, 0.01 / units**2 if seed % 5 == 0 else None)
        limits = random_limits(rng, k, unit) if limited else {}
        space = make_space(k, norm, scale=unit * rng.uniform(0.5, 2, k), **limits)
        X, z = rng.normal(size=(2, k)) * unit, rng.choice([0.0, 0.01, 0.67, 1.64, 3.0])
        rtol = 1e-6 if norm == 2 and not limited else 1e-5
        hits += list(reached(assert_optimal(mean / units, cov, space, X, z, rtol)))
    assert any(hits)
    assert not (limited and all(hits))


@each_norm
@pytest.mark.parametrize("limits", [{}, {"budget": 2.5}, {"lower": -2.0, "upper": 2.0}, {"lower": -1.0}])
def test_the_z_score_of_an_unreachable_row_is_its_supremum(norm, limits):
    rng = np.random.default_rng(1)
    mean, cov = make_belief(rng, 4)
    space, X = make_space(4, norm, **limits), rng.uniform(-1, 1, (4, 4))
    steps = solve(mean, cov, space, X, 1e3, sign=1)
    assert not reached(steps).any()
    np.testing.assert_allclose(z_scores(mean, cov, steps.points, 1), steps.attained, rtol=1e-4)
    for x, ceiling in zip(X, steps.attained, strict=True):
        assert by_cvxpy(mean, cov, space, x, 1, ceiling * 1.002) == np.inf


@each_norm
@pytest.mark.parametrize("bound", [np.inf, 1.2])
@pytest.mark.parametrize("budget", [np.inf, 0.2])
def test_no_sampled_point_does_better_below_one_half(norm, bound, budget):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        mean, cov = make_belief(rng, 3, spread=1.0)
        space, x = make_space(3, norm, lower=-bound, upper=bound, budget=budget), rng.uniform(-1, 1, 3)
        sign = -np.sign(mean[0] + x @ mean[1:])
        z = z_scores(mean, cov, x[None], sign)[0] * rng.uniform(0.05, 0.8)
        steps = solve(mean, cov, space, x, z)
        directions = rng.normal(size=(20_000, 3)) ** rng.choice([1, 5], (20_000, 1))
        directions /= np.linalg.norm(directions, norm, axis=1, keepdims=True)
        radius = steps.distance[0] * (1 - 1e-5) if reached(steps)[0] else min(budget, 4 * bound)
        assert (
            z_scores(mean, cov, (x + radius * directions).clip(-bound, bound), sign).max()
            < steps.attained[0] + 1e-6
        )


def test_a_row_on_an_axis_of_symmetry_leaves_it():
    # m = u₁ − 4 and σ² = 1 + ‖u‖². At z = −2, ‖u‖² = (u₁ − 4)²/4 − 1 whatever the direction.
    mean = np.array([-4.0, 1.0, 0.0])
    round_ = solve(mean, Covariance(np.eye(3)), make_space(2), [0, 0], -2.0)
    assert round_.distance[0] == pytest.approx((np.sqrt(52) - 4) / 3, rel=1e-8)
    # With σ² = 1 + 100·u₂² the stationary point on the axis, u = (2, 0), is far from the best.
    long = solve(mean, Covariance(np.diag([1.0, 0.0, 10.0])), make_space(2), [0, 0], -2.0)
    assert long.distance[0] == pytest.approx(np.sqrt(16 / 401 - 0.01), rel=1e-7)


@each_norm
@pytest.mark.parametrize("z", [-3.0, 0.0, 3.0])
@pytest.mark.parametrize("intercept", [0.0, -6.0])
def test_without_variance_the_point_is_just_past_the_hyperplane(norm, z, intercept):
    mean, certain = np.array([intercept, 3.0, -4.0]), Covariance.from_matrix(np.zeros((3, 3)))
    steps = solve(mean, certain, make_space(2, norm), [0, 0], z, sign=1)
    assert steps.attained[0] == np.inf
    assert steps.distance[0] == pytest.approx(-intercept / {2: 5, 1: 4, np.inf: 7}[norm], abs=1e-5)


@each_norm
@pytest.mark.parametrize("lower", [-np.inf, -1.0])
def test_a_column_in_huge_units_is_as_good_as_frozen(norm, lower):
    rng, unit = np.random.default_rng(0), np.array([1, 1, 1e12, 1, 1, 1, 1])
    mean, cov = make_belief(rng, 6, spread=0.2)
    X, space = rng.uniform(-1, 1, (30, 6)), make_space(6, norm, lower=np.where(unit[1:] > 1, -np.inf, lower))
    frozen = solve(mean, cov, replace(space, movable=unit[1:] == 1), X, 1.0)
    raw = solve(mean / unit, Covariance(cov.factor / unit[:, None]), space, X * unit[1:], 1.0)
    assert reached(frozen).any()
    np.testing.assert_allclose(raw.distance[reached(frozen)], frozen.distance[reached(frozen)], rtol=1e-6)


def test_l1_steps_have_exact_zeros():
    rng = np.random.default_rng(0)
    mean, cov = make_belief(rng, 30, spread=1.0)
    X = rng.normal(size=(200, 30))
    moves = np.abs(solve(mean, cov, make_space(30, 1), X, 1.64).points - X)
    assert (moves > 0).sum(axis=1).max() < 15
    assert moves[moves > 0].min() > 1e-6


@each_norm
def test_z_scores_and_rows_do_not_affect_each_other(norm):
    rng = np.random.default_rng(0)
    mean, cov = make_belief(rng, 6)
    X, sign, z = rng.normal(size=(7, 6)), rng.choice([-1, 1], 7), rng.uniform(-2, 3, (7, 3))
    optimiser = Optimiser(mean, cov, make_space(6, norm))
    steps = optimiser.shortest(X, sign, z)
    for i, a in np.ndindex(7, 3):
        alone = optimiser.shortest(X[[i]], sign[[i]], z[[i]][:, [a]])
        np.testing.assert_allclose(alone.points[0, 0], steps.points[i, a], atol=1e-5)
    already = z_scores(mean, cov, X, sign)[:, None] >= z
    np.testing.assert_array_equal(steps.distance == 0, already)
    assert steps.proven[already].all()
    np.testing.assert_array_equal(steps.points[already], X[already.nonzero()[0]])
    assert optimiser.shortest(X[:0], sign[:0], z[:0]).points.shape == (0, 3, 6)


@each_norm
def test_a_missing_cell_is_frozen_in_its_own_row_and_breaks_no_bound(norm):
    mean, cov = make_belief(np.random.default_rng(0), 3, spread=0.1)
    X, missing = np.array([[-0.0, 1, 1], [9.5, 1, 1], [0, 1, 1]]), np.zeros((3, 3), bool)
    missing[:2, 0] = True
    steps = solve(mean, cov, make_space(3, norm, upper=5.0), X, 1.0, missing=missing)
    for i, sign in enumerate(-np.sign(mean[0] + X @ mean[1:])):
        space = make_space(3, norm, upper=np.where(missing[i], np.inf, 5), movable=~missing[i])
        assert steps.distance[i] == pytest.approx(by_cvxpy(mean, cov, space, X[i], sign, 1.0), rel=1e-5)


@each_norm
@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"upper": 2.0}, 2.0),
        ({"integer": True}, 2.0),
        ({"integer": True, "increasing": True}, 3.0),
        ({"upper": 2.0, "increasing": True}, None),
        ({"upper": 2.0, "movable": False}, None),
        ({"integer": True, "movable": False}, None),
        ({"upper": 2.0, "budget": 0.1}, None),
    ],
)
def test_a_row_outside_the_space_is_brought_in_or_reported(norm, limits, expected):
    mean, cov = np.array([9.0, 1.0, 1.0]), Covariance(np.eye(3))
    steps = solve(mean, cov, make_space(2, norm, **limits), [2.3, 1.0], 1.0, sign=1)
    assert reached(steps)[0] == (expected is not None) != np.isnan(steps.attained[0])
    np.testing.assert_array_equal(steps.points[0], [expected or 2.3, 1.0])
    assert steps.proven[0]


@each_norm
@pytest.mark.parametrize("limits", [{"movable": False}, {"budget": 0.0}, {"budget": 0.5, "integer": True}])
def test_a_row_that_cannot_move_keeps_its_z_score(norm, limits):
    mean, cov = make_belief(np.random.default_rng(0), 2)
    X = np.array([[1.0, 2.0], [-2.0, 0.0]])
    steps = solve(mean, cov, make_space(2, norm, **limits), X, 50.0, sign=1)
    np.testing.assert_array_equal(steps.points, X)
    np.testing.assert_allclose(steps.attained, z_scores(mean, cov, X, 1), atol=1e-6)


def mixed_problem(seed, norm, smooth):
    """Three integer columns, some continuous ones, and two switches with a spare indicator in the second."""
    rng, p = np.random.default_rng(seed), 3 + smooth
    switches = (
        Switch(p + np.arange(3), p + np.arange(3), rng.choice([0.0, 0.5, 1.0, 1.7])),
        Switch(p + np.arange(3, 5), p + np.arange(3, 6), rng.uniform(0.3, 2)),
    )
    column = np.arange(p + 6)
    space = make_space(
        p + 6,
        norm,
        scale=rng.uniform(0.5, 2, p + 6) if seed % 2 else 1.0,
        movable=column < p,
        integer=column < 3,
        increasing=column == 0,
        lower=-2.0,
        upper=2.0,
        switches=switches,
        budget=2.0 if seed % 3 == 0 else np.inf,
    )
    # The first switch may start with no indicator on, as for a category that the encoder never saw.
    numbers = np.c_[rng.integers(-2, 3, (4, 3)), rng.uniform(-2, 2, (4, smooth))]
    X = np.c_[numbers, np.eye(4, 3), np.eye(3)[rng.integers(3, size=4)]]
    return *make_belief(rng, p + 6), space, X, rng.choice([-0.3, 0.67, 1.28, 2.3])


def lattice_points(space, x):
    choices = [np.arange(x[0] if j == 0 else -2, 3)[:, None] for j in range(3)]
    choices.append([x[space.movable & ~space.integer]])
    choices += [[x[s.owned], *(s.columns[:, None] == s.owned)] for s in space.switches] or [
        [x[~space.movable]]
    ]
    return np.array([np.concatenate(parts) for parts in itertools.product(*choices)])


def by_exhaustion(mean, cov, space, x, z):
    """The least distance and the highest z-score within budget, over every point of a mixed problem."""
    rest = make_space(len(x), space.norm, scale=space.scale, movable=space.movable & ~space.integer)
    rest = Optimiser(mean, cov, replace(rest, lower=space.lower, upper=space.upper))
    points, sign = lattice_points(space, x), -np.sign(mean[0] + x @ mean[1:])
    ends = take(rest.shortest(points, np.full(len(points), sign), np.full((len(points), 1), z)), np.s_[:, 0])
    cost = costs(space, x, ends.points)
    allowed = cost <= space.budget
    return cost[reached(ends) & allowed].min(initial=np.inf), ends.attained[allowed].max(initial=-np.inf)


@each_norm
@pytest.mark.parametrize("smooth", [0, 2])
def test_mixed_problems_are_near_exhaustive_search(norm, smooth):
    found, best = [], []
    for seed in range(12):
        mean, cov, space, X, z = mixed_problem(seed, norm, smooth)
        steps = solve(mean, cov, space, X, z)
        found += list(steps.distance)
        for x, attained in zip(X, steps.attained, strict=True):
            least, highest = by_exhaustion(mean, cov, space, x, z)
            best.append(least)
            if least == np.inf and not smooth:
                assert attained == pytest.approx(highest)
    found, best = np.array(found), np.array(best)
    np.testing.assert_array_equal(np.isinf(found), np.isinf(best))
    moved = np.isfinite(best) & (best > 0)
    gaps = found[moved] / best[moved] - 1
    assert gaps.min() > -1e-6
    assert np.median(gaps) < 1e-6
    assert np.mean(gaps < 0.02) > 0.95


@each_norm
@pytest.mark.parametrize("smooth", [0, 2])
def test_the_columns_of_a_switch_may_lie_anywhere(norm, smooth):
    # Column j of the scattered problem is column order[j] of the plain one. No switch owns two neighbours.
    # The numeric columns keep their order, on which the local search depends.
    order = np.array([5, 8, 0, 3, 6, 1, 7, 4, 2] if not smooth else [7, 10, 0, 5, 1, 8, 2, 9, 6, 3, 4])
    place, switched_on = np.argsort(order), 0
    for seed in range(12):
        mean, cov, space, X, z = mixed_problem(seed, norm, smooth)
        switches = tuple(Switch(place[s.columns], place[s.owned], s.cost) for s in space.switches)
        scattered = replace(
            space, switches=switches, **{name: getattr(space, name)[order] for name in COLUMNS}
        )
        terms = np.r_[0, 1 + order]
        steps = solve(mean[terms], Covariance(cov.factor[terms]), scattered, X[:, order], z)
        np.testing.assert_allclose(steps.distance, solve(mean, cov, space, X, z).distance, rtol=1e-6)
        assert not X[-1, space.switches[0].owned].any()
        switched_on += steps.points[-1, switches[0].owned].any()
    assert 0 < switched_on < 12  # a row with no indicator on may take a category, and may stay without


@each_norm
@pytest.mark.parametrize("dense_limit", [reduced.DENSE_LIMIT, 0])
def test_most_convex_answers_are_proven_and_those_agree_with_cvxpy(norm, dense_limit, monkeypatch):
    monkeypatch.setattr(reduced, "DENSE_LIMIT", dense_limit)
    hits, misses = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        k = rng.choice([2, 5, 12])
        mean, cov = make_belief(
            rng, k, rank=[k + 1, k + 1, k // 2 + 1, 0][seed % 4], spread=rng.uniform(0.1, 1)
        )
        space = make_space(
            k, norm, scale=rng.uniform(0.5, 2, k), **(random_limits(rng, k) if seed % 5 else {})
        )
        X, z = rng.uniform(-1, 1, (2, k)), rng.choice([0.0, 0.01, 0.67, 1.64, 3.0])
        steps = solve(mean, cov, space, X, z)
        for x, distance in zip(X[steps.proven], steps.distance[steps.proven], strict=True):
            expected = by_cvxpy(mean, cov, space, x, -np.sign(mean[0] + x @ mean[1:]), z)
            assert distance == pytest.approx(expected, rel=1.1e-5, abs=1e-8)
        hits += list(steps.proven[reached(steps)])
        misses += list(steps.proven[~reached(steps)])
    assert np.mean(hits) > (0.95 if dense_limit else 0.85)
    assert np.mean(misses) > (0.95 if dense_limit else 0)  # products alone prove only that m stays negative


@each_norm
@pytest.mark.parametrize("switches", [True, False])
def test_proven_mixed_answers_agree_with_exhaustive_search(norm, switches):
    proven = []
    for seed in range(24):
        mean, cov, space, X, z = mixed_problem(seed, norm, smooth=2)
        z = abs(z)  # so that the exhaustive search is exact
        if not switches:
            space = replace(space, switches=())
        steps = solve(mean, cov, space, X, z)
        for x, distance in zip(X[steps.proven], steps.distance[steps.proven], strict=True):
            assert distance == pytest.approx(by_exhaustion(mean, cov, space, x, z)[0], rel=1.1e-5)
        proven += list(steps.distance[steps.proven])
    assert 0 < np.isfinite(proven).sum() < 96
    assert np.isinf(proven).any() == (not switches)


@each_norm
@pytest.mark.parametrize(("cost", "proven"), [(3.0, True), (1.0, False)])
def test_a_relaxation_proves_nothing_beyond_the_cost_of_a_switch(norm, cost, proven):
    switch = Switch(np.array([1, 2]), np.array([1, 2]), cost)
    space = make_space(3, norm, movable=np.arange(3) == 0, switches=(switch,))
    steps = solve(np.array([-1.0, 1, 0, -1]), Covariance(np.eye(4, 1)), space, [0, 1, 0], 1.0)
    assert steps.distance[0] == pytest.approx(2.0)
    assert steps.proven[0] == proven


@each_norm
def test_below_one_half_only_the_spectral_answer_is_proven(norm):
    rng = np.random.default_rng(0)
    mean, cov = make_belief(rng, 3)
    X = rng.uniform(-1, 1, (20, 3))
    steps = solve(mean, cov, make_space(3, norm), X, -0.1)
    moved = steps.distance > 0
    assert moved.any()
    assert (steps.proven[moved] == (norm == 2)).all()


@each_norm
@pytest.mark.parametrize("z", [0.0, 1e-7, 1.64])
def test_a_row_that_cannot_reach_the_hyperplane_is_proven_unreachable(norm, z):
    space = make_space(2, norm, upper=1.0)
    steps = solve(np.array([-3.0, 1, 1]), Covariance(np.eye(3)), space, [0, 0], z)
    assert steps.distance[0] == np.inf
    assert steps.proven[0]


@pytest.mark.parametrize(("z", "dtype"), [(1000.0, float), (1.0, np.float32)])
def test_a_step_that_safeguards_lengthen_is_not_proven(z, dtype):
    # The jitter grows with z, and the margin with the rounding of Σ. Without either the distance is 1.
    steps = solve(np.array([-2.0, 2, 1]), Covariance(np.zeros((3, 1), dtype)), make_space(2, 1), [0, 0], z)
    assert 1 + 1e-5 < steps.distance[0] < 1.001
    assert not steps.proven[0]


@each_norm
def test_rounding_to_coarse_floats_does_not_exceed_the_budget(norm):
    rng = np.random.default_rng(0)
    X, space = 1e6 + rng.uniform(-1, 1, (50, 2)), make_space(2, norm, budget=0.7)
    mean, cov = np.array([-3e6 - 9, 1, 2]), Covariance(np.eye(3, 1))
    points = solve(mean, cov, space, X, 1.0).points
    np.testing.assert_allclose(costs(space, X, points), 0.7, rtol=1e-6)
    assert (costs(space, X, points) <= 0.7).all()


@each_norm
def test_a_point_that_rounding_leaves_short_is_not_a_miss(norm):
    # In single precision, σ² of rows far from the origin is the small difference of large terms.
    rng = np.random.default_rng(0)
    X = 1e4 + rng.uniform(-1, 1, (50, 2))
    cov = Covariance(np.array([[-6000, 1], [0.3, 0], [0.3, 0]], np.float32))
    assert reached(solve(np.array([-3e4 - 4, 1, 2]), cov, make_space(2, norm), X, 1.0)).all()


def test_a_switch_with_a_missing_cell_stays():
    mean, cov, space, X, _ = mixed_problem(1, 2, 0)
    columns = space.switches[0].owned
    assert (solve(mean, cov, space, X, 9.0).points != X)[:, columns].any()
    missing = np.zeros(X.shape, bool)
    missing[:, columns[0]] = True
    assert (solve(mean, cov, space, X, 9.0, missing=missing).points == X)[:, columns].all()


@each_norm
def test_products_alone_give_the_same_answers(norm, monkeypatch):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        mean, cov = make_belief(rng, 15, spread=1.0)
        space, X = make_space(15, norm, **random_limits(rng, 15)), rng.uniform(-1, 1, (6, 15))
        dense = solve(mean, cov, space, X, 1.64)
        with monkeypatch.context() as patch:
            patch.setattr(reduced, "DENSE_LIMIT", 0)
            wide = solve(mean, cov, space, X, 1.64)
        np.testing.assert_array_equal(reached(wide), reached(dense))
        np.testing.assert_allclose(wide.distance[reached(wide)], dense.distance[reached(wide)], rtol=1e-4)
        np.testing.assert_allclose(wide.attained.clip(0), dense.attained.clip(0), atol=0.01)


def test_many_bounded_columns_whether_well_conditioned_or_not():
    rng, k = np.random.default_rng(0), 140
    mean, cov = make_belief(rng, k, rank=40)
    space, X = make_space(k, lower=0.0), rng.random((1, k)).round(1)
    for spread in (np.ones(k + 1), 10 ** rng.uniform(-1, 3, k + 1)):
        assert reached(
            assert_optimal(mean, Covariance(cov.factor * spread[:, None]), space, X, 1.64, 2e-5)
        ).all()


@each_norm
def test_a_wide_single_precision_factor_with_bounds(norm):
    rng, k = np.random.default_rng(0), reduced.DENSE_LIMIT + 100
    factor = (rng.normal(size=(k + 1, 10)) * 0.1).astype(np.float32)
    space = make_space(k, norm, lower=0.0, upper=1.0)
    X = rng.random((1, k)).round(1)
    assert reached(
        assert_optimal(rng.normal(size=k + 1) * 0.2, Covariance(factor), space, X, 1.64, 1e-3)
    ).all()


@each_norm
def test_words_are_added_without_a_dense_covariance(norm):
    rng, k = np.random.default_rng(0), 12_000
    basis = sparse.random_array((100, k + 1), density=0.005, rng=rng, format="csr")
    cov = Covariance(rng.normal(size=(100, 100)) * 0.02, np.full(k + 1, 0.005), basis)
    mean, X = np.r_[-6.0, rng.normal(size=k) * 0.2], (rng.random((3, k)) < 0.002).astype(float)
    space = make_space(k, norm, increasing=True, integer=True)
    solve(*mixed_problem(0, norm, 1))  # the compiler's memory is not the solver's
    relaxed = solve(mean, cov, replace(space, integer=~space.integer), X, 1.64)
    tracemalloc.start()
    steps = solve(mean, cov, space, X, 1.64)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * k * k / 5
    assert reached(steps).all()
    assert (steps.distance >= relaxed.distance).all()
    # Adding the most telling words once each is the obvious answer, and must not be the shorter one.
    added = np.zeros((100, k))
    added[:, np.argsort(-mean[1:])[:100]] = np.tri(100)
    for x, distance in zip(X, steps.distance, strict=True):
        assert distance <= costs(space, x, x + added)[z_scores(mean, cov, x + added, 1) >= 1.64].min()


def test_the_plain_l2_step_does_not_load_numba():
    script = """
import sys, numpy as np, bayes_alpha as ba
result = ba.solve(ba.GaussianBelief([-1, 1, 2], np.eye(3) / 9), np.zeros((1, 2)), [0], alpha=[0.3, 0.9])
assert (result.status == "solved").all() and "numba" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
