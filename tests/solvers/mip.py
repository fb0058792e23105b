"""The shortest step against one tree ensemble, by the mixed-integer program of Kantchelian et al. (2016).

It reads the models by other means than the package does.
"""

import json

import numpy as np
from scipy import sparse
from scipy.optimize import LinearConstraint, milp


def trees_of(model):
    """Each tree as (left, right, feature, threshold, value), with the first value that goes right."""
    if hasattr(model, "get_booster"):
        saved = json.loads(model.get_booster().save_raw("json"))["learner"]["gradient_booster"]["model"]
        names = "left_children", "right_children", "split_indices", "split_conditions", "split_conditions"
        return [tuple(np.array(tree[name]) for name in names) for tree in saved["trees"]]
    if hasattr(model, "learning_rate"):
        members = [
            (each.tree_, each.tree_.value[:, 0, 0] * model.learning_rate) for each in model.estimators_[:, 0]
        ]
    else:
        fitted = getattr(model, "estimators_", [model])
        members = [(each.tree_, each.tree_.value[:, 0, 1] / len(fitted)) for each in fitted]
    return [(t.children_left, t.children_right, t.feature, t.threshold + 1e-7, value) for t, value in members]


def margin(model, rows):
    if hasattr(model, "get_booster"):
        return model.predict(rows, output_margin=True)
    if hasattr(model, "decision_function"):
        return model.decision_function(rows)
    return model.predict_proba(rows)[:, 1] - 0.5


class Program:
    """Its variables say which thresholds the features have passed, and which leaves are reached."""

    def __init__(self, model):
        self.model, self.trees = model, trees_of(model)
        tests = sorted({(f[n], t[n]) for left, _, f, t, _ in self.trees for n in np.flatnonzero(left >= 0)})
        self.feature, self.threshold = (np.array(field) for field in zip(*tests, strict=True))
        place, values, rows = {test: i for i, test in enumerate(tests)}, [], []

        def leaves(tree, node):
            left, right, feature, threshold, value = tree
            if left[node] < 0:
                values.append(value[node])
                return [len(tests) + len(values) - 1]
            low, high = leaves(tree, left[node]), leaves(tree, right[node])
            test = place[feature[node], threshold[node]]
            rows.extend(
                [(dict.fromkeys([*low, test], 1), 0, 1), (dict.fromkeys(high, 1) | {test: -1}, -1, 0)]
            )
            return low + high

        for tree in self.trees:
            rows.append((dict.fromkeys(leaves(tree, 0), 1), 1, 1))
        rows += [({i: 1, i + 1: -1}, 0, 1) for i in np.flatnonzero(np.diff(self.feature) == 0)]
        cells = [(i, j, value) for i, (row, _, _) in enumerate(rows) for j, value in row.items()]
        i, j, data = zip(*cells, strict=True)
        self.rules = LinearConstraint(
            sparse.csr_array((data, (i, j))), *np.array([row[1:] for row in rows]).T
        )
        self.values = np.r_[np.zeros(len(tests)), values]

    def _sum(self, row):
        total = 0.0
        for left, right, feature, threshold, value in self.trees:
            node = 0
            while left[node] >= 0:
                node = (
                    right[node]
                    if np.float32(row[feature[node]]) >= np.float32(threshold[node])
                    else left[node]
                )
            total += value[node]
        return total

    def distance(self, row, norm, scale):
        """In ℓ1 or ℓ2, to the other decision."""
        now = float(margin(self.model, row[None])[0])
        is_above = row[self.feature].astype(np.float32) >= self.threshold.astype(np.float32)
        reach = (np.abs(self.threshold - row[self.feature]) / scale[self.feature]) ** norm
        same = (np.diff(self.feature) == 0) & (is_above[1:] == is_above[:-1])
        nearer = np.where(is_above, np.r_[reach[1:] * same, 0], np.r_[0, reach[:-1] * same])
        costs = np.zeros(len(self.values))
        costs[: len(reach)] = np.where(is_above, -1, 1) * (reach - nearer)
        flips = LinearConstraint(-np.sign(now) * self.values, -np.sign(now) * (self._sum(row) - now) + 1e-5)
        whole = np.arange(len(costs)) < len(reach)
        found = milp(
            1e3 * costs,
            constraints=[self.rules, flips],
            integrality=whole,
            bounds=(0, 1),
            options={"mip_rel_gap": 1e-6},
        )
        return (
            (costs[: len(reach)] @ (found.x[: len(reach)].round() - is_above)) ** (1 / norm)
            if found.success
            else np.inf
        )
