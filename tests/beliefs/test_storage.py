"""A saved belief gives the same answers when it is loaded."""

import numpy as np
import pytest
import xarray as xr
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import bayes_alpha as ba
from bayes_alpha.beliefs.covariance import Covariance
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.structure import parts_of
from tests.solvers import problems
from tests.tables import credit

RNG = np.random.default_rng(0)
X, MEAN = RNG.normal(size=(5, 3)), RNG.normal(size=4)
TABLE, LABELS = credit.table(missing=True)


def with_trace():
    draws = MEAN + 0.2 * RNG.normal(size=(2, 30, 4))
    posterior = xr.Dataset({"coef": (("chain", "draw", "feature"), draws)}, {"feature": list("iabc")})
    return replaced(ba.SampledBelief(draws), trace=xr.DataTree.from_dict({"posterior": posterior}))


def low_rank(basis):
    return ba.GaussianBelief(MEAN, Covariance(0.1 * RNG.normal(size=(2, 2)), np.full(4, 0.01), basis))


def from_table(**options):
    return ba.gaussian(credit.pipeline(impute=True, **options).fit(TABLE, LABELS), TABLE, LABELS)


def fitted_models():
    models = [credit.pipeline(impute=True).fit(TABLE[i::2], LABELS[i::2]) for i in (0, 1)]
    return ba.from_models(models, [3, 1])


BELIEFS = {
    "named gaussian": (
        lambda: ba.GaussianBelief(MEAN, 0.1 * np.eye(4), features="abc", classes=(False, True)),
        X,
    ),
    "certain": (lambda: ba.GaussianBelief(MEAN, np.zeros((4, 4)), classes=("no", 1)), X),
    "dense basis": (lambda: low_rank(RNG.normal(size=(2, 4))), X),
    "sparse basis": (lambda: low_rank(sparse.csr_array([[1.0, 0, 2, 0], [1, 0, 0, 3]])), X),
    "trace": (with_trace, X),
    "three classes": (lambda: problems.draws_case(RNG, 3, classes=3)[0], X),
    "categories": (lambda: from_table(handle_unknown="ignore"), TABLE[:5]),
    "weighted models": (fitted_models, TABLE[:5]),
    "nested": (
        lambda: ba.mixture({"a/b": problems.mixture_case(RNG, 3)[0], "trace": with_trace()}, [1, 2]),
        X,
    ),
    "mixed schemas": (
        lambda: ba.mixture({"one": from_table(drop="first"), "two": fitted_models()}),
        TABLE[:5],
    ),
}


@pytest.mark.parametrize(("make", "rows"), BELIEFS.values(), ids=BELIEFS)
def test_a_loaded_belief_answers_alike(make, rows, tmp_path):
    belief, path = make(), tmp_path / "belief.nc"
    belief.to_netcdf(path)
    ba.load_belief(path).to_netcdf(path)  # the file is not held open, and a loaded belief saves too
    loaded = ba.load_belief(str(path))
    assert loaded.classes.tolist() == belief.classes.tolist()
    assert ba.diagnose(loaded) == ba.diagnose(belief)
    for direction in ("projection", "optimal"):
        xr.testing.assert_allclose(*(ba.solve(each, rows, direction=direction) for each in (loaded, belief)))
    for ours, theirs in zip(
        [loaded, *parts_of(loaded).values()], [belief, *parts_of(belief).values()], strict=True
    ):
        assert ours.trace is theirs.trace is None or ours.trace.identical(theirs.trace)


def test_a_black_box_is_refused_and_leaves_the_file_whole(tmp_path):
    labels, path = [0, 1, 0, 1, 1], tmp_path / "belief.nc"
    linear = ba.from_models([LogisticRegression().fit(X, labels)])
    linear.to_netcdf(path)
    with pytest.raises(TypeError, match=r"joblib\.dump"):
        ba.mixture({"linear": linear, "kernel": ba.from_models([SVC().fit(X, labels)])}).to_netcdf(path)
    np.testing.assert_array_equal(ba.load_belief(path).draws, linear.draws)


def test_other_files_are_refused(tmp_path):
    ba.solve(with_trace(), X).to_netcdf(tmp_path / "result.nc")
    with pytest.raises(ValueError, match="does not hold a belief"):
        ba.load_belief(tmp_path / "result.nc")
    xr.Dataset(attrs={"format_version": 99}).to_netcdf(tmp_path / "future.nc")
    with pytest.raises(ValueError, match="format version 99"):
        ba.load_belief(tmp_path / "future.nc")
