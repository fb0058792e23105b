import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayes_alpha as ba
from bayes_alpha.inference import fit_problem
from tests import synthetic


def exact(**options):
    return LogisticRegression(solver="newton-cholesky", tol=1e-10, **options)


def paper_covariance(model, X, intercept_penalty=0.0):
    rows = np.column_stack([np.ones(len(X)), X])
    chance = expit(model.decision_function(X))
    information = (rows.T * chance * (1 - chance)) @ rows
    inverse = np.linalg.inv(
        information + model.alpha * np.diag(np.r_[intercept_penalty, np.ones(X.shape[1])])
    )
    return inverse @ information @ inverse


@pytest.mark.parametrize("shape", [(200, 30), (40, 90)], ids=["tall", "wide"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["newton-cg", "liblinear"])
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_large_plug_in_is_the_papers_sandwich(shape, form, solver, monkeypatch):
    monkeypatch.setattr(fit_problem, "MOST_DENSE", 1)
    X, y = synthetic.logistic(*shape)
    X = np.maximum(X, 0)
    model = LogisticRegression(alpha=3, solver=solver, tol=1e-10).fit(X, y)
    belief = ba.gaussian(model, form(X), y, plug_in=True)
    np.testing.assert_allclose(belief.cov, paper_covariance(model, X, solver == "liblinear"), atol=1e-9)


def test_wide_single_precision_stays_single_and_agrees():
    X, y = synthetic.logistic(80, 300)
    model = LogisticRegression(alpha=10, tol=1e-8).fit(X, y)
    single, double = ba.gaussian(model, X.astype(np.float32), y), ba.gaussian(model, X, y)
    assert single.covariance.basis.dtype == single.covariance.factor.dtype == np.float32
    np.testing.assert_allclose(single.probability(X, y), double.probability(X, y), atol=1e-3)
    assert ba.diagnose(single).gaussian_sound is False


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("model", [exact(alpha=0), make_pipeline(StandardScaler(), exact(alpha=5))])
def test_a_fit_without_units_has_a_belief_without_units(model, seed):
    X, y = synthetic.logistic(400, 8, seed)
    rng = np.random.default_rng(seed)
    other = X * 10.0 ** rng.uniform(-3, 4, 8) + rng.normal(size=8)
    first = ba.gaussian(model.fit(X, y), X, y).probability(X, y)
    np.testing.assert_allclose(
        ba.gaussian(model.fit(other, y), other, y).probability(other, y), first, atol=1e-5
    )


def test_a_count_of_two_is_a_repeated_row():
    X, y = synthetic.logistic(200, 5)
    counts = np.random.default_rng(0).integers(0, 4, 200)
    model = exact().fit(X, y, sample_weight=counts)
    weighted = ba.gaussian(model, X, y, freq_weights=counts)
    repeated = ba.gaussian(model, X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(weighted.probability(X, y), repeated.probability(X, y), atol=0.01)


def test_a_larger_defender_is_nearer():
    X, y = synthetic.logistic(500, 6)
    model = exact().fit(X, y)
    sizes = [100, 500, 5000, np.inf]
    distances = [ba.solve(ba.gaussian(model, X, y, n_defender=n), X[:50]).distance.median() for n in sizes]
    assert (np.diff(distances) < 0).all()


def test_with_many_rows_the_covariance_is_twice_the_plug_in():
    X, y = synthetic.logistic(50_000, 3)
    model = exact().fit(X, y)
    ours, paper = ba.gaussian(model, X, y), ba.gaussian(model, X, y, plug_in=True)
    np.testing.assert_allclose(np.diag(ours.cov), 2 * np.diag(paper.cov), rtol=0.06)
    np.testing.assert_allclose(ours.mean, paper.mean, rtol=0.02)
    assert ba.diagnose(ours).gaussian_sound


def test_labels_of_pure_noise_seldom_promise_anything():
    solved = []
    for rng in map(np.random.default_rng, range(30)):
        X, y = rng.normal(size=(300, 20)), rng.integers(2, size=300)
        beliefs = (ba.gaussian(exact().fit(X, y), X, y, plug_in=plug_in) for plug_in in (False, True))
        solved.append([(ba.solve(belief, X[:5], alpha=0.95).status == "solved").mean() for belief in beliefs])
    ours, paper = np.mean(solved, axis=0)
    assert ours < 0.25
    assert paper > 0.95


def test_multinomial_error_matches_the_scatter_over_seeds():
    X, y = synthetic.classes(400, 3, 4)
    model = exact().fit(X, y)
    results = [
        ba.solve(ba.gaussian(model, X, y, random_state=seed), X[:8], direction="projection")
        for seed in range(12)
    ]
    again = [
        ba.gaussian(model, X, y, random_state=seed).probability(results[0].x_adv, model.predict(X[:8]))
        for seed in range(12)
    ]
    assert 0.5 < np.mean([r.mcse.mean() for r in results]) / np.std(again, axis=0, ddof=1).mean() < 2


@pytest.mark.parametrize(
    "fit", [lambda X, y: exact(alpha=0).fit(X, y), lambda X, y: sm.GLM(y, X, sm.families.Binomial()).fit()]
)
@pytest.mark.filterwarnings("ignore")
def test_separated_and_collinear_columns_are_named(fit):
    X, y = synthetic.logistic(300, 3)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(rare=1.0 * (y == 1) * (np.arange(300) < 20))
    with pytest.raises(ValueError, match=r"separated.*'rare'.*posterior"):
        ba.gaussian(fit(frame, y), frame, y)
    frame = frame.assign(rare=frame.a - 2 * frame.c)
    with pytest.raises(ValueError, match=r"'rare'.*collinear.*penalty") as refusal:
        ba.gaussian(fit(frame, y), frame, y)
    assert "'b'" not in str(refusal.value)


@pytest.mark.filterwarnings("ignore")
def test_complete_separation_is_refused():
    X, _ = synthetic.logistic(60, 3)
    y = X[:, 0] + X[:, 1] > 0
    with pytest.raises(ValueError, match="separated"):
        ba.gaussian(LogisticRegression(alpha=0).fit(X, y), X, y)


@pytest.mark.parametrize("shape", [(600, 5), (200, 400)])
def test_another_sample_is_refused(shape):
    X, y = synthetic.logistic(*shape)
    half = len(y) // 2
    with pytest.raises(ValueError, match="not fitted on these data"):
        ba.gaussian(LogisticRegression().fit(X[:half], y[:half]), X[half:], y[half:])


def test_shuffled_labels_are_refused_even_from_a_loose_solver():
    X, y = synthetic.logistic(600, 5)
    model = SGDClassifier(loss="log_loss", alpha=0.01, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="not fitted on these data"):
        ba.gaussian(model, X, np.random.default_rng(0).permutation(y))


def test_a_lasso_is_sent_to_the_paths_that_work():
    X, y = synthetic.regression(100, 4)
    with pytest.raises(TypeError, match=r"ba\.posterior"):
        ba.gaussian(Lasso().fit(X, y), X, y, threshold=50)
    with pytest.raises(ValueError, match="threshold"):
        ba.gaussian(Ridge().fit(X, y), X, y)


def test_a_covariance_that_cannot_fit_is_refused_before_it_is_made():
    X = sparse.eye_array(400_000, 500_000, format="csr")
    y = np.arange(400_000) % 2
    model = LogisticRegression().fit(X, y)
    with pytest.raises(MemoryError, match="GB"):
        ba.gaussian(model, X, y)
