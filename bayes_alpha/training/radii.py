"""Checking radii, and choosing one without cross-validation."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

from bayes_alpha.training.losses import AttackedLoss
from bayes_alpha.training.norms import Array
from bayes_alpha.training.preparation import standardise


def check_radii(radii: ArrayLike, name: str = "radius") -> Array:
    """One radius or several, as a one-dimensional array."""
    values = np.atleast_1d(np.asarray(radii))
    numeric = values.dtype.kind in "iuf" and values.ndim == 1 and values.size > 0
    if not numeric or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"{name} must be a finite number ≥ 0, or a flat list of them; got {radii!r}.")
    return values.astype(float)


def automatic_radius(X: Array, loss: AttackedLoss, p: float, intercept: bool) -> float:
    """Half the radius from which a target of pure noise ε gives the zero model, E‖X'ε‖_p / E‖ε‖₁.

    Each xⱼ'ε is nearly Gaussian, and m standard Gaussians have E‖Z‖_p ≤ (m·E|Z|^k)^(1/k) for any k ≤ p,
    whatever their correlations. The bound is tightest near k = 2·log m. The whole of that radius would
    remove weak signals along with the noise.
    """
    weight = loss.weight
    # Weights count observations, unless they were normalised to a smaller sum than the rows' number.
    n = max(weight.sum(), np.count_nonzero(weight))
    used = weight > 0
    share = weight[used] / weight[used].mean()
    centred, _, scale = standardise(X[used], share, intercept)
    variance = share @ np.square(centred, out=centred) / len(share)
    if not variance.any():
        return 0.0
    # The median column sets the scale. A radius suited to one huge column would erase all the others.
    spread, m = scale * np.sqrt(np.median(variance[variance > 0])), np.count_nonzero(variance)
    k = min(p, max(1, 2 * np.log(m)))
    gaussian_norm = np.sqrt(2) * np.exp((np.log(m) + gammaln((k + 1) / 2) - gammaln(0.5)) / k)
    return float(0.5 * loss.noise_ratio(intercept) * spread * gaussian_norm / np.sqrt(n))
