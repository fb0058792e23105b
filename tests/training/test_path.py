"""The path, and its picture."""

import numpy as np
import pytest
import xarray as xr
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes

from bayes_alpha.plots.paths import regularization_path
from bayes_alpha.training.estimators import AdversarialClassifier, AdversarialRegressor
from bayes_alpha.training.fitting import SeparationWarning
from bayes_alpha.training.path import adversarial_path
from tests.training.reference import classification, objective, regression


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize(
    ("loss", "estimator", "problem"),
    [
        ("squared", AdversarialRegressor, regression(0, 40, 5)),
        ("squared", AdversarialRegressor, regression(0, 20, 130)),
        ("logistic", AdversarialClassifier, classification(0, 80, 5)),
    ],
)
def test_each_point_is_the_estimators_fit(p, loss, estimator, problem):
    X, y = problem
    radii, weight = [0.1, 0.4, 0.0001, 0.2, 0.1], np.linspace(0.5, 2, len(y))
    path = adversarial_path(X, y, radii, norm=p, loss=loss, sample_weight=weight)
    assert path.radius.values.tolist() == radii
    for k, radius in enumerate(radii):
        model, point = estimator(radius, p).fit(X, y, weight), path.isel(radius=k)
        assert float(point.objective) == pytest.approx(objective(model, X, y, radius, p, weight), rel=2e-8)
        model.coef_, model.intercept_ = point.coef.values, float(point.intercept)
        assert float(point.objective) == pytest.approx(objective(model, X, y, radius, p, weight))
        assert float(point.train_loss) == pytest.approx(objective(model, X, y, 0, p, weight))


def test_the_default_path_starts_at_zero_is_labelled_and_can_be_saved(tmp_path):
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    path = adversarial_path(X, y)
    assert path.coef.shape == (50, 10)
    assert path.radius[0] == path.zero_radius
    assert not path.coef[0].any()
    assert set(path.feature[path.coef[1] != 0].values) == {"bmi", "s5"}
    path.to_netcdf(tmp_path / "path.nc")
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "path.nc"), path)


def test_warm_starts_save_iterations():
    X, y = load_diabetes(return_X_y=True)
    path = adversarial_path(X, y)
    cold = sum(AdversarialRegressor(radius).fit(X, y).n_iter_ for radius in path.radius.values)
    assert path.n_iter.sum() < 0.8 * cold


def test_separable_radii_are_marked_with_one_warning():
    X, y = np.array([[-3.0], [-1], [1], [3]]), [0, 0, 1, 1]
    with pytest.warns(SeparationWarning) as caught:
        path = adversarial_path(X, y, [1.5, 1.01, 0.99, 0.5], loss="logistic")
    assert len(caught) == 1
    assert path.separable.values.tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"radii": []}, "radii must be"),
        ({"radii": [0.1, -1]}, "radii must be"),
        ({"loss": "hinge"}, "loss must be"),
        ({"n_radii": 0}, "n_radii must be"),
        ({"y": np.ones(9)}, "y is constant"),
    ],
)
def test_bad_arguments_are_named(options, message):
    X, y = regression(0, 9, 2)
    with pytest.raises(ValueError, match=message):
        adversarial_path(X, **{"y": y, **options})


def test_the_plot_has_one_line_a_feature_and_marks_both_radii():
    path, ax = adversarial_path(*regression(0, 8, 20), n_radii=6), Figure().subplots()
    assert regularization_path(path, ax) is ax
    np.testing.assert_array_equal([line.get_ydata()[::-1] for line in ax.lines[:20]], path.coef.T)
    assert [line.get_xdata()[0] for line in ax.lines[20:]] == [path.interpolation_radius, path.zero_radius]
    assert len(ax.get_legend().texts) == 14
    with pytest.raises(TypeError, match="adversarial_path returns"):
        regularization_path(path.coef, ax)
