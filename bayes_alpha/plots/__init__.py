"""Pictures of results. Each function takes an optional `ax`, and returns the axes."""

from bayes_alpha.plots.budget import flip_curve
from bayes_alpha.plots.choices import options
from bayes_alpha.plots.evaluation import agreement, calibration, transfer_matrix
from bayes_alpha.plots.intensity import intensity_by_regularization, intensity_curve, intensity_distribution
from bayes_alpha.plots.paths import regularization_path
from bayes_alpha.plots.row import changes

__all__ = [
    "agreement",
    "calibration",
    "changes",
    "flip_curve",
    "intensity_by_regularization",
    "intensity_curve",
    "intensity_distribution",
    "options",
    "regularization_path",
    "transfer_matrix",
]
