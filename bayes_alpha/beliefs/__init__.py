"""Distributions over the defender's decision function. None of them knows where it came from."""

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.gaussian import GaussianBelief
from bayes_alpha.beliefs.linear_draws import SampledBelief
from bayes_alpha.beliefs.loading import load_belief
from bayes_alpha.beliefs.mixture import mixture

__all__ = ["Belief", "GaussianBelief", "SampledBelief", "load_belief", "mixture"]
