"""From a lesson to a problem: data, model, loss and optimizer as expressions, checked and ready to trace."""

from .build import build_problem
from .problem import Problem

__all__ = ["Problem", "build_problem"]
