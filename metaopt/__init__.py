"""Train, test and compare learned optimizers."""

import importlib
from typing import TYPE_CHECKING, Any

from metaopt.envs.registry import register as _register_environments
from metaopt.errors import InputError

if TYPE_CHECKING:
    from metaopt import plots as plots
    from metaopt.agents.actor import Actor as Actor
    from metaopt.agents.agent import Agent as Agent
    from metaopt.agents.settings import AgentSettings as AgentSettings
    from metaopt.checking.check import check as check
    from metaopt.evaluation.exposure import SeenInstancesWarning as SeenInstancesWarning
    from metaopt.evaluation.verdict import verdict as verdict
    from metaopt.objectives.function import function_problem as function_problem
    from metaopt.objectives.parsing import problem_set as problem_set
    from metaopt.objectives.suites import problem as problem
    from metaopt.reports.comparison import compare as compare
    from metaopt.reports.narrative import summary as summary
    from metaopt.reports.standings import league as league
    from metaopt.reports.writer import report as report
    from metaopt.resuming import resume as resume
    from metaopt.settings import setting as setting
    from metaopt.solvers.ask_tell import AskTell as AskTell
    from metaopt.solvers.lookup import methods as methods
    from metaopt.solvers.minimize import minimize as minimize
    from metaopt.solvers.trained import load_policy as load_policy
    from metaopt.storage.merging import load_results as load_results
    from metaopt.training.operator_comparison import compare_operators as compare_operators
    from metaopt.training.starting import train as train
    from metaopt.training.starting import tune as tune

__version__ = "0.1.0"

# Imported on first use, so that `import metaopt` loads neither Numba nor torch.
_HOMES = {
    "Actor": "agents.actor",
    "Agent": "agents.agent",
    "AgentSettings": "agents.settings",
    "AskTell": "solvers.ask_tell",
    "SeenInstancesWarning": "evaluation.exposure",
    "check": "checking.check",
    "compare": "reports.comparison",
    "compare_operators": "training.operator_comparison",
    "function_problem": "objectives.function",
    "league": "reports.standings",
    "load_policy": "solvers.trained",
    "load_results": "storage.merging",
    "methods": "solvers.lookup",
    "minimize": "solvers.minimize",
    "problem": "objectives.suites",
    "problem_set": "objectives.parsing",
    "report": "reports.writer",
    "resume": "resuming",
    "setting": "settings",
    "summary": "reports.narrative",
    "train": "training.starting",
    "tune": "training.starting",
    "verdict": "evaluation.verdict",
}

# These are promised for good (docs/api.md). Every other module of the package is internal.
__all__ = ["InputError", "plots"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name == "plots":
        return importlib.import_module("metaopt.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'metaopt' has no attribute {name!r}")
    return getattr(importlib.import_module(f"metaopt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


_register_environments()
