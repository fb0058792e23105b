"""What a constructor found out about the belief that it made."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """A belief's record.

    Attributes
    ----------
    method : str
        The route by which the belief was made.
    measures : mapping from str to float
        Such as `r_hat`, `ess_bulk`, `divergences` and `rows_per_parameter`; also `diagnostics["r_hat"]`.
    converged : bool or None
        Whether the sampler passed its checks, if there was one.
    gaussian_sound : bool or None
        Whether the closed form can be trusted on these data, if that was examined.
    notes : tuple of str
        Each problem found, with its remedy.
    parts : mapping from str to Diagnostics
        The records of a mixture's parts.
    plausible : bool or None
        Whether the decisions that `update` was given are such as this belief would make.
    """

    method: str
    measures: Mapping[str, float] = field(default_factory=dict)
    converged: bool | None = None
    gaussian_sound: bool | None = None
    notes: tuple[str, ...] = ()
    parts: Mapping[str, "Diagnostics"] = field(default_factory=dict)
    plausible: bool | None = None

    def __getitem__(self, measure: str) -> float:
        return self.measures[measure]

    def __repr__(self) -> str:
        lines = []
        if self.converged is not None:
            lines.append(f"Sampling: {'converged' if self.converged else 'NOT converged'}")
        if self.gaussian_sound is not None:
            lines.append(f"Gaussian approximation: {'sound' if self.gaussian_sound else 'NOT sound'}")
        if self.plausible is not None:
            lines.append(f"Observed decisions: {'plausible' if self.plausible else 'NOT plausible'}")
        lines += [
            f"{name}: {value:,.0f}" if abs(value) >= 1000 else f"{name}: {value:.4g}"
            for name, value in self.measures.items()
        ]
        lines += [f"- {note}" for note in self.notes]
        for name, part in self.parts.items():
            lines += f"{name}: {part!r}".splitlines()
        return "\n  ".join([self.method, *lines])
