"""Each loss's derivatives, against finite differences of its value."""

import numpy as np
import pytest

from bayes_alpha.models.losses import ComplementaryLogLog, Logit, Multinomial, Probit

LOSSES = [Logit(), Probit(), ComplementaryLogLog(), Multinomial(4), Multinomial(3, redundant=True)]


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_gradient_and_information(loss):
    eta = np.random.default_rng(0).normal(size=(len(loss.responses), 9))
    nudges, expected = 1e-6 * np.eye(len(eta))[..., None], 0
    for response, chance in zip(loss.responses.T[..., None], loss.probabilities(eta), strict=True):
        value, gradient = loss.evaluate(eta, response)
        np.testing.assert_allclose(value, -np.log(chance))
        slopes = (loss.value(eta + nudges, response) - loss.value(eta - nudges, response)) / 2e-6
        np.testing.assert_allclose([gradient, loss.gradient(eta, response)], [slopes, slopes], atol=1e-7)
        expected += chance * gradient[:, None] * gradient
    np.testing.assert_allclose(loss.information(eta), expected, atol=1e-12)


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_extreme_scores_stay_finite(loss):
    eta = np.tile([-900.0, -40, 40, 900], (len(loss.responses), 1))
    for response in loss.responses.T[..., None]:
        assert all(np.isfinite(part).all() for part in (*loss.evaluate(eta, response), loss.information(eta)))
