"""The form of a result, its labels, its errors, and its way through netCDF."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_alpha as ba
from tests.solvers import problems

MEAN, COV = problems.random_moments(np.random.default_rng(0), 3, noise=0.2)
BELIEF = ba.GaussianBelief(MEAN, COV)
NAMED = ba.GaussianBelief(MEAN, COV, features=list("abc"))
X = np.random.default_rng(1).normal(size=(4, 3))
FRAME = pd.DataFrame(X, columns=list("abc"), index=list("wxyz"))
Y = np.array([0, 1, 1, 0])
DIRECTIONS = ["projection", "optimal"]


def reopened(result, tmp_path):
    result.to_netcdf(tmp_path / "result.nc")
    return xr.load_dataset(tmp_path / "result.nc")


@pytest.mark.parametrize("direction", DIRECTIONS)
@pytest.mark.parametrize("n", [0, 1])
@pytest.mark.parametrize(
    "belief", [ba.GaussianBelief([-1, 1], 0.01 * np.eye(2)), ba.SampledBelief([[-1, 1], [-2, 1]])], ids=repr
)
def test_every_dimension_is_kept(belief, n, direction):
    result = ba.solve(belief, np.zeros((n, 1)), direction=direction)
    assert result.x_adv.sizes == {"row": n, "alpha": 1, "feature": 1}
    assert all(
        result[name].dims == ("row", "alpha")
        for name in ("status", "intensity", "distance", "probability", "mcse")
    )
    assert ba.to_frame(result).shape == (n, 1)
    assert belief.probability(result.x_adv, 0).shape == (n, 1)


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_leaving_out_the_points_changes_nothing_else(direction):
    full = ba.solve(BELIEF, X, Y, alpha=[0.6, 0.9], direction=direction)
    xr.testing.assert_identical(
        ba.solve(BELIEF, X, Y, alpha=[0.6, 0.9], direction=direction, points=False),
        full.drop_vars(["x_adv", "x", "scale"]),
    )


def test_each_row_leaves_its_own_label_and_the_likeliest_by_default():
    own = (problems.with_ones(X) @ MEAN > 0).astype(int)
    assert set(own) == {0, 1}
    result = ba.solve(BELIEF, X)
    xr.testing.assert_identical(result, ba.solve(BELIEF, X, own))
    xr.testing.assert_identical(result, ba.solve(BELIEF, X, target=1 - own))
    assert ((problems.with_ones(result.x_adv.values[:, 0]) @ MEAN > 0) != own).all()


def test_a_row_that_is_there_already_stays():
    result = ba.solve(BELIEF, X, target=problems.with_ones(X) @ MEAN > 0, alpha=0.5).squeeze()
    assert (result.status == "already").all()
    assert (result.intensity == 0).all()
    assert (result.distance == 0).all()
    np.testing.assert_array_equal(result.x_adv, X)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical, pd.array, pd.DataFrame])
@pytest.mark.parametrize("classes", [("ham", "spam"), (False, True), (-1, 1), (1, 0), (2.5, 7.0), ("no", 1)])
def test_labels_of_any_kind(classes, container):
    if container is np.array and classes == ("no", 1):
        container = lambda labels: np.array(labels, dtype=object)  # noqa: E731
    belief = ba.GaussianBelief(MEAN, COV, classes=classes)
    xr.testing.assert_identical(
        ba.solve(belief, X, container([classes[i] for i in Y])), ba.solve(BELIEF, X, Y)
    )
    xr.testing.assert_identical(ba.solve(belief, X, target=classes[1]), ba.solve(BELIEF, X, target=1))


INDEXES = {
    "range": pd.RangeIndex(10, 2, -2),
    "named": pd.Index([7, 3, 3, 1], name="id"),
    "text": pd.Index(["a/b", "é", "", "z"]),
    "floats": pd.Index([0.5, 1.5, np.nan, 3]),
    "booleans": pd.Index([True, False, True, False]),
    "dates": pd.date_range("2020-01-01", periods=4, name="day"),
    "zoned dates": pd.date_range("2020-01-01", periods=4, tz="Europe/Paris"),
    "durations": pd.to_timedelta([1, 2, 3, 4], unit="h"),
    "periods": pd.period_range("2020-01", periods=4, freq="M"),
    "categorical": pd.CategoricalIndex(list("abab")),
    "nullable": pd.Index([1, 2, 3, 4], dtype="Int64"),
    "multiple": pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["letter", None]),
    "mixed": pd.Index([1, "b", None, (2, 3)], tupleize_cols=False),
    "intervals": pd.interval_range(0, 4),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_a_result_survives_netcdf_with_any_index(kind, tmp_path):
    index = INDEXES[kind]
    result = ba.solve(NAMED, FRAME.set_axis(index), Y, alpha=[0.6, 0.9])
    again = reopened(result, tmp_path)
    xr.testing.assert_identical(again, result)
    restored = ba.to_frame(again, 0.9).index
    assert restored.names == index.names
    assert list(map(str, restored)) == list(map(str, index))
    assert kind in ("mixed", "intervals", "floats") or restored.tolist() == index.tolist()


@pytest.mark.parametrize(
    "names",
    [
        ["a/b", "é ü", "row"],
        [5, 0, 2],
        [1, "b", 2.5],
        pd.MultiIndex.from_product([["x"], [1, 2, 3]]),
        pd.date_range("2020", periods=3),
    ],
    ids=["text", "numbers", "mixed", "multiple", "dates"],
)
def test_a_result_survives_netcdf_with_any_names(names, tmp_path):
    frame = pd.DataFrame(X, columns=names)
    belief = ba.mixture({"only": ba.GaussianBelief(MEAN, COV, features=frame.columns)})
    budget = ba.solve(belief, frame, Y, norm=np.inf).distance.median()
    result = ba.solve(belief, frame.iloc[:, ::-1], Y, norm=np.inf, constraints=ba.Constraints(budget=budget))
    assert (result.status == "unreachable").any()
    again = reopened(result, tmp_path)
    xr.testing.assert_identical(again, result)
    assert ba.to_frame(again).columns.tolist() == frame.columns.tolist()
    np.testing.assert_allclose(
        belief.probability(again.x_adv, Y), result.probability.where(result.distance < np.inf)
    )


def test_results_share_no_state():
    first = ba.solve(BELIEF, X)
    first["alpha"].attrs["note"] = "mine"
    assert not ba.solve(BELIEF, X)["alpha"].attrs


def test_a_result_can_be_selected_and_joined():
    result = ba.solve(NAMED, FRAME, Y, alpha=[0.6, 0.9])
    assert result.x_adv.sel(row="x", alpha=0.9, feature="b") == result.x_adv[1, 1, 1]
    xr.testing.assert_identical(
        xr.concat([result.isel(row=[0]), result.isel(row=slice(1, 4))], "row", data_vars="minimal"), result
    )
    pd.testing.assert_frame_equal(
        ba.to_frame(result.sel(row="x", alpha=0.9)), ba.to_frame(result, 0.9).loc[["x"]]
    )
    np.testing.assert_allclose(
        NAMED.probability(result.x_adv.sel(alpha=0.9), Y), result.probability.sel(alpha=0.9)
    )
    np.testing.assert_allclose(
        NAMED.probability(result.x_adv.sel(row="x"), 1), result.probability.sel(row="x")
    )


def spoilt(value):
    frame = FRAME.astype(object if isinstance(value, str) else float)
    frame.loc["y", "b"] = value
    return frame


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": spoilt(np.nan)}, r"missing value \(NaN\) in column 'b', row 'y'"),
        ({"X": spoilt(-np.inf)}, "infinite value in column 'b', row 'y'"),
        ({"X": spoilt("n/a")}, "Column 'b' must hold real numbers, but row 'y' has 'n/a'"),
        ({"X": X + 1j}, "must hold real numbers"),
        ({"X": X[:, :2]}, "2 columns, but the model has 3"),
        ({"X": X[None]}, r"shape \(1, 4, 3\)"),
        ({"X": FRAME.drop(columns="c")}, "lacks the columns 'c'"),
        ({"X": FRAME.set_axis(list("aab"), axis=1)}, "several columns named 'a'"),
        ({"y": [0, 1, 2, 0]}, "unknown label 2 at position 2"),
        ({"y": pd.array([0, 1, None, 0])}, "unknown label .* at position 2"),
        ({"y": [0, 1]}, "X has 4 rows"),
        ({"target": "spam"}, "target has the unknown label 'spam'"),
        *(
            ({"alpha": alpha}, "strictly between 0 and 1")
            for alpha in (0, 1, 90, np.nan, [], "high", [[0.9]])
        ),
        ({"alpha": [0.9, 0.9]}, "repeats a level"),
        ({"direction": "gradient"}, "direction must be"),
        ({"direction": X[:2]}, "direction has the shape"),
        ({"direction": spoilt(np.nan)}, "direction has a NaN or infinite value in row 'y'"),
        ({"norm": 3}, "norm must be"),
        ({"scale": "mad"}, "scale must be"),
        ({"scale": [1, 2]}, "scale has the shape"),
        ({"scale": {"b": 0}}, "scale of 'b' is 0"),
        ({"scale": {"d": 1}}, "scale names 'd'"),
        ({"X": X[:1], "scale": "std"}, "one row has no spread"),
        ({"constraints": ba.Constraints(frozen=["d"])}, "frozen names 'd'"),
        ({"constraints": ba.Constraints(increasing=[3])}, "increasing names 3"),
        ({"constraints": ba.Constraints(bounds={"a": (1, 0)})}, "bounds of 'a'"),
        ({"constraints": ba.Constraints(bounds=0)}, "bounds must be"),
        ({"constraints": ba.Constraints(budget=-1)}, "budget must be"),
        ({"constraints": ba.Constraints(switch_cost={"a": 1})}, "'a', which is numeric"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        ba.solve(NAMED, **{"X": FRAME} | arguments)


def test_misplaced_objects_are_named():
    with pytest.raises(TypeError, match="solve takes a belief"):
        ba.solve(X, X)
    with pytest.raises(TypeError, match=r"ba\.Constraints"):
        ba.solve(BELIEF, X, constraints={"frozen": [0]})
    with pytest.raises(ValueError, match="Pass y"):
        BELIEF.probability(X)
    with pytest.raises(ValueError, match="no points"):
        ba.to_frame(ba.solve(BELIEF, X, points=False))
    with pytest.raises(ValueError, match="one of the result's levels"):
        ba.to_frame(ba.solve(BELIEF, X), 0.5)
