"""How far must an input move for a model you cannot see to decide differently, with probability α?"""

from importlib import import_module
from typing import Any

from bayes_alpha.beliefs import Belief, GaussianBelief, SampledBelief, load_belief, mixture
from bayes_alpha.evaluation import backtest, compare, diagnose
from bayes_alpha.inference import bootstrap, from_models, from_pymc, gaussian, posterior
from bayes_alpha.solvers import Constraints, solve, to_frame
from bayes_alpha.training import (
    AdversarialClassifier,
    AdversarialRegressor,
    MinNormRegressor,
    SeparationWarning,
    adversarial_path,
    adversarial_risk,
    worst_case,
)

__all__ = [
    "AdversarialClassifier",
    "AdversarialRegressor",
    "Belief",
    "Constraints",
    "GaussianBelief",
    "MinNormRegressor",
    "SampledBelief",
    "SeparationWarning",
    "adversarial_path",
    "adversarial_risk",
    "backtest",
    "bootstrap",
    "compare",
    "diagnose",
    "from_models",
    "from_pymc",
    "gaussian",
    "load_belief",
    "mixture",
    "posterior",
    "solve",
    "to_frame",
    "worst_case",
]


def __getattr__(name: str) -> Any:
    """`plots` loads Matplotlib, so it is imported on first use."""
    if name == "plots":
        return import_module("bayes_alpha.plots")
    raise AttributeError(f"module 'bayes_alpha' has no attribute {name!r}")
