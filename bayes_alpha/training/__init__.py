"""The defender's side: adversarial training and adversarial risk for linear models.

After Antônio H. Ribeiro's talk "Adversarial training in linear regression" (2022).
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__,
    submod_attrs={
        "estimators": ["AdversarialClassifier", "AdversarialRegressor", "MinNormRegressor"],
        "fitting": ["SeparationWarning"],
        "path": ["adversarial_path"],
        "risk": ["adversarial_risk", "worst_case"],
    },
)
