"""Train, test and compare learned optimizers."""

import importlib
from typing import TYPE_CHECKING, Any

from metaopt.errors import InputError

if TYPE_CHECKING:
    from metaopt.objectives.function import function_problem
    from metaopt.objectives.parsing import problem_set
    from metaopt.objectives.suites import problem
    from metaopt.solvers.lookup import methods
    from metaopt.solvers.minimize import minimize

__version__ = "0.1.0"
__all__ = ["InputError", "function_problem", "methods", "minimize", "problem", "problem_set"]

# Imported on first use, so that `import metaopt` loads neither Numba nor torch.
_HOMES = {
    "function_problem": "objectives.function",
    "methods": "solvers.lookup",
    "minimize": "solvers.minimize",
    "problem": "objectives.suites",
    "problem_set": "objectives.parsing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'metaopt' has no attribute {name!r}")
    return getattr(importlib.import_module(f"metaopt.{_HOMES[name]}"), name)
