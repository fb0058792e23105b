"""What holds of every answer, whatever method found it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import bayes_alpha as ba
from bayes_alpha.solvers import methods
from bayes_alpha.solvers.candidates import Candidates
from tests.solvers import problems

RNG = np.random.default_rng(0)
X = RNG.normal(size=(5, 3))
GAUSSIAN, DRAWS, MIXTURE = (
    case(RNG, 3)[0] for case in (problems.gaussian_case, problems.draws_case, problems.mixture_case)
)
TREE = ba.from_models(DecisionTreeClassifier(random_state=0).fit(X, [0, 1, 0, 1, 1]))
KERNEL = ba.from_models(SVC().fit(X, [0, 1, 0, 1, 1]))
WHOLE = {"constraints": ba.Constraints(integer=True)}


@pytest.mark.parametrize(
    ("belief", "options", "method", "proven"),
    [
        (GAUSSIAN, {"direction": "projection"}, "closed form", True),
        (DRAWS, {"direction": "projection"}, "breakpoints", True),
        (MIXTURE, {"direction": "projection"}, "scan", False),
        (GAUSSIAN, {"direction": "projection", **WHOLE}, "scan", False),
        (GAUSSIAN, {}, "cone program", True),
        (GAUSSIAN, WHOLE, "branch and bound", None),
        (DRAWS, {}, "gaussian path", False),
        (TREE, {}, "move search", True),
        (KERNEL, {}, "local search", False),
    ],
)
def test_a_result_names_its_method_and_what_is_proven(belief, options, method, proven):
    result = ba.solve(belief, X, alpha=0.7, **options)
    assert result.attrs["method"] == method
    assert proven is None or (result.proven == proven).all()
    assert ba.solve(belief, X.round(), alpha=0.05, target=1, **options).proven.dtype == bool


def test_the_final_check_mends_or_withdraws_what_a_method_proposes(monkeypatch):
    def careless(request, block):
        """One row goes too far for 0.6 and not far enough for 0.9. The other goes the wrong way."""
        steps = np.array([[3.0, 0.9], [-1.0, -1.0]])
        ones = np.ones(steps.shape)
        return Candidates(block.X[:, None] + steps[..., None], ones, abs(steps), ones == 1, ones.copy())

    monkeypatch.setattr(methods, "METHODS", [methods.Method("careless", lambda _: True, careless)])
    belief = ba.GaussianBelief([-1.0, 1.0], np.diag([0.01, 0]))
    result = ba.solve(belief, np.zeros((2, 1)), 0, alpha=[0.6, 0.9])
    np.testing.assert_allclose(result.distance, [[1.12816, 1.12816], [np.inf, np.inf]], rtol=1e-4)
    assert not result.proven[:, 1].any()


def counts_and_a_category(seed):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(300, 4))
    table = pd.DataFrame(np.round(3 * numbers).astype(int), columns=list("abcd")).assign(
        e=rng.random(300) < 0.5
    )
    y = 1 * (numbers @ rng.normal(size=4) + table.e + rng.logistic(size=300) > 0)
    refits = ba.bootstrap(LogisticRegression(alpha=30), table, y, draws=100, random_state=0)
    return table[:10], ba.mixture(
        {"closed": ba.gaussian(LogisticRegression().fit(table, y), table, y), "refits": refits}
    )


@pytest.mark.parametrize("seed", [25, 26, 27])
def test_a_lower_level_or_more_freedom_is_never_longer(seed):
    (rows, belief), levels = counts_and_a_category(seed), [0.9, 0.6, 0.97, 0.75]
    fixed, free = (
        ba.solve(belief, rows, alpha=levels, constraints=ba.Constraints(switch_cost=cost))
        .sortby("alpha")
        .distance.values
        for cost in (None, 1.5)
    )
    assert (fixed[:, :-1] <= fixed[:, 1:]).all()
    assert (free[:, :-1] <= free[:, 1:]).all()
    assert (free <= fixed).all()


def test_on_whole_numbers_a_lower_level_is_no_longer_in_a_call_of_its_own():
    for seed in 26, 28:
        rows, belief = counts_and_a_category(seed)
        found = np.hstack([ba.solve(belief, rows, alpha=level).distance for level in (0.6, 0.75, 0.9, 0.97)])
        assert (found[:, :-1] <= found[:, 1:]).all()
