"""Whether a PyMC model still holds the data that it was fitted on."""

from typing import Any

import numpy as np

from bayes_alpha.inference.pymc.graphs import evaluate, needs


def check_training_data(model: Any, score: Any, trace: Any) -> None:
    """The trace records what was fitted. Values are compared in order of size, whatever its coordinates."""
    used, observed = needs(model, score), {rv.name: rv for rv in model.observed_RVs}
    now = {each.name: each.get_value() for each in model.data_vars if each in used}
    for group in {"constant_data", "observed_data"} & set(trace.children):
        for name, fitted in trace.children[group].data_vars.items():
            if name in observed:
                now[name] = evaluate(model.rvs_to_values[observed[name]], {})
            if name not in now:
                continue
            old, new = (np.sort(np.asarray(each, float), axis=None) for each in (fitted, now[name]))
            if old.shape != new.shape or not np.allclose(old, new, equal_nan=True):
                raise ValueError(
                    f"The model's {name!r} no longer holds the data that the trace was fitted on. Call "
                    "from_pymc before pm.set_data, or set the training data back. New rows go to ba.solve."
                )
