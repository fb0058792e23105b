"""The one reader of a fitted model: its decisions and classes, its structure, and its objective."""

from bayes_alpha.models.fitted import FittedModel, UnsupportedModel
from bayes_alpha.models.reading import read_model, read_surrogate
from bayes_alpha.models.surrogate import Surrogate

__all__ = ["FittedModel", "Surrogate", "UnsupportedModel", "read_model", "read_surrogate"]
