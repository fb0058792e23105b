"""The defender's side: adversarial training and adversarial risk for linear models.

After Antônio H. Ribeiro's talk "Adversarial training in linear regression" (2022).
"""

from bayes_alpha.training.estimators import AdversarialClassifier, AdversarialRegressor, MinNormRegressor
from bayes_alpha.training.fitting import SeparationWarning
from bayes_alpha.training.path import adversarial_path
from bayes_alpha.training.risk import adversarial_risk, worst_case

__all__ = [
    "AdversarialClassifier",
    "AdversarialRegressor",
    "MinNormRegressor",
    "SeparationWarning",
    "adversarial_path",
    "adversarial_risk",
    "worst_case",
]
