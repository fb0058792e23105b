"""A belief from a Bambi model, which is read through its design matrices."""

import copy
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_alpha._util.arrays import dense, evenly_spaced, row_scores
from bayes_alpha._util.by_value import ByValue
from bayes_alpha.beliefs import Belief
from bayes_alpha.beliefs.frozen import replaced
from bayes_alpha.beliefs.transformed import TransformedBelief
from bayes_alpha.inference.defender_data import DefenderData
from bayes_alpha.inference.pymc.aligning import aligned, posterior_of
from bayes_alpha.inference.pymc.convergence import recorded
from bayes_alpha.inference.pymc.defender import LinearPosterior, defender_belief, linear_in_products
from bayes_alpha.models.fitted import UnsupportedModel
from bayes_alpha.models.losses import LINKS, Classification, Multinomial
from bayes_alpha.tables.asking import apply
from bayes_alpha.tables.products import expansion
from bayes_alpha.tables.schema import Schema
from bayes_alpha.tables.tolerances import with_domain


def from_bambi(
    model: Any, trace: xr.DataTree, *, n_defender: float | None = None, threshold: float | None = None
) -> Belief:
    """The defender fits your Bambi model to other rows, and decides by its posterior mean score.

    Parameters
    ----------
    model : bambi.Model
        Of the family "bernoulli" or "categorical", with any common and group-specific terms.
    trace : xarray.DataTree
        From its `fit`.
    n_defender : float, optional
        The size of the defender's training set; yours by default. `np.inf` gives the posterior as it is.
    threshold : float, optional
        The defender's cut-off on the probability that the model describes.

    Returns
    -------
    Belief
        Over the columns of the model's table that its formula uses, with the response's own labels.
    """
    predictor, loss = _predictor(model)
    response = model.response_term
    names = [name for name in model.data.columns if name in predictor.design.model.var_names]
    table = model.data[names].dropna()
    classes, labels = _classes(response, table, isinstance(loss, Multinomial))
    table = table[[name for name in names if name not in response.term.var_names]]
    schema = Schema.of(table, {table.columns.get_loc(name): () for name in _factors(predictor) & set(table)})
    values = schema.read(table).values
    schema, data = schema.with_spread(values), DefenderData.of(np.ones(len(values)), n_defender)

    design = Design.of(predictor.design)
    draws, cut = _coefficients(model, predictor, posterior_of(trace)), loss.cut(threshold)
    if isinstance(loss, Multinomial):  # the first class has a score of zero
        draws = draws if loss.classes == 2 else np.concatenate([0 * draws[:, :, :1], draws], axis=2)
        loss = LINKS["logit"] if loss.classes == 2 else loss
    elif loss != LINKS["cloglog"] and classes[0] > classes[1]:  # in sorted order, as other models have them
        classes, labels, draws, cut = classes[::-1], 1 - labels, -draws, -cut

    if (found := expansion(schema, design, values)) is None:
        schema = with_domain(schema, design, values)
        draws = np.concatenate([0 * draws[..., :1], draws], axis=-1)
        known = _behind(design, schema, values, draws[0, 0])
    else:
        known = linear_in_products(schema, found.pairs)
        draws = (draws.reshape(-1, draws.shape[-1]) @ found.matrix.T).reshape(*draws.shape[:-1], -1)
    linear = LinearPosterior(draws, cut, classes, schema, values, loss=loss, labels=labels, **known)
    some = linear.columns(values[evenly_spaced(len(values), 50)])
    scores = row_scores(some, draws.reshape(-1, draws.shape[-1])).T.reshape(*draws.shape[:2], -1)
    return recorded(
        defender_belief(linear, data), "Your Bambi model, as linear draws", scores, trace, data.ratio
    )


def _predictor(model: Any) -> tuple[Any, Classification]:
    """The model's one linear predictor, and its loss."""
    if not hasattr(model, "response_term"):
        raise TypeError(
            f"from_bambi takes a bambi.Model, not {type(model).__name__}. For PyMC's, use ba.from_pymc."
        )
    family, parent = model.family, model.family.likelihood.parent
    predictor, link = model.conditional_parameters[parent], family.link[parent].name
    if family.name == "categorical" and link == "softmax":
        loss: Classification = Multinomial(len(model.response_term.levels))
    elif family.name == "bernoulli" and link in LINKS:
        loss = LINKS[link]
    else:
        raise UnsupportedModel(
            f"from_bambi takes the families 'bernoulli' and 'categorical' with their usual links, not "
            f"{family.name!r} with {link!r}. Write the model in PyMC, and use ba.from_pymc."
        )
    if predictor.hsgp_terms:
        raise UnsupportedModel("from_bambi cannot read hsgp() terms. Use splines, such as bs(x, df=5).")
    return predictor, loss


def _classes(response: Any, table: pd.DataFrame, is_categorical: bool) -> tuple[np.ndarray, np.ndarray]:
    """The labels, and each row's position among them. Only two of a column's values stand for 0 and 1."""
    labels, names = np.ravel(response.data).astype(int), list(response.term.var_names)
    found = pd.DataFrame({"label": table[names[0]].tolist(), "position": labels}).drop_duplicates()
    if len(names) == 1 and found.position.is_unique and len(found) == max(labels.max() + 1, 2):
        return np.array(found.sort_values("position").label.tolist()), labels
    return np.array(response.levels if is_categorical else [0, 1]), labels


def _factors(predictor: Any) -> set[str]:
    """The columns that the formula takes for categories, which may hold numbers."""
    found: set[str] = set()
    for term in predictor.terms.values():
        is_specific = hasattr(term.term, "factor")
        found |= term.term.factor.var_names if is_specific else set()
        for part in getattr(term.term.expr if is_specific else term.term, "components", ()):
            found |= part.var_names if re.match(r"[CST]\(", part.name) else set()
    return found


@dataclass(frozen=True, eq=False)
class Design(ByValue):
    """The `common` and the `group`-specific design matrices of a table, side by side."""

    common: Any
    group: Any

    @classmethod
    def of(cls, design: Any) -> "Design":
        """A copy that keeps, of the caller's variables, only those that the formula names."""
        terms = [*design.model.common_terms]
        terms += [part for term in design.model.group_terms for part in (term.expr, term.factor)]
        names = set(re.findall(r"\w+", " ".join(term.name for term in terms)))
        parts = [design, *(part for term in terms for part in getattr(term, "components", ()))]
        used = {
            id(env): type(env)([{name: env.namespace[name] for name in names if name in env.namespace}])
            for part in parts
            if (env := getattr(part, "env", None)) is not None
        }
        return cls(*copy.deepcopy((design.common, design.group), used))

    def __call__(self, table: pd.DataFrame) -> np.ndarray:
        parts = (each.evaluate_new_data(table) for each in (self.common, self.group) if each is not None)
        return np.hstack([dense(each.design_matrix) for each in parts], dtype=float)


def _coefficients(model: Any, predictor: Any, posterior: xr.Dataset) -> np.ndarray:
    """(chain, draw, scores, columns of the design)."""
    if model.backend is None:
        (model := copy.copy(model)).build()
    shape = (posterior.sizes["chain"], posterior.sizes["draw"], -1)
    outputs = len(model.response_term.levels) - 1 if model.family.name == "categorical" else 1
    columns = []
    for name in (
        name for own in (predictor.design.common, predictor.design.group) if own for name in own.slices
    ):
        term = predictor.terms[name]
        if name in predictor.offset_terms:
            columns.append(np.ones((*shape[:2], 1, outputs)))
        elif (stored := term.alias or term.name) in posterior:
            columns.append(aligned(model.backend.model, stored, posterior[stored]).reshape(*shape, outputs))
        else:
            raise ValueError(
                f"The trace's posterior lacks the term {stored!r}. Pass this model's whole trace."
            )
    return np.concatenate(columns, axis=2).swapaxes(2, 3)


def _behind(design: Design, schema: Schema, values: np.ndarray, draw: np.ndarray) -> dict[str, Any]:
    """The `columns` and the `wrap` for a formula with curves, which are searched as a scorecard's are."""
    from bayes_alpha.models.structure.reading import Reader

    def columns(some: np.ndarray) -> np.ndarray:
        return apply(design, schema.table(some, precise=True))

    additive = Reader(schema, values).preprocessing(design, draw)
    return {
        "columns": columns,
        "wrap": lambda inner: replaced(TransformedBelief(design, inner, schema), additive=additive),
    }
