import arviz as az
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import log_ndtr
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayes_alpha as ba
from tests import synthetic

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("pymc")]  # one worker compiles each model once
QUICK = {"draws": 500, "chains": 2, "cores": 1, "random_state": 0, "progressbar": False}
PLAIN = QUICK | {"prior": "penalty", "n_defender": np.inf}
X, y = synthetic.logistic(400, 1)


def on_a_grid(log_density):
    """The mean and standard deviation of (intercept, slope), by quadrature."""
    grid = np.stack(np.meshgrid(*[np.linspace(-7, 7, 400)] * 2)).reshape(2, -1)
    weights = np.exp((values := log_density(*grid)) - values.max())
    mean = grid @ weights / weights.sum()
    return mean, np.sqrt((grid - mean[:, None]) ** 2 @ weights / weights.sum())


def assert_moments(belief, mean, spread):
    draws = belief.draws.reshape(-1, 2)
    assert (np.abs(draws.mean(axis=0) - mean) < 0.15 * spread).all()
    np.testing.assert_allclose(draws.std(axis=0), spread, rtol=0.12)


@pytest.mark.parametrize("share", [0, 1])
def test_the_penalty_prior_gives_the_posterior_found_by_quadrature(share):
    x, labels, weights = X[:25] * 3 + 1, y[:25], np.arange(25) % 3

    def log_density(b, w):
        score = b + x * w
        return weights @ (labels[:, None] * score - np.logaddexp(0, score)) - 4 * (
            np.abs(w) if share else w**2 / 2
        )

    model = LogisticRegression(alpha=4, l1_ratio=share).fit(x, labels, sample_weight=weights)
    assert_moments(ba.posterior(model, x, labels, freq_weights=weights, **PLAIN), *on_a_grid(log_density))


@pytest.mark.parametrize("link", ["Probit", "CLogLog"])
def test_other_links_give_the_posterior_found_by_quadrature(link):
    x, labels = X[:40], y[:40, None]

    def log_density(b, w):
        score = np.clip(b + x * w, -30, 30)
        no, yes = (
            (log_ndtr(-score), log_ndtr(score))
            if link == "Probit"
            else (-np.exp(score), np.log(-np.expm1(-np.exp(score))))
        )
        return np.where(labels, yes, no).sum(axis=0)

    model = sm.GLM(y[:40], sm.add_constant(x), sm.families.Binomial(getattr(sm.families.links, link)())).fit()
    mean, spread = on_a_grid(log_density)
    mean[0] -= model.family.link(0.5)
    assert_moments(ba.posterior(model, x, y[:40], **PLAIN), mean, spread)
    assert ba.solve(ba.posterior(model, x, y[:40], **QUICK), x[:3]).status.isin(["solved"]).all()


def test_ridge_regression_gives_the_conjugate_posterior():
    x, response = synthetic.regression(200, 1)
    model = Ridge(20).fit(x, response)
    belief = ba.posterior(model, x, response, threshold=0, **PLAIN)
    rows = np.column_stack([np.ones(200), x])
    variance = (np.sum((response - model.predict(x)) ** 2) + 20 * model.coef_ @ model.coef_) / 197
    spread = np.sqrt(variance * np.diag(np.linalg.inv(rows.T @ rows + np.diag([0, 20]))))
    assert_moments(belief, np.r_[model.intercept_, model.coef_], spread)
    assert float(belief.trace.posterior["sigma"].mean()) == pytest.approx(np.sqrt(variance), rel=0.03)


def test_a_lassos_zeros_are_carried_through():
    x, response = synthetic.regression(60, 1)
    belief = ba.posterior(Lasso(3).fit(x, response), x, response, threshold=50, **QUICK)
    assert 0.05 < (belief.trace["defender"]["coef"] == 0).mean() < 0.95
    assert not (belief.trace["posterior"]["coef"] == 0).any()


def test_the_trace_goes_straight_into_arviz_and_survives_saving(tmp_path):
    frame = pd.DataFrame({"income": 1e4 * X[:, 0] + 5e4})
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(frame, y)
    belief = ba.posterior(model, frame, y, **QUICK)
    raw_slope = model[-1].coef_.item() / model[0].scale_.item()
    assert float(az.summary(belief.trace, round_to="none").loc["coef[income]", "mean"]) == pytest.approx(
        raw_slope, rel=0.1
    )
    fitted = np.log(model.predict_proba(frame)[np.arange(len(y)), y]).sum()
    assert az.loo(belief.trace).elpd == pytest.approx(fitted - 2, abs=1)
    assert az.plot_trace_dist(belief.trace, var_names=["coef"], backend="none") is not None
    assert ba.diagnose(belief).converged
    assert ba.diagnose(belief)["r_hat"] == pytest.approx(
        float(az.rhat(belief.trace).to_dataset().to_dataarray().max()), abs=0.01
    )

    belief.to_netcdf(tmp_path / "belief.nc")
    loaded = ba.load_belief(tmp_path / "belief.nc")
    assert loaded.trace["posterior"].to_dataset().equals(belief.trace["posterior"].to_dataset())
    np.testing.assert_array_equal(ba.posterior(model, frame, y, **QUICK).draws, loaded.draws)


@pytest.mark.parametrize("n_defender", [100, None, 4000])
def test_with_many_rows_it_agrees_with_the_closed_form(n_defender):
    model = LogisticRegression().fit(X, y)
    beliefs = {
        "closed": ba.gaussian(model, X, y, n_defender=n_defender),
        "sampled": ba.posterior(model, X, y, n_defender=n_defender, **QUICK | {"draws": 4000}),
    }
    np.testing.assert_allclose(ba.compare(beliefs, X[:50], y[:50], alpha=0.9).success_rate, 0.9, atol=0.04)


@pytest.mark.parametrize("share", [0, 1])
def test_several_classes_agree_with_the_closed_form(share):
    X, y = synthetic.classes(600, 2, 3)
    belief = ba.posterior(LogisticRegression(l1_ratio=share).fit(X, y), X, y, **QUICK)
    beliefs = {"closed": ba.gaussian(LogisticRegression().fit(X, y), X, y), "sampled": belief}
    np.testing.assert_allclose(
        ba.compare(beliefs, X[:30], y[:30], direction="projection").success_rate, 0.9, atol=0.04
    )
    assert belief.trace.posterior["coef"].dims == ("chain", "draw", "class", "feature")


@pytest.mark.filterwarnings("ignore")
def test_separated_classes_are_sampled_and_the_closed_form_is_called_unsound():
    x, labels = X[:30], X[:30, 0] > 0
    model = LogisticRegression(alpha=0).fit(x, labels)
    belief = ba.posterior(model, x, labels, **QUICK)
    assert ba.diagnose(belief).gaussian_sound is False
    assert (belief.probability([[-3.0], [3.0]], [False, True]) < 0.02).all()
    with pytest.raises(ValueError, match="separated"):
        ba.posterior(model, x, labels, prior="penalty")


def test_too_few_draws_are_cured_or_reported(monkeypatch):
    model = LogisticRegression().fit(X, y)
    cured = ba.posterior(model, X, y, **QUICK | {"draws": 200})
    assert cured.record.converged
    assert cured.trace.posterior.sizes["draw"] > 200
    monkeypatch.setattr("bayes_alpha.inference.pymc.sampler.ATTEMPTS", 1)
    with pytest.warns(RuntimeWarning, match="effective sample size"):
        assert not ba.posterior(model, X, y, **QUICK | {"draws": 50}).record.converged


def test_other_options_go_to_pm_sample():
    model = LogisticRegression().fit(X, y)
    belief = ba.posterior(model, X, y, **PLAIN, nuts_sampler="pymc")
    np.testing.assert_allclose(
        belief.draws.mean(axis=(0, 1)), np.r_[model.intercept_, model.coef_[0]], atol=0.05
    )
