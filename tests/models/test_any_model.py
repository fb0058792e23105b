"""Models × pipelines × dtypes × constructors: the rows flip as often as reported, or the error is ours.

Each model and constructor meets a seeded draw of the pipelines and tables that it can be fitted on. Set
BAYES_ALPHA_DRAWS for more than one.
"""

import itertools
import os
import traceback
import zlib

import numpy as np
import pandas as pd
import pytest

import bayes_alpha as ba
from tests.models import zoo

pytestmark = pytest.mark.filterwarnings("ignore")  # the libraries' own, about these small fits
ROWS, QUERIES, DRAWS = 240, 6, int(os.environ.get("BAYES_ALPHA_DRAWS", "1"))
LINEAR = {
    "logistic",
    "logistic at 0.7",
    "three classes",
    "search",
    "ridge",
    "formula",
    "spline formula",
    "multinomial formula",
}


class Case:
    """The first pipeline and table, in a seeded order, on which the model's own fit and predict work."""

    def __init__(self, name, constructor, draw):
        self.kind, rng = (
            zoo.MODELS[name],
            np.random.default_rng(zlib.crc32(f"{name}{constructor}{draw}".encode())),
        )
        self.seed = int(rng.integers(10**6))
        for self.pipeline, self.table in rng.permutation(list(itertools.product(zoo.PIPELINES, zoo.TABLES))):
            try:
                self.X, self.y = self.sample(0)
                self.models = [self.fit(i) for i in range(3)]
                self.rows = self.central_rows()
                self.before = zoo.decisions(self.kind, self.models[0], self.rows)
                for model in self.models:
                    zoo.decisions(self.kind, model, self.rows)
            except Exception:
                continue
            print(f"{self.pipeline=}, {self.table=}")
            return
        raise AssertionError("no table suits this model")

    def sample(self, i):
        X, score = zoo.population(ROWS, self.seed + i)
        return zoo.TABLES[self.table](X), zoo.TARGETS[self.kind.target](score)

    def estimator(self):
        return self.kind.make(zoo.PIPELINES[self.pipeline])

    def fit(self, i):
        return self.estimator().fit(*self.sample(i))

    def central_rows(self):
        X = zoo.population(ROWS, 0)[0]
        central, table = np.flatnonzero(X.u.abs() < 1)[:QUERIES], zoo.TABLES[self.table](X)
        return table.iloc[central] if isinstance(table, pd.DataFrame) else table[central]

    def solved(self, belief, alpha, **options):
        """The result for the rows that have a point, those points as the user gets them, and their labels."""
        allowed = ba.Constraints(switch_cost=0.5) if self.seed % 2 else None
        result = ba.solve(
            belief, self.rows, self.before, alpha=alpha, scale="std", constraints=allowed, **options
        )
        kept, points = result.status.values[:, 0] != "unreachable", ba.to_frame(result)
        assert kept.any()
        points = points.to_numpy() if isinstance(self.rows, np.ndarray) else points
        assert type(points) is type(self.rows)
        if hasattr(points, "dtypes"):
            assert list(map(str, points.dtypes)) == list(map(str, self.rows[list(points.columns)].dtypes))
        assert (result.probability[kept] >= alpha).all()
        return result.isel(row=kept, alpha=0), points, self.before[kept]

    def flips(self, models, points, before):
        return np.mean([zoo.decisions(self.kind, model, points) != before for model in models], axis=0)


def is_ours(error):
    last = traceback.extract_tb(error.__traceback__)[-1]
    return "bayes_alpha" in last.filename and last.line.startswith("raise") and "ba." in str(error)


def each(test):
    return pytest.mark.parametrize("draw", range(DRAWS))(pytest.mark.parametrize("name", zoo.MODELS)(test))


@each
def test_fitted_models_flip_exactly_as_reported(name, draw):
    case = Case(name, "from_models", draw)
    belief = ba.from_models(
        case.models, threshold=case.kind.threshold, X=case.rows if "spline" in name else case.X
    )
    result, points, before = case.solved(belief, 0.6)
    np.testing.assert_allclose(case.flips(case.models, points, before), result.probability, atol=1e-9)
    if isinstance(points, np.ndarray):
        assert (case.flips(case.models, points.astype(np.float32), before) >= 0.6).all()


@each
def test_a_closed_form_flips_retrained_models_or_is_refused(name, draw):
    case = Case(name, "gaussian", draw)
    try:
        belief = ba.gaussian(case.models[0], case.X, case.y, threshold=case.kind.threshold)
    except TypeError as error:
        assert is_ours(error)
        assert name not in LINEAR or case.pipeline == "sampled"
        return
    _, points, before = case.solved(belief, 0.99)
    assert case.flips(case.models[: 1 if "spline" in name else 3], points, before).mean() > 0.6


@each
def test_refits_flip_as_reported_or_are_refused(name, draw):
    case, options = Case(name, "bootstrap", draw), {"draws": 4, "random_state": 0, "progressbar": False}
    if isinstance(case.estimator(), zoo.Native):
        with pytest.raises(TypeError) as caught:
            ba.bootstrap(case.models[0], case.X, case.y, **options)
        assert is_ours(caught.value)
        return
    belief = ba.bootstrap(case.estimator(), case.X, case.y, threshold=case.kind.threshold, **options)
    # Refits are corrected or pooled, so that the probability is not their share of votes.
    result, points, before = case.solved(belief, 0.75, calibrate=belief.reference is not None)
    np.testing.assert_allclose(belief.probability(points, before), result.probability, atol=1e-9)
    same = belief.probability(case.X, zoo.decisions(case.kind, case.models[0], case.X))
    assert same.mean() < 0.5
    if "black boxes" in ba.diagnose(belief).method:
        read = [getattr(each.model, "model", each.model) for each in belief.ensemble.fitted]
        assert case.flips(read, points, before).mean() > 0.6
