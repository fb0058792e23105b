"""From data to a belief: asymptotics, PyMC and refitting."""

from bayes_alpha.inference.asymptotic.gaussian import gaussian
from bayes_alpha.inference.from_models import from_models
from bayes_alpha.inference.pymc.from_pymc import from_pymc
from bayes_alpha.inference.pymc.posterior import posterior
from bayes_alpha.inference.refit.bootstrap import bootstrap
from bayes_alpha.inference.upgrade import load_pickled

__all__ = ["bootstrap", "from_models", "from_pymc", "gaussian", "load_pickled", "posterior"]
