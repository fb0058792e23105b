import joblib
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayes_alpha as ba

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(30, 2)), columns=["a", "b"])
Y = 1 * (X.a > 0).to_numpy()
first, second = rng.normal([[1, -1], [0.5, 1]], 0.1, (2, 600, 2, 2)), rng.normal([2, -1], 0.2, (2, 600, 2))
TRACE = xr.DataTree.from_dict(
    {
        "posterior": xr.Dataset(
            {"first": (("chain", "draw", "i", "j"), first), "second": (("chain", "draw", "j"), second)}
        )
    }
)


def model_with(activation, data=X):
    with pm.Model(coords={"feature": X.columns}) as model:
        hidden = activation(pm.Data("X", data, dims=("row", "feature")) @ pm.Normal("first", shape=(2, 2)))
        pm.Deterministic("logit", hidden @ pm.Normal("second", shape=2) + 0.3, dims="row")
    return model


def test_a_linear_score_becomes_exact_draws_and_the_model_is_untouched():
    model = model_with(lambda x: x, X.round().astype(int))
    belief = ba.from_pymc(model, TRACE, inputs="X", score="logit", n_defender=np.inf)
    np.testing.assert_allclose(belief.draws[..., 1:], np.einsum("cdij,cdj->cdi", first, second), atol=1e-9)
    np.testing.assert_allclose(belief.draws[..., 0], 0.3)
    np.testing.assert_array_equal(model["X"].get_value(), X.round())
    assert ba.solve(belief, X[["b", "a"]]).feature.values.tolist() == ["a", "b"]


def test_a_network_is_solved_on_its_own_scores():
    belief = ba.from_pymc(
        model_with(pm.math.tanh), TRACE, inputs="X", score="logit", classes=["no", "yes"], n_defender=np.inf
    )
    result = ba.solve(belief, X[:8], target="yes", alpha=0.8)
    points = ba.to_frame(result).to_numpy()
    votes = (np.einsum("cdnj,cdj->cdn", np.tanh(points @ first), second) + 0.3 > 0).mean(axis=(0, 1))
    assert len(points) == 8
    assert (votes >= 0.8).all()
    np.testing.assert_allclose(votes[result.status[:, 0] == "solved"], 0.8, atol=0.01)


def test_wrong_names_are_explained():
    model = model_with(lambda x: x)
    with pytest.raises(ValueError, match=r"'inputs'.*logit"):
        ba.from_pymc(model, TRACE, inputs="inputs", score="logit")
    with pytest.raises(ValueError, match=r"pm\.Data"):
        ba.from_pymc(model, TRACE, inputs="first", score="logit")
    with pytest.raises(ValueError, match="second"):
        ba.from_pymc(
            model,
            xr.DataTree.from_dict({"posterior": TRACE["posterior"].dataset[["first"]]}),
            inputs="X",
            score="logit",
        )


@pytest.mark.parametrize(
    ("change", "message"), [(pm.math.sigmoid, "probability"), (lambda s: s - s.mean(), "each row")]
)
def test_a_score_that_is_not_a_rows_own_logit_is_refused(change, message):
    model = model_with(lambda x: x)
    with pytest.raises(ValueError, match=message):
        ba.from_pymc(model, TRACE, inputs="X", score=change(model["logit"]))


def observed_model(likelihood, **coords):
    with pm.Model(coords=coords) as model:
        hidden = pm.Data("X", X) @ pm.Normal("first", shape=(2, 2))
        likelihood(pm.Deterministic("logit", hidden @ pm.Normal("second", shape=2)), pm.Data("seen", Y))
    return model


@pytest.mark.parametrize("changed", [{"X": X[:9], "seen": Y[:9]}, {"X": X + 1}, {"seen": 0 * Y}])
def test_rows_that_were_set_for_predicting_are_not_taken_for_training_rows(changed):
    model = observed_model(lambda s, y: pm.Bernoulli("y", logit_p=s, observed=y))
    trace = TRACE.copy()
    trace["constant_data"] = xr.Dataset({"X": (("row", "feature"), X.to_numpy()[::-1])})
    trace["observed_data"] = xr.Dataset({"y": ("row", Y[::-1])})
    ba.from_pymc(model, trace, inputs="X", score="logit")
    pm.set_data(changed, model)
    with pytest.raises(ValueError, match=r"before pm\.set_data"):
        ba.from_pymc(model, trace, inputs="X", score="logit")


@pytest.mark.parametrize(
    ("likelihood", "cut"),
    [
        (lambda s, y: pm.Binomial("y", 3, pm.math.invprobit(s), observed=y), stats.norm.ppf(0.8)),
        (lambda s, y: pm.StudentT("y", nu=4, mu=s, observed=y), 0.8),
        (lambda s, y: pm.Bernoulli("y", 0.1 + 0.8 * pm.math.sigmoid(s), observed=y), None),
        (lambda s, y: pm.LogNormal("y", s, observed=y + 1), None),
        (lambda s, y: pm.Normal("y", pm.math.exp(s), observed=y), None),
    ],
)
def test_a_threshold_goes_through_the_models_own_link_or_is_refused(likelihood, cut):
    settings = {"inputs": "X", "score": "logit", "threshold": 0.8, "n_defender": np.inf}
    if cut is None:
        with pytest.raises(ValueError, match="Subtract the cut-off"):
            ba.from_pymc(observed_model(likelihood), TRACE, **settings)
    else:
        belief = ba.from_pymc(observed_model(likelihood), TRACE, **settings)
        np.testing.assert_allclose(belief.draws[..., 0], -cut, atol=1e-9)


def test_a_features_coordinate_named_class_gives_no_labels():
    with pm.Model(coords={"class": ["business", "economy"]}) as model:
        score = pm.Data("X", X) @ pm.Normal("first", shape=(2, 2)) @ pm.Normal("second", dims="class")
    assert ba.from_pymc(model, TRACE, inputs="X", score=score).classes.tolist() == [0, 1]


def test_one_chain_of_a_network_can_be_pickled_after_use(tmp_path):
    belief = ba.from_pymc(model_with(pm.math.tanh), TRACE.isel(chain=0), inputs="X", score="logit")
    before = belief.probability(X, Y)
    joblib.dump(belief, tmp_path / "belief")
    xr.testing.assert_equal(ba.load_pickled(tmp_path / "belief").probability(X, Y), before)
