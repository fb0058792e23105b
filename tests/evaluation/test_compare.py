import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import ndtr, ndtri

import bayes_alpha as ba

rng = np.random.default_rng(0)
X, MEAN = rng.normal(size=(60, 3)), np.array([0.2, 1, -1, 0.5])


def test_a_belief_twice_as_wide_judges_as_theory_says():
    beliefs = {
        "narrow": ba.GaussianBelief(MEAN, 0.01 * np.eye(4)),
        "wide": ba.GaussianBelief(MEAN, 0.04 * np.eye(4)),
    }
    result = ba.compare(beliefs, X, alpha=[0.75, 0.9])
    z = ndtri(result.alpha.values)
    np.testing.assert_allclose(result.success_rate, ndtr([[z, z / 2], [2 * z, z]]), atol=1e-8)
    assert (result.distance.sel(crafted_for="wide") > result.distance.sel(crafted_for="narrow")).all()


def test_only_rows_that_every_belief_solved_are_used():
    beliefs = {
        "narrow": ba.GaussianBelief(MEAN, 0.01 * np.eye(4)),
        "wide": ba.GaussianBelief(MEAN, 0.1 * np.eye(4)),
    }
    options = {"target": 1, "alpha": 0.9, "constraints": ba.Constraints(budget=1.0)}
    result = ba.compare(beliefs, X, **options)
    solved = [ba.solve(belief, X, **options).status == "solved" for belief in beliefs.values()]
    assert 0 < result.n_rows.item() == (solved[0] & solved[1]).sum() < solved[0].sum()
    assert result.unreachable.sel(crafted_for="wide") > result.unreachable.sel(crafted_for="narrow")


def test_a_sampled_belief_judges_itself_on_other_draws():
    first, second = (rng.normal(MEAN, spread, (2000, 4)) for spread in (0.1, 0.2))
    result = ba.compare({"drifting": ba.SampledBelief([first, second])}, X, direction="projection")
    assert result.success_rate.item() == pytest.approx(
        ndtr(ndtri(0.9) / 2), abs=3 * result.standard_error.item()
    )


def test_other_arguments_are_refused():
    with pytest.raises(TypeError, match="mapping"):
        ba.compare([ba.GaussianBelief(MEAN, np.eye(4))], X)
    with pytest.raises(TypeError, match="belief"):
        ba.diagnose("model")


def test_rows_differ_only_where_the_gap_exceeds_monte_carlo_error():
    closed, rows = (
        ba.GaussianBelief(MEAN, 0.04 * np.eye(4)),
        pd.DataFrame(X, index=[f"r{i}" for i in range(60)]),
    )
    same = closed.coefficient_draws(4000, 0)
    wider = same + [0, 1.5, 0, 0] * (same - MEAN)
    result = ba.compare(
        {"closed": closed, "same": ba.SampledBelief(same), "wider": ba.SampledBelief(wider)}, rows
    )
    own = result.sel(crafted_for="closed", alpha=0.9)
    assert own.row.values.tolist() == rows.index.tolist()
    assert own.share_differing.values[:2].tolist() == [0, 0]
    lever, differs = (
        np.abs(ba.solve(closed, X).x_adv[:, 0, 0].values),
        own.differs.sel(judged_by="wider").values,
    )
    assert differs[lever > 0.6].all()
    assert not differs[lever < 0.05].any()
    np.testing.assert_allclose(own.probability.mean("row"), own.success_rate)
    ax = ba.plots.agreement(result, judged_by="wider", ax=Figure().subplots())
    assert f"{differs.sum()} rows beyond" in ax.get_legend_handles_labels()[1]
