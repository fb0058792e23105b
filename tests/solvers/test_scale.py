"""Sparse, single-precision, long and lazy tables."""

import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import bayes_alpha as ba
from tests.solvers import problems
from tests.tables import credit

CASES = {"gaussian": problems.gaussian_case, "draws": problems.draws_case, "mixture": problems.mixture_case}


def counts(n, p, density=0.1):
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, p), density=density, format="csr", rng=rng)
    X.data = np.ceil(3 * X.data)
    score = X @ rng.normal(size=p) + rng.normal(size=n)
    return X, (score > np.median(score)).astype(int)


@pytest.mark.parametrize("direction", ["projection", "optimal"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_sparse_rows_give_the_dense_answer_and_stay_sparse(case, direction):
    (belief, _), (X, y) = case(np.random.default_rng(0), 8), counts(12, 8, 0.3)
    options = {"direction": direction, "alpha": [0.6, 0.9], "constraints": ba.Constraints(budget=1.5)}
    result, expected = (
        ba.solve(belief, sparse.csc_matrix(X), y, **options),
        ba.solve(belief, X.toarray(), y, **options),
    )
    assert (result.status == "unreachable").any()
    assert hasattr(result.x_adv.data, "nnz")
    xr.testing.assert_allclose(result.drop_dims("feature"), expected.drop_dims("feature"))
    points = ba.to_frame(result, 0.9)
    assert sparse.issparse(points)
    np.testing.assert_allclose(points.toarray(), ba.to_frame(expected, 0.9), atol=1e-6)
    xr.testing.assert_allclose(belief.probability(result.x_adv, y), belief.probability(expected.x_adv, y))


@pytest.mark.parametrize("scaled", [False, True])
def test_words_can_only_be_added_to_a_wide_sparse_table(scaled, tmp_path):
    X, y = counts(150, 1500, 0.01)
    X = X.astype(np.int64)
    model = make_pipeline(MaxAbsScaler() if scaled else None, LogisticRegression()).fit(X, y)
    belief = ba.gaussian(model, X, y, plug_in=True)
    result = ba.solve(belief, X[:4], y[:4], norm=1, constraints=ba.Constraints(increasing=True))
    points = ba.to_frame(result)
    assert points.dtype == np.int64
    assert (points - X[:4]).min() == 0
    assert points.nnz < 400
    assert (model.predict(points) != y[:4]).all()

    result.to_netcdf(tmp_path / "sparse.nc")
    again = xr.load_dataset(tmp_path / "sparse.nc")
    xr.testing.assert_identical(again, result.as_numpy())
    assert (ba.to_frame(again) != points).nnz == 0
    assert (tmp_path / "sparse.nc").stat().st_size < 100_000


@pytest.mark.parametrize("direction", ["projection", "optimal"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_single_precision_points_still_reach_the_level(case, direction):
    rng = np.random.default_rng(2)
    (belief, chances), X = case(rng, 5, noise=0.1), rng.normal(size=(60, 5)).astype(np.float32)
    y, limits = chances(X).argmax(axis=1), ba.Constraints(bounds=(-3.3, 3.3))
    result = ba.solve(belief, X, y, direction=direction, constraints=limits)
    double = ba.solve(belief, X.astype(float), y, direction=direction, constraints=limits)
    assert result.x_adv.dtype == np.float32
    np.testing.assert_allclose(result.distance, double.distance, rtol=1e-3, atol=1e-5)
    solved = result.status.values[:, 0] == "solved"
    points = result.x_adv.values[solved, 0].astype(float)
    true = 1 - chances(points)[np.arange(len(points)), y[solved]]
    assert true.min() >= 0.9 - 1e-12
    assert np.abs(points).max() <= 3.3


def test_a_job_that_cannot_fit_is_refused_before_it_allocates():
    belief = ba.SampledBelief(np.ones((1, 100_001)))
    with pytest.raises(MemoryError, match=r"1,000,000 rows .* GB.*points=False"):
        ba.solve(belief, sparse.csr_array((1_000_000, 100_000)), 0, direction="projection")
    with pytest.raises(MemoryError, match=r"GB.*points=False"):
        ba.solve(belief, np.broadcast_to(0.0, (1_000_000, 100_000)), 0)


def test_blocks_change_no_answer_and_keep_the_working_memory_flat():
    rng = np.random.default_rng(0)
    (belief, _), X = problems.gaussian_case(rng, 57), rng.normal(size=(200_000, 57)).astype(np.float32)
    tracemalloc.start()
    result = ba.solve(belief, X, direction="projection", points=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.nbytes < X.nbytes / 2
    np.testing.assert_allclose(
        result.distance[::997], ba.solve(belief, X[::997], direction="projection").distance, rtol=1e-5
    )


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None, "scheduler_port": 0}
    with LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("direction", ["projection", "optimal", "own"])
def test_a_dask_array_gives_a_lazy_result(client, direction):
    rng = np.random.default_rng(0)
    (belief, _), X, y = problems.mixture_case(rng, 4), rng.normal(size=(25, 4)), rng.integers(2, size=25)
    options = {
        "alpha": [0.6, 0.8],
        "direction": rng.normal(size=X.shape) if direction == "own" else direction,
    }
    lazy = ba.solve(belief, da.from_array(X, chunks=(10, 2)), da.from_array(y, chunks=7), **options)
    assert all(isinstance(variable.data, da.Array) for variable in lazy.data_vars.values())
    expected = ba.solve(belief, X, y, **options)
    xr.testing.assert_allclose(lazy.compute(), expected)
    assert lazy.attrs == expected.attrs


def test_a_dask_frame_gives_a_lazy_result(client):
    X, y = credit.table()
    belief = ba.gaussian(credit.pipeline().fit(X, y), X, y)
    rows = X[:30].assign(label=y[:30]).set_axis(pd.RangeIndex(100, 130, name="id"))
    table = dd.from_pandas(rows, npartitions=3)
    table, rows = table.map_partitions(lambda part: part[part.index // 10 != 11]), rows.drop(range(110, 120))
    lazy = ba.solve(belief, table, table.label, direction="projection")
    assert isinstance(lazy.x_adv.data, da.Array)
    expected = ba.solve(belief, rows, rows.label, direction="projection")
    xr.testing.assert_allclose(lazy.compute(), expected)
    pd.testing.assert_frame_equal(
        ba.to_frame(lazy), ba.to_frame(expected), check_dtype=False, check_categorical=False
    )


def test_a_lazy_solve_checks_its_arguments_at_once():
    belief, X = ba.GaussianBelief([0, 1], np.eye(2)), da.zeros((6, 1), chunks=3)
    with pytest.raises(ValueError, match="y has 2 rows"):
        ba.solve(belief, X, [0, 1])
    with pytest.raises(ValueError, match="would differ by block"):
        ba.solve(belief, X, scale="std")
    with pytest.raises(ValueError, match="frozen names 4"):
        ba.solve(belief, X, constraints=ba.Constraints(frozen=[4]))
