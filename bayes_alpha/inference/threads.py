"""Keeping BLAS to one thread where more would cost time."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

from threadpoolctl import ThreadpoolController

from bayes_alpha.inference.fit_problem import FitProblem

MOST_OPERATIONS = 2e9


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager:
    return _controller().limit(limits=1, user_api="blas")


def suited_threads(problem: FitProblem) -> AbstractContextManager:
    """NumPy and SciPy each bring their own pool, and on small matrices the two mostly wait for each other."""
    return one_thread() if problem.n * problem.size**2 < MOST_OPERATIONS else nullcontext()
