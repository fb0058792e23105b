"""The ways in which `posterior` samples, against each other, and its trace in ArviZ."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import bayes_alpha as ba
from bayes_alpha.inference.pymc import metropolis
from bayes_alpha.inference.pymc.logit_density import logit_density
from bayes_alpha.models.losses import Logit
from tests import synthetic

pytestmark = pytest.mark.xdist_group("manual")  # whose pages compile the same density


@pytest.mark.parametrize("n", [5, 700])
def test_the_compiled_density_is_the_losss_own(n):
    rng, size = np.random.default_rng(n), 6
    data = {name: rng.random(size) for name in ("centre", "ridge", "precision", "lasso")}
    data |= {
        "columns": 6 * rng.normal(size=(size, n)),
        "response": rng.random((1, n)),
        "weights": rng.random(n),
    }
    density, white = (
        logit_density(data | {"basis": (basis := rng.normal(size=(size, size)))}),
        rng.normal(size=size),
    )
    beta, ridge = data["centre"] + basis @ white, data["ridge"] + data["precision"]
    losses, residuals = Logit().evaluate(beta[None] @ data["columns"], data["response"])
    slope = data["columns"] @ (residuals[0] * data["weights"]) + ridge * beta + data["lasso"] * np.sign(beta)
    value, gradient = density(white)
    assert value == pytest.approx(
        -losses @ data["weights"] - ridge @ beta**2 / 2 - data["lasso"] @ np.abs(beta), 1e-5
    )
    np.testing.assert_allclose(gradient, -slope @ basis, rtol=1e-4, atol=1e-3)


def test_metropolis_gives_what_nuts_does_and_is_left_for_it_on_a_skewed_posterior(monkeypatch):
    monkeypatch.setattr(metropolis, "FEWEST_CELLS", 0)
    options = {"n_defender": np.inf, "prior": "penalty", "random_state": 0, "progressbar": False}
    X, y = synthetic.logistic(400, 4)
    quick, nuts = (
        ba.posterior(LogisticRegression().fit(X, y), X, y, **options, **more) for more in ({}, {"tune": 150})
    )
    assert ["Metropolis" in ba.diagnose(each).method for each in (quick, nuts)] == [True, False]
    ours, theirs = (np.quantile(each.draws, [0.05, 0.5, 0.95], axis=(0, 1)) for each in (quick, nuts))
    assert (np.abs(ours - theirs) < 0.2 * nuts.draws.std(axis=(0, 1))).all()
    X, y = synthetic.logistic(60, 10, strength=6)
    skewed = ba.posterior(LogisticRegression(alpha=0.1).fit(X, y), X, y, **options)
    assert "Metropolis" not in ba.diagnose(skewed).method


def workflow(trace):
    """The usual ArviZ calls, each of which needs other groups."""
    az.plot_ppc_dist(trace, backend="none")
    az.plot_ppc_dist(trace, group="prior_predictive", backend="none")
    az.plot_prior_posterior(trace, var_names=["coef"], backend="none")
    return az.psense_summary(trace, var_names=["coef"])


def test_the_density_does_not_depend_on_where_its_arrays_lie():
    rng, kept = np.random.default_rng(0), []
    data = {name: rng.random(4) for name in ("centre", "ridge", "precision", "lasso")}
    data |= {"columns": rng.normal(size=(4, 200)), "basis": rng.normal(size=(4, 4))}
    data |= {"weights": np.ones(200), "response": 1.0 * rng.integers(2, size=(1, 200))}
    white = rng.normal(size=4)
    for _ in range(3000):
        kept.append((*logit_density(data)(white.copy()), np.empty(rng.integers(1, 30))))
    assert len({(value, gradient.tobytes()) for value, gradient, _ in kept}) == 1


@pytest.mark.filterwarnings("ignore")
def test_a_trace_can_have_prior_and_predictive_groups():
    X, y = synthetic.logistic(200, 3)
    model, options = (
        LogisticRegression(alpha=4).fit(X, y),
        {"prior": "penalty", "draws": 400, "random_state": 0},
    )
    belief, plain = (
        ba.posterior(model, X, y, predictive=each, progressbar=False, **options) for each in (True, False)
    )
    np.testing.assert_array_equal(belief.draws, plain.draws)
    assert belief.trace["prior"]["coef"].std().item() == pytest.approx(0.5, rel=0.1)
    assert (
        np.corrcoef(
            belief.trace["posterior_predictive"]["y"].mean(["chain", "draw"]), model.predict_proba(X)[:, 1]
        )[0, 1]
        > 0.99
    )
    assert (workflow(belief.trace)["prior"] > 0.02).any()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_regression_under_ones_own_prior_has_predictive_groups_whatever_its_starting_values():
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = X @ [1, 2] + np.random.default_rng(1).normal(size=60)

    def prior(names, scales):
        return pm.Normal("slopes", 0, 3, dims="feature", initval=np.ones(2))

    belief = ba.posterior(
        LinearRegression().fit(X, y), X, y, prior=prior, predictive=True, threshold=0, random_state=0
    )
    assert np.isfinite(belief.trace["log_prior"]["slopes"]).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_prior_of_ones_own_gives_the_posterior_that_it_should_and_keeps_the_closed_forms_caution():
    (X, y), seen = synthetic.logistic(200, 3), []
    X = pd.DataFrame(X * [1, 10, 100], columns=list("abc"))

    def ridge(names, scales):
        seen.append((names, scales))
        return pm.Normal("slopes", 0, 0.5, dims="feature")

    model, options = (
        LogisticRegression(alpha=4, max_iter=999).fit(X, y),
        {"random_state": 0, "progressbar": False},
    )
    own, same = (ba.posterior(model, X, y, prior=p, predictive=True, **options) for p in (ridge, "penalty"))
    assert seen[0][0] == list("abc")
    np.testing.assert_allclose(seen[0][1], X.std(ddof=0))
    ours, theirs = (each.trace["posterior"]["coef"] for each in (own, same))
    assert (np.abs((ours - theirs).mean(["chain", "draw"])) < 0.15 * theirs.std(["chain", "draw"])).all()
    np.testing.assert_allclose(ours, own.trace["posterior"]["slopes"])
    assert len(workflow(own.trace)) == 3
    points = ba.solve(own, X[:30], y[:30], scale="std").x_adv
    assert ba.gaussian(model, X, y).probability(points, y[:30]).mean() > 0.88
    with pytest.raises(ValueError, match="one slope for each of the 3"):
        ba.posterior(model, X, y, prior=lambda names, scales: pm.Normal("slopes"))
