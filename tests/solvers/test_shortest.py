"""The optimal direction for beliefs that have no exact solver, against the closed form and brute force."""

from functools import partial

import numpy as np
import pytest

import bayes_alpha as ba
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.structure import likeliest
from bayes_alpha.beliefs.weights import ModelWeights
from tests.solvers import problems
from tests.solvers.problems import norms, success

NORMS = [1, 2, np.inf]


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("p", "count", "longest"), [(5, 4000, 1.02), (40, 1000, 1.06), (40, 100, 1.3)])
def test_a_sampled_step_holds_on_fresh_draws_and_is_near_the_closed_form(p, count, longest, norm):
    rng, levels = np.random.default_rng(0), [0.25, 0.5, 0.9]
    (belief, _), X = problems.gaussian_case(rng, p), rng.normal(size=(12, p))
    y = likeliest(belief, X)
    exact = ba.solve(belief, X, y, alpha=levels, norm=norm).distance
    results = [
        ba.solve(ba.SampledBelief(belief.coefficient_draws(count, seed)), X, y, alpha=levels, norm=norm)
        for seed in range(4)
    ]
    true = np.array(
        [belief.probability(result.x_adv, y).where(result.status == "solved") for result in results]
    )
    assert all((result.probability >= result.alpha).all() for result in results)
    assert (np.nanmean(true, axis=(0, 1)) > np.array(levels) - 0.5 / np.sqrt(count)).all()
    assert np.nanmedian([result.distance / exact.where(exact > 0) for result in results]) < longest


@pytest.mark.parametrize("classes", [2, 3])
def test_rows_next_to_their_level_are_solved_whichever_draws_are_held_out(classes):
    rng = np.random.default_rng(0)
    (belief, chances), X = (
        problems.draws_case(rng, 10, count=200, classes=classes),
        rng.normal(size=(3000, 10)),
    )
    X = X[np.abs(chances(X)[:, 0] - 0.6) < 0.04][:30]
    result = ba.solve(belief, X, target=0, alpha=0.6).squeeze()
    np.testing.assert_array_equal(result.status, np.where(chances(X)[:, 0] >= 0.6, "already", "solved"))
    assert chances(result.x_adv.values)[:, 0].min() >= 0.6
    assert result.distance.max() < 0.3


def brute_force(chances, x, label, targeted, alpha, norm):
    """The least distance in the plane, from above to about one per cent."""
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    ring /= norms(ring, norm)[:, None]
    radii = np.r_[0, np.geomspace(0.02, 100, 50)]
    for _ in range(2):
        reached = success(chances, x + radii[:, None, None] * ring, label, targeted).max(axis=1) >= alpha
        if reached[0] or not reached.any():
            return radii[0] if reached[0] else np.inf
        radii = np.linspace(*radii[reached.argmax() - 1 :][:2], 15)
    return radii[-1]


def whole_population(rng, p, **options):
    belief, chances = problems.draws_case(rng, p, **options)
    return replaced(belief, model_weights=ModelWeights(belief.weights, is_population=True)), chances


CASES = {
    "mixture": (problems.mixture_case, False),
    "mixture of distant parts": (partial(problems.mixture_case, apart=1.2, noise=0.15), False),
    "eight models": (partial(whole_population, count=8, noise=0.7), False),
    "leaving one of four classes": (partial(whole_population, count=20, noise=0.2, classes=4), False),
    "reaching one of four classes": (partial(whole_population, count=20, noise=0.2, classes=4), True),
}


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(("case", "targeted"), CASES.values(), ids=CASES)
def test_the_walk_comes_near_brute_force(case, targeted, norm):
    ours, best = [], []
    for seed in range(100, 104):
        rng = np.random.default_rng(seed)
        (belief, chances), X = case(rng, 2), 1.5 * rng.normal(size=(4, 2))
        labels = (chances(X).argmax(axis=1) + targeted) % len(belief.classes)
        options = {"target" if targeted else "y": labels, "alpha": [0.6, 0.85], "norm": norm}
        result = ba.solve(belief, X, **options)
        assert (
            result.distance <= ba.solve(belief, X, **options, direction="projection").distance * 1.001
        ).all()
        for x, label, distances, points in zip(
            X, labels, result.distance.values, result.x_adv.values, strict=True
        ):
            solved = np.isfinite(distances)
            assert (
                success(chances, points[solved], label, targeted) >= result.alpha.values[solved] - 1e-12
            ).all()
            np.testing.assert_allclose(norms(points - x, norm)[solved], distances[solved])
            ours += list(distances)
            best += [brute_force(chances, x, label, targeted, level, norm) for level in options["alpha"]]
    ours, best = np.array(ours), np.array(best)
    counted = np.isfinite(best) & (best > 0)
    ratios = ours[counted] / best[counted]
    assert np.median(ratios) < 1.01
    assert (ratios < 1.1).mean() >= 0.8
    assert np.isfinite(ratios).mean() >= 0.95


@pytest.mark.parametrize("sampled", [False, True])
def test_a_gaussians_ceiling_proves_nothing(sampled):
    # A Gaussian with these moments never exceeds 0.7, yet every part agrees in the far corner.
    means = np.array([[-1, 1, 0], [-1, 1, 0], [-1, -1, 0.05]])
    draws = np.tile(means, (400, 1)) + 0.001 * np.random.default_rng(0).normal(size=(1200, 3))
    parts = {str(i): ba.GaussianBelief(mean, 1e-6 * np.eye(3)) for i, mean in enumerate(means)}
    result = ba.solve(ba.SampledBelief(draws) if sampled else ba.mixture(parts), [0.0, 0], 0, alpha=0.95)
    assert result.status.item() == "solved"
    assert 40 < result.distance.item() < 50


@pytest.mark.parametrize("classes", [2, 3])
def test_an_unreachable_level_reports_the_best_attainable(classes):
    rng = np.random.default_rng(3)
    belief, chances = whole_population(rng, 2, count=30, noise=0.8, classes=classes)
    grid = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 41)] * 2), axis=-1)
    label = chances(np.zeros(2)).argmax()
    result = ba.solve(belief, [0.0, 0], label, alpha=0.99, constraints=ba.Constraints(bounds=(-0.5, 0.5)))
    assert result.status.item() == "unreachable"
    assert result.probability.item() == pytest.approx(success(chances, grid, label).max(), abs=0.07)
