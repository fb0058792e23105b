import numpy as np
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from scipy import sparse
from scipy.stats import loguniform
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import bayes_alpha as ba
from bayes_alpha.beliefs.structure import likeliest
from tests import synthetic

X, y = synthetic.logistic(300, 4)
QUIET = {"random_state": 0, "progressbar": False}


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        LinearSVC(),
        make_pipeline(MinMaxScaler(), RidgeClassifier()),
        LogisticRegressionCV(alphas=3, cv=3, scoring="neg_log_loss"),
        ba.AdversarialClassifier(radius=0.05),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_linear_refits_become_linear_draws_that_flip_retrained_models(estimator):
    population, labels = synthetic.logistic(4000, 4)
    belief = ba.bootstrap(estimator, population[:300], labels[:300], draws=41, **QUIET)
    assert belief.draws.shape == (1, 41, 5)
    assert not hasattr(estimator, "classes_")
    result = ba.solve(belief, population[-40:], labels[-40:], alpha=0.9)
    retrained = [
        LogisticRegression().fit(population[rows], labels[rows])
        for rows in np.split(np.arange(300, 3900), 12)
    ]
    flips = np.mean([model.predict(ba.to_frame(result).to_numpy()) != labels[-40:] for model in retrained])
    assert 0.7 < flips < 1


def test_resamples_agree_with_the_closed_form_when_rows_are_many():
    X, y = synthetic.logistic(3000, 4)
    closed = ba.gaussian(LogisticRegression().fit(X, y), X, y)
    for estimator in LogisticRegression(), make_pipeline(MinMaxScaler(), LogisticRegression(alpha=0.01)):
        result = ba.solve(ba.bootstrap(estimator, X, y, draws=200, **QUIET), X[:100], direction="projection")
        assert abs(closed.probability(result.x_adv, likeliest(closed, X[:100])).mean() - 0.9) < 0.04


def test_a_hyperprior_widens_the_belief_and_repeats_exactly():
    def spread(**options):
        draws = ba.bootstrap(LogisticRegression(), X, y, draws=30, **QUIET, **options).draws[0]
        return np.std(draws / np.linalg.norm(draws, axis=1, keepdims=True), axis=0).sum(), draws

    (known, _), (unknown, draws) = spread(), spread(hyperprior={"alpha": loguniform(1, 1e3)})
    assert unknown > 1.2 * known
    np.testing.assert_array_equal(spread(hyperprior={"alpha": loguniform(1, 1e3)}, n_jobs=2)[1], draws)


@pytest.mark.parametrize(
    ("estimator", "labels", "threshold"),
    [
        (DecisionTreeClassifier(max_depth=3), np.array(["no", "yes"])[y], None),
        (RandomForestRegressor(3, max_depth=3), X[:, 0] + y, 0.5),
        (make_pipeline(FunctionTransformer(lambda X: np.log(X + 6)), LogisticRegression()), y, 0.7),
    ],
)
def test_other_refits_are_read_and_their_probability_is_reported(estimator, labels, threshold):
    belief = ba.bootstrap(estimator, X, labels, draws=10, threshold=threshold, **QUIET)
    result = ba.solve(belief, X[:6], alpha=0.8)
    assert "structure" in ba.diagnose(belief).method
    assert (result.status == "solved").sum() >= 4
    start = belief.classes[(belief.probability(X[:6], target=belief.classes[1]).values > 0.5) * 1]
    assert (belief.probability(result.x_adv, start).fillna(1) >= 0.8).all()


def test_sparse_rows_give_the_dense_answer():
    rows = np.maximum(X, 0)
    dense, stored = (
        ba.bootstrap(RidgeClassifier(tol=1e-10), each, y, draws=10, **QUIET)
        for each in (rows, sparse.csr_matrix(rows))
    )
    np.testing.assert_allclose(stored.draws, dense.draws, atol=1e-5)


@pytest.mark.slow
def test_refits_and_backtests_on_a_cluster_equal_those_in_memory():
    def run(**options):
        belief = ba.bootstrap(LinearSVC(), X, y, draws=8, **QUIET, **options)
        return belief.draws, ba.backtest(
            LogisticRegression(), X, y, repeats=3, defenders=10, **QUIET, **options
        )

    draws, checked = run()
    cluster = LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client, parallel_config("dask"):
        remote_draws, remote = run(n_jobs=2)
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > 0
    np.testing.assert_allclose(remote_draws, draws, rtol=1e-9)
    np.testing.assert_allclose(remote.to_dataarray(), checked.to_dataarray(), rtol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"draws": 1}, "draws"),
        ({"y": y[:-1]}, "one label a row"),
        ({"n_defender": 0}, "n_defender"),
        ({"estimator": len}, "estimator"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ba.bootstrap(**{"estimator": LogisticRegression(), "X": X, "y": y} | arguments)
