"""Batched refits against scikit-learn's, on the very same resamples."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import ElasticNet, LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler, scale

from bayes_alpha.inference.assemble import deciding, sampled
from bayes_alpha.inference.fit_problem import FitProblem
from bayes_alpha.inference.newton import own_objective
from bayes_alpha.inference.refit.batched import Refitter, resampled_batch
from bayes_alpha.inference.refit.refits import batch_refits, batchable
from bayes_alpha.inference.refit.resampler import Resampler
from bayes_alpha.models.reading import read_surrogate
from tests import data, synthetic

TIGHT = {"solver": "newton-cholesky", "tol": 1e-10}


def both_ways(estimator, X, y, count, size, threshold=None):
    """Our coefficients (count, C, 1+m), the problem, and the rows of each resample."""
    source = Resampler.of(estimator, X, y, threshold)
    problem = batchable(source, clone(estimator).fit(X, y), len(y))
    rng = np.random.default_rng(0)
    sets = [source.draw(size, rng) for _ in range(count)]
    return problem.to_model(batch_refits(source, problem, iter(sets), count, size)), problem, sets


@pytest.mark.parametrize("size", [40, 400, 1600])
@pytest.mark.parametrize(
    ("estimator", "table"),
    [
        (LogisticRegression(**TIGHT), synthetic.logistic(400, 5)),
        (
            LogisticRegression(alpha=9, fit_intercept=False, class_weight={0: 3}, **TIGHT),
            synthetic.logistic(400, 5),
        ),
        (LogisticRegression(class_weight="balanced", **TIGHT), synthetic.classes(400, 4, 3)),
        (make_pipeline(StandardScaler(), LogisticRegression(alpha=20, **TIGHT)), synthetic.logistic(400, 5)),
        (make_pipeline(StandardScaler(), Ridge(30)), synthetic.regression(400, 5)),
        (LinearRegression(), synthetic.regression(400, 5)),
    ],
)
def test_each_refit_is_the_estimators_own(estimator, table, size):
    X, y = np.exp(table[0] / 2), table[1]
    is_regression = y.dtype == float
    ours, problem, resamples = both_ways(estimator, X, y, 5, size, 0.0 if is_regression else None)
    for own, rows in zip(
        sampled(problem.surrogate, deciding(problem.surrogate, ours)[None]).coefficients,
        resamples,
        strict=True,
    ):
        model = clone(estimator).fit(X[rows], y[rows])
        expected = model.predict(X) if is_regression else model.decision_function(X)
        scores = X @ own[:, 1:].T + own[:, 0]
        np.testing.assert_allclose(scores.squeeze(), expected, atol=2e-3)


def test_refits_of_a_table_with_categories_are_the_pipelines_own():
    X, y = data.table("german_credit", "credit_risk")
    words = list(X.select_dtypes(exclude="number"))
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), words), remainder=StandardScaler()
    )
    pipeline = make_pipeline(columns, LogisticRegression(**TIGHT))
    ours, problem, resamples = both_ways(pipeline, X, y, 3, 200)
    belief = sampled(problem.surrogate, deciding(problem.surrogate, ours)[None])
    encoded = belief.schema.encode(belief.schema.read(X).values)
    for own, rows in zip(belief.coefficients[:, 0], resamples, strict=True):
        expected = clone(pipeline).fit(X.iloc[rows], y.iloc[rows]).decision_function(X)
        np.testing.assert_allclose(encoded @ own[1:] + own[0], expected, atol=2e-3)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_every_spambase_refit_is_at_least_as_well_converged(raw):
    X, y = (each.to_numpy(dtype=float) for each in data.table("spambase", "spam"))
    X = X if raw else scale(X)
    ours, _, resamples = both_ways(LogisticRegression(), X, y, 30, len(y))
    for own, rows in zip(ours[:, 0], resamples, strict=True):
        model = LogisticRegression().fit(X[rows], y[rows])

        def objective(intercept, slopes, rows=rows):
            score = X[rows] @ slopes + intercept
            return np.sum(np.logaddexp(0, score) - y[rows] * score) + slopes @ slopes / 2

        assert objective(own[0], own[1:]) <= objective(model.intercept_[0], model.coef_[0])


@pytest.mark.parametrize(
    ("estimator", "table", "threshold"),
    [
        (LogisticRegression(alpha=12, l1_ratio=1, tol=1e-9), synthetic.logistic(300, 8), None),
        (LogisticRegression(alpha=12, l1_ratio=0.7, tol=1e-9), synthetic.classes(300, 5, 3), None),
        (ElasticNet(7, l1_ratio=0.9, tol=1e-10), synthetic.regression(300, 8), 0.0),
    ],
)
def test_lasso_refits_match_with_their_zeros(estimator, table, threshold):
    X, y = table
    problem = FitProblem(read_surrogate(estimator.fit(X, y), X, y, threshold=threshold))
    copies = np.random.default_rng(0).multinomial(300, np.full(300, 1 / 300), 4)
    batch = resampled_batch(problem, copies, problem.surrogate.response, 1.0, 1.0)
    ours = problem.to_model(Refitter(own_objective(problem), problem.estimate).fit(batch, problem.estimate))
    for own, weights in zip(ours, copies, strict=True):
        expected = np.atleast_2d(clone(estimator).fit(X, y, sample_weight=weights).coef_)
        np.testing.assert_allclose(own[:, 1:], expected, atol=0.01 * np.abs(expected).max())
    assert (ours[..., 1:] == 0).any()


def test_preprocessing_that_learns_more_is_not_batched():
    X, y = synthetic.logistic(100, 3)
    for estimator in (
        make_pipeline(MinMaxScaler(), LogisticRegression()),
        GridSearchCV(LogisticRegression(), {"alpha": [1, 2]}),
    ):
        assert batchable(Resampler.of(estimator, X, y, None), estimator.fit(X, y), 100) is None


def test_a_self_tuning_defender_keeps_copies_of_a_row_in_one_fold():
    X, y = synthetic.logistic(100, 3)
    rows = np.random.default_rng(0).integers(100, size=100)
    fitted = Resampler.of(GridSearchCV(LogisticRegression(), {"alpha": [1, 2]}, cv=4), X, y, None).fit(
        rows, {}, 0
    )
    assert fitted.n_splits_ == 4
    for train, test in fitted.cv.split(X[rows], y[rows]):
        assert not set(rows[train]) & set(rows[test])
        assert len(train) + len(test) == 100
