import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

import bayes_alpha as ba
from tests import synthetic

NUMBERS, CODES = synthetic.logistic(200, 2)
X = pd.DataFrame(NUMBERS, columns=["a", "b"]).assign(word=["rare", *["x", "y"] * 99, "x"])
y = np.array(["no", "yes"])[CODES]


def pipeline(*transformers):
    return make_pipeline(make_column_transformer(*transformers), LogisticRegression()).fit(X, y)


@pytest.mark.parametrize("rows", [None, X])
def test_models_may_use_different_columns(rows):
    models = [
        pipeline(("passthrough", ["a"])),
        pipeline(("passthrough", ["a", "b"]), (OneHotEncoder(), ["word"])),
    ]
    belief = ba.from_models(models, X=rows)
    np.testing.assert_array_equal(
        belief.probability(X, y), np.mean([m.predict(X) != y for m in models], axis=0)
    )
    assert "linear" in ba.diagnose(belief).method


class Rule:
    def predict(self, X):
        return np.where(np.asarray(X)[:, 0] > 0, "yes", "no")


def test_a_bare_rule_takes_its_classes_from_the_rows_or_from_another_model():
    expected = Rule().predict(NUMBERS) != y
    np.testing.assert_array_equal(ba.from_models([Rule()], X=NUMBERS).probability(NUMBERS, y), expected)
    beside = ba.from_models(
        {"rule": Rule(), "fit": LogisticRegression().fit(NUMBERS, y)}, {"fit": 0, "rule": 1}
    )
    np.testing.assert_array_equal(beside.probability(NUMBERS, y), expected)


def test_resamples_that_lack_a_category_still_judge_every_row():
    model = pipeline(("passthrough", ["a", "b"]), (OrdinalEncoder(), ["word"]))
    belief = ba.bootstrap(model, X, y, draws=10, random_state=0, progressbar=False)
    assert belief.probability(X, model.predict(X)).mean() < 0.15


def test_a_frozen_estimator_is_not_passed_off_as_refitted():
    with pytest.raises(TypeError, match="from_models"):
        ba.bootstrap(FrozenEstimator(LogisticRegression().fit(NUMBERS, y)), NUMBERS, y)
