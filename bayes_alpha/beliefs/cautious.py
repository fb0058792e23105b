"""The verdict on a step that some of a belief's own draws helped to choose."""

import numpy as np

from bayes_alpha._util.arrays import Matrix
from bayes_alpha.beliefs.base import Belief, Stencil
from bayes_alpha.tables.labels import Goal


class Cautious(Belief):
    """The lower of two probabilities: under the `whole` belief, and under the draws that were `held_out`."""

    def __init__(self, whole: Belief, held_out: Belief) -> None:
        self.whole, self.held_out, self.schema, self.classes = whole, held_out, whole.schema, whole.classes

    def breakdown(self, rows: Matrix, goal: Goal) -> np.ndarray:
        whole, held_out = self.whole.breakdown(rows, goal), self.held_out.breakdown(rows, goal)
        return np.where(whole[0] <= held_out[0], whole, held_out)

    def success(self, rows: Matrix, goal: Goal) -> tuple[np.ndarray, np.ndarray]:
        probability, mcse = self.breakdown(rows, goal)[:2]
        return probability, mcse

    def gradient(self, rows: np.ndarray, goal: Goal, stencil: Stencil) -> np.ndarray:
        return self.whole.gradient(rows, goal, stencil)
