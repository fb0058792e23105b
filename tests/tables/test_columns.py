"""Dummies, whole numbers, long integers, unusual categories and Polars."""

import datetime
import enum
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import bayes_alpha as ba
from bayes_alpha.tables.dummies import find_dummies
from tests.models import zoo

TABLE, SCORE = zoo.population(400, 0)
y = 1 * (SCORE > 0)
MAKERS = {
    "gaussian": ba.gaussian,
    "bootstrap": lambda *data: ba.bootstrap(*data, draws=40, random_state=0, progressbar=False),
    "from_models": lambda model, X, _: ba.from_models(model, X=X),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
@pytest.mark.parametrize(
    ("dtype", "drop_first"), [(bool, False), (float, True), (np.uint8, False), ("boolean", True)]
)
def test_dummies_are_one_category(make, dtype, drop_first):
    X = pd.get_dummies(TABLE, columns=["code", "owner"], drop_first=drop_first).astype({"kids": float})
    X = X.astype(dict.fromkeys(X.columns[3:], dtype))
    model = LogisticRegression().fit(X, y)
    belief = make(model, X, y)
    still = ba.to_frame(ba.solve(belief, X[:30], scale="std"))
    pd.testing.assert_frame_equal(still.iloc[:, 3:], X.iloc[:30, 3:])

    moved = ba.to_frame(
        ba.solve(belief, X[:30], scale="std", constraints=ba.Constraints(switch_cost={"code": 0.1}))
    )
    codes = moved.filter(like="code_").astype(float)
    assert moved.dtypes.equals(X.dtypes)
    assert codes.isin([0, 1]).all(axis=None)
    assert set(codes.sum(axis=1)) <= ({0, 1} if drop_first else {1})
    assert (codes != X[:30].filter(like="code_")).any(axis=None)
    assert moved.filter(like="owner_").equals(X[:30].filter(like="owner_"))
    assert (model.predict(moved) != model.predict(X[:30])).mean() > 0.9


@pytest.mark.parametrize("drop", [None, "first"])
def test_dummies_cost_what_the_same_category_costs_behind_an_encoder(drop, tmp_path):
    X, allowed = (
        pd.get_dummies(TABLE, columns=["code"], drop_first=bool(drop)),
        ba.Constraints(switch_cost=0.2),
    )
    encoded = make_pipeline(zoo.encoder(drop=drop), LogisticRegression(tol=1e-9, max_iter=999)).fit(TABLE, y)
    ba.gaussian(LogisticRegression(tol=1e-9, max_iter=999).fit(X, y), X, y).to_netcdf(tmp_path / "b.nc")
    np.testing.assert_allclose(
        ba.solve(ba.load_belief(tmp_path / "b.nc"), X[:30], constraints=allowed).distance,
        ba.solve(ba.gaussian(encoded, TABLE, y), TABLE[:30], constraints=allowed).distance,
        rtol=1e-3,
    )


def test_which_columns_are_dummies():
    rng = np.random.default_rng(0)

    def levels(*names):
        return rng.choice(names, 200)

    raw = pd.DataFrame(
        {
            "job_secure": rng.integers(2, size=200),
            "job": levels("blue_collar", "blue_sky", "admin"),
            "home_type": levels("flat", "house"),
            "home": levels("own", "rent"),
        }
    )
    genres = pd.DataFrame(
        rng.random((200, 4)) < [0.5, 0.5, 0.01, 0.01], columns=[f"genre_{c}" for c in "abcd"]
    )
    X = pd.concat(
        [pd.get_dummies(raw), genres, pd.get_dummies(levels("f", "m"), prefix="sex", drop_first=True)], axis=1
    )
    found = {group.name: list(X.columns[list(group.columns)]) for group in find_dummies(X, ())}
    assert found == {
        "job": ["job_admin", "job_blue_collar", "job_blue_sky"],
        "home_type": ["home_type_flat", "home_type_house"],
        "home": ["home_own", "home_rent"],
        "sex": ["sex_m"],
    }


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_what_is_whole_follows_the_training_table(make):
    for X in TABLE[["u", "kids"]], TABLE[["kids", "code"]].astype(float):
        belief = make(LogisticRegression().fit(X, y), X, y)
        for i in range(4):
            forms = X.iloc[[i]], X.iloc[i], X.iloc[[i]].astype(float), X.iloc[[i]].convert_dtypes()
            points = np.array([ba.solve(belief, row, alpha=0.6).x_adv.values.ravel() for row in forms])
            np.testing.assert_allclose(points, points[[0, 0, 0, 0]], equal_nan=True)
            kids = points[0, X.columns.get_loc("kids")]
            assert (kids == np.rint(kids)) == (X.kids.dtype == int) or kids == X.kids[i]


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64"])
def test_a_frozen_integer_too_long_for_a_float_is_kept(dtype, tmp_path):
    stamps = 1_700_000_000_000_000_001 + np.random.default_rng(0).integers(10**16, size=400)
    X = TABLE[["u", "v w"]].assign(stamp=pd.array(stamps, dtype))
    belief = ba.gaussian(make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y), X, y)
    ba.solve(belief, X[:9], scale="std", constraints=ba.Constraints(frozen="stamp")).to_netcdf(
        tmp_path / "r.nc"
    )
    moved = ba.to_frame(xr.load_dataset(tmp_path / "r.nc").isel(row=slice(2, None)))
    pd.testing.assert_series_equal(moved.stamp, X.stamp[2:9])


class Colour(enum.Enum):
    RED, GREEN, BLUE = 1, 2, 3

    def __lt__(self, other):
        return self.value < other.value


CATEGORIES = {
    "periods": pd.period_range("2020Q1", periods=3, freq="Q"),
    "decimals": [Decimal("0.10"), Decimal("0.2"), Decimal("1e30") + 1],
    "times": [datetime.time(hour) for hour in (1, 2, 3)],
    "members": list(Colour),
}


@pytest.mark.parametrize("values", CATEGORIES.values(), ids=CATEGORIES)
def test_unusual_categories_are_kept_exactly(values, tmp_path):
    X = TABLE.assign(code=pd.Categorical.from_codes(TABLE.code - 1, values))
    as_text = make_pipeline(FunctionTransformer(lambda column: column.astype(str)), OneHotEncoder())
    model = make_pipeline(
        make_column_transformer((as_text, ["code"]), remainder="passthrough"), LogisticRegression()
    )
    ba.gaussian(model.fit(X, y), X, y).to_netcdf(tmp_path / "b.nc")
    moved = ba.to_frame(ba.solve(ba.load_belief(tmp_path / "b.nc"), X[:9]))
    pd.testing.assert_series_equal(moved.code, X.code[:9])


def test_polars_goes_in_and_comes_back():
    X = pl.from_pandas(zoo.words(TABLE)).cast({"code": pl.Enum(["one", "two", "three"]), "kids": pl.UInt8})
    doubled = FunctionTransformer(lambda table: table.with_columns(pl.col("u") * 2))
    model = make_pipeline(doubled, zoo.encoder(), LogisticRegression(max_iter=500)).fit(X, y)
    result = ba.solve(
        ba.gaussian(model, X, pl.Series(y)),
        X[:9],
        model.predict(X[:9]),
        constraints=ba.Constraints(switch_cost=0.1),
    )
    moved = ba.to_frame(result)
    assert moved.schema == X.schema
    assert (model.predict(moved) != model.predict(X[:9])).all()
    assert ba.plots.changes(result, X[:9], 0).get_yticklabels()
