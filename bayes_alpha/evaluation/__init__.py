"""Judging perturbations: under another belief, against retrained defenders, and by a belief's own record."""

from bayes_alpha.evaluation.backtest import backtest
from bayes_alpha.evaluation.compare import compare
from bayes_alpha.evaluation.diagnose import diagnose

__all__ = ["backtest", "compare", "diagnose"]
