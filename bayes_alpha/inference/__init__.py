"""From data to a belief: asymptotics, PyMC and refitting."""

from bayes_alpha.inference.asymptotic import gaussian
from bayes_alpha.inference.bootstrap import bootstrap
from bayes_alpha.inference.custom import from_pymc
from bayes_alpha.inference.fitted import from_models
from bayes_alpha.inference.posterior import posterior

__all__ = ["bootstrap", "from_models", "from_pymc", "gaussian", "posterior"]
