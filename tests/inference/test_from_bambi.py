"""Bambi models, against Bambi's own predictions. Draws stand in for the sampler."""

import bambi
import joblib
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_alpha as ba

pytestmark = pytest.mark.filterwarnings("ignore:This trace has not converged", "ignore:::bambi")
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": rng.normal(size=120),
        "size": rng.uniform(1, 3, 120),
        "job": rng.choice(["cook", "driver", "nurse"], 120),
        "site": rng.integers(10, 14, 120),
        "unused": 1,
        "said": rng.choice(["no", "yes"], 120),
        "flag": rng.integers(2, size=120),
        "kind": rng.choice(["u", "v", "w"], 120),
    }
)


def fitted(formula, family="bernoulli", **options):
    model = bambi.Model(formula, TABLE, family, **options)
    model.build()
    pymc, rng, variables = model.backend.model, np.random.default_rng(1), {}
    for term in model.conditional_parameters["p"].terms.values():
        if term.name in pymc.named_vars:
            dims = tuple(pymc.named_vars_to_dims.get(term.name, ()))
            shape = [len(pymc.coords[dim]) for dim in dims]
            draws = rng.normal(rng.normal(size=shape), 0.2, (2, 100, *shape))
            coords = {dim: list(pymc.coords[dim]) for dim in dims} | {"chain": [0, 1], "draw": range(100)}
            draws = xr.DataArray(draws, coords, ("chain", "draw", *dims))
            variables[term.name] = draws.transpose("chain", "draw", *dims[::-1])
    return model, xr.DataTree.from_dict({"posterior": xr.Dataset(variables)})


@pytest.mark.parametrize(
    ("formula", "options", "target", "method"),
    [
        ("flag ~ scale(x) + job + (1|site)", {}, 1, "gaussian path"),
        ("said ~ x + offset(size) + C(site)", {"link": "probit"}, "no", "gaussian path"),
        ("said['yes'] ~ x + size + (x + job|site)", {}, "yes", "by category"),
        ("flag ~ x + np.log(size) + (1|job)", {"link": "cloglog"}, 1, "move search"),
        ("kind ~ x + size + job + (x|site)", {"family": "categorical"}, "w", "by category"),
    ],
)
def test_the_posterior_as_it_is_decides_as_bambi_does(formula, options, target, method):
    model, trace = fitted(formula, **options)
    cut = {} if "family" in options else {"threshold": 0.4}
    belief = ba.from_bambi(model, trace, n_defender=np.inf, **cut)
    result = ba.solve(belief, TABLE[:6], target=target, alpha=0.8)
    points = ba.to_frame(result)
    chances = model.predict(trace, data=points, inplace=False)["posterior"]["p"]
    votes = chances > 0.4 if cut else chances.idxmax("kind_dim") == target
    assert result.method == method
    assert len(points) >= 3
    np.testing.assert_allclose(
        votes.mean(["chain", "draw"]), belief.probability(points, target=target), atol=1e-9
    )
    assert (votes.mean(["chain", "draw"]) >= 0.8).all()
    assert "site" not in points or points.site.equals(TABLE.site[points.index])


def test_the_order_of_coordinates_and_columns_changes_nothing(tmp_path):
    model, trace = fitted("flag ~ x + job + (x + job|site)")
    backwards = (
        trace["posterior"].to_dataset().isel({dim: slice(None, None, -1) for dim in trace["posterior"].dims})
    )
    one, other = (
        ba.from_bambi(model, each) for each in (trace, xr.DataTree.from_dict({"posterior": backwards}))
    )
    one.to_netcdf(tmp_path / "belief.nc")
    expected = ba.solve(one, TABLE[:3])
    assert expected.identical(ba.solve(other, TABLE.iloc[:3, ::-1]))
    xr.testing.assert_allclose(expected, ba.solve(ba.load_belief(tmp_path / "belief.nc"), TABLE[:3]))


def test_a_formula_with_functions_can_be_pickled(tmp_path):
    belief = ba.from_bambi(*fitted("flag ~ np.tanh(x) + (scale(x)|site)"))
    joblib.dump(belief, tmp_path / "belief")
    assert ba.solve(belief, TABLE[:3]).identical(ba.solve(ba.load_pickled(tmp_path / "belief"), TABLE[:3]))


def test_other_models_are_refused():
    with pytest.raises(TypeError, match="'bernoulli' and 'categorical'"):
        ba.from_bambi(bambi.Model("x ~ size", TABLE), None)
    with pytest.raises(TypeError, match="from_bambi"):
        ba.from_pymc(*fitted("flag ~ x"), inputs="x", score="p")
    with pytest.raises(ValueError, match="lacks the term 'size'"):
        ba.from_bambi(bambi.Model("flag ~ x + size", TABLE, "bernoulli"), fitted("flag ~ x")[1])
