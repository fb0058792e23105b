"""Distributions over the defender's decision function. None of them knows where it came from."""

from bayes_alpha.beliefs.base import Belief
from bayes_alpha.beliefs.gaussian import GaussianBelief
from bayes_alpha.beliefs.mixture import mixture
from bayes_alpha.beliefs.sampled import SampledBelief
from bayes_alpha.beliefs.storage import load_belief

__all__ = ["Belief", "GaussianBelief", "SampledBelief", "load_belief", "mixture"]
