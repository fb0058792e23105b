"""Each picture shows the numbers that it was given, and counts the rows that have none."""

from io import BytesIO

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bayes_alpha as ba
from bayes_alpha import plots

LEVELS = [0.6, 0.8, 0.95]
HOSTILE = r"_cost $\frac{$ in $"  # hidden from legends, and an error as mathtext
X = pd.DataFrame({"a": -np.arange(1.0, 11), "b": np.linspace(-1, 1, 10)}, index=list("qrstuvwxyz"))
BELIEF = ba.GaussianBelief([0, 1, 0.2], 0.02 * np.eye(3), features=["a", "b"])


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def result():
    """The farthest rows are beyond the budget."""
    return ba.solve(BELIEF, X, 0, alpha=LEVELS, constraints=ba.Constraints(budget=7.1))


@pytest.fixture(scope="module")
def missed(result):
    counts = (result.status == "unreachable").sum("row").values
    assert 0 < counts.min() < counts.max() < 5
    return counts


def texts(items):
    return [item.get_text() for item in items]


def drawn_text(ax):
    """The picture as SVG, with its text as text."""
    image = BytesIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(image, format="svg")
    return image.getvalue().decode()


def test_the_median_ranks_unreachable_rows_last_and_counts_them(result, missed, ax):
    assert plots.intensity_curve(result.isel(alpha=[2, 0, 1]), ax=ax) is ax
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), LEVELS)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), np.sort(result.intensity, axis=0)[4])
    assert sorted(texts(ax.texts)) == [str(count) for count in missed]
    assert texts(ax.get_legend().texts) == ["unreachable rows, of 10"]


def test_one_row_is_found_by_its_label(result, ax):
    plots.intensity_curve(result, "r", ax)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), result.intensity.sel(row="r"))
    with pytest.raises(ValueError, match="exactly one of the rows 'q'"):
        plots.intensity_curve(result, 1, ax)


def test_violins_count_unreachable_rows(result, missed, ax):
    plots.intensity_distribution(result, ax)
    assert len(ax.collections) == 3
    assert texts(ax.get_xticklabels()) == [
        f"α = {level}\n{count} of 10\nunreachable" for level, count in zip(LEVELS, missed, strict=True)
    ]


def test_negative_intensities_are_in_view(ax):
    crossed = ba.solve(BELIEF, [[0.01, 0.0]], 0, alpha=LEVELS, direction="projection")
    plots.intensity_curve(crossed, ax=ax)
    assert ax.get_ylim()[0] < crossed.intensity.min() < -1


def test_an_outlier_is_counted_and_does_not_flatten_its_violin(result, ax):
    level = result.sel(alpha=0.6).copy(deep=True)
    level["intensity"][0] = 1e6
    plots.intensity_distribution({"one": level}, ax)
    assert texts(ax.texts) == ["1 higher"]
    assert ax.get_ylim()[1] < 10


@pytest.mark.parametrize(("weakest", "scale"), [(0.1, "log"), (0, "symlog")])
def test_penalties_are_put_in_order(result, ax, weakest, scale):
    doubled = result.assign(intensity=2 * result.intensity)
    plots.intensity_by_regularization({10: doubled, weakest: result}, ax)
    x, y = ax.lines[0].get_data()
    assert (list(x), y[1], ax.get_xscale()) == ([weakest, 10], 2 * y[0], scale)


def test_the_flip_curve_is_a_share_of_all_rows(result, missed, ax):
    plots.flip_curve(result, ax)
    for line, distance, count in zip(ax.lines, result.distance.T.values, missed, strict=True):
        budgets, share = line.get_data()
        np.testing.assert_allclose(share, (distance <= budgets[:, None]).mean(axis=1))
        assert share[-1] == pytest.approx(1 - count / 10)
        assert f"{count} of 10 unreachable" in line.get_label()


def test_calibration_has_a_series_for_each_belief(ax):
    achieved, dims = np.array([[0.61, 0.8, 0.94], [0.5, 0.7, 0.8]]), ("belief", "alpha")
    variables = {
        "achieved": achieved,
        "standard_error": achieved / 100,
        "unreachable": [[0] * 3, [0.002] * 3],
    }
    test = xr.Dataset({k: (dims, v) for k, v in variables.items()}, {"belief": ["a", "b"], "alpha": LEVELS})
    plots.calibration({"small": test}, ax)
    for (line, _, (bars,)), expected in zip(ax.containers, achieved, strict=True):
        np.testing.assert_array_equal(line.get_ydata(), expected)
        np.testing.assert_allclose(np.array(bars.get_segments())[:, 1, 1], 1.02 * expected)
    assert texts(ax.get_legend().texts)[1:] == ["small, a", "small, b (up to 0.2% of rows unreachable)"]


def test_the_transfer_matrix_has_crafters_down_and_judges_across(ax):
    vague = ba.GaussianBelief([0, 1, 0.2], 0.2 * np.eye(3), features=["a", "b"])
    compared = ba.compare({HOSTILE: BELIEF, "vague": vague}, X, 0, alpha=[0.8, 0.9])
    plots.transfer_matrix(compared, 0.9, ax)
    rates = ax.images[0].get_array()
    np.testing.assert_allclose(rates.diagonal(), 0.9, atol=1e-6)
    assert rates[0, 1] < 0.9 < rates[1, 0]
    assert HOSTILE in drawn_text(ax)
    with pytest.raises(ValueError, match="one of the result's levels"):
        plots.transfer_matrix(compared, ax=ax)


def test_changes_are_in_standard_deviations(result, ax):
    plots.changes(result, X[["b", "a"]], "s", 0.8, ax)
    steps = (ba.to_frame(result, 0.8).loc["s"] - X.loc["s"]) / X.std(ddof=0)
    shown = dict(zip(texts(ax.get_yticklabels()), (bar.get_width() for bar in ax.patches), strict=True))
    assert shown == pytest.approx(steps.to_dict())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_changes_of_one_unnamed_row_are_in_raw_units(form, ax):
    row = form(np.array([[-2.0, 0.0]]))
    solved = ba.solve(ba.GaussianBelief([0, 1, 0], np.zeros((3, 3))), row, 0)
    plots.changes(solved, row, 0, ax=ax)
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([2])
    assert "raw units" in ax.get_xlabel()


def test_changes_name_both_categories(ax):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=300), HOSTILE: rng.choice(["$5", "$9"], 300)})
    y = rng.logistic(size=300) < 0.3 * table["x"] + np.where(table[HOSTILE] == "$9", 2, -2)
    encoder = make_column_transformer((OneHotEncoder(), [HOSTILE]), remainder="passthrough")
    belief = ba.gaussian(make_pipeline(encoder, LogisticRegression()).fit(table, y), table, y)
    rows = table[table[HOSTILE] == "$5"].head(3)
    solved = ba.solve(belief, rows, False, constraints=ba.Constraints(switch_cost=0.1))
    svg = drawn_text(plots.changes(solved, rows, rows.index[0], ax=ax))
    assert "$5 → $9" in svg
    assert HOSTILE in svg


def test_changes_say_that_a_row_is_unreachable(result, ax):
    assert "Unreachable" in plots.changes(result, X, "z", 0.95, ax).texts[0].get_text()
    with pytest.raises(ValueError, match="the table that was solved"):
        plots.changes(result, X.head(3), "q", 0.95, ax)


@pytest.mark.parametrize("plot", [plots.intensity_curve, plots.intensity_distribution, plots.flip_curve])
class TestPicturesOfASolve:
    def test_labels_stay_text(self, plot, result, ax):
        assert HOSTILE in drawn_text(plot({HOSTILE: result, "other": result.sel(alpha=0.8)}, ax=ax))

    def test_nothing_reachable_is_still_a_picture(self, plot):
        ax = plot(ba.solve(BELIEF, X, 0, constraints=ba.Constraints(budget=0.01)))
        svg = drawn_text(ax)
        plt.close(ax.figure)
        assert "unreachable" in svg
        assert ax.get_xlabel() and ax.get_ylabel()

    def test_other_input_is_refused(self, plot, result, ax):
        with pytest.raises(TypeError, match="that solve returns"):
            plot(result.intensity, ax=ax)
        with pytest.raises(ValueError, match="no rows"):
            plot(result.isel(row=[]), ax=ax)
