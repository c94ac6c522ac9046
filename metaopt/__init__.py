"""Train, test and compare learned optimizers."""

import importlib
from typing import TYPE_CHECKING, Any

from metaopt.envs.registry import register as _register_environments
from metaopt.inputs.collector import no_collections as _no_collections
from metaopt.inputs.errors import InputError

if TYPE_CHECKING:
    from metaopt import plots as plots
    from metaopt.agents.agent import Agent as Agent
    from metaopt.agents.networks.actor import Actor as Actor
    from metaopt.agents.settings import AgentSettings as AgentSettings
    from metaopt.checking.check import check as check
    from metaopt.experiments.compare import compare as compare
    from metaopt.experiments.configure import configure as configure
    from metaopt.experiments.grid import experiment as experiment
    from metaopt.experiments.headroom import headroom as headroom
    from metaopt.experiments.league import league as league
    from metaopt.experiments.resume import resume as resume
    from metaopt.inputs.settings import setting as setting
    from metaopt.objectives.parsing import problem_set as problem_set
    from metaopt.objectives.suites import problem as problem
    from metaopt.objectives.user_function import function_problem as function_problem
    from metaopt.reports.narrative import summary as summary
    from metaopt.reports.writer import report as report
    from metaopt.results.export import export as export
    from metaopt.results.merging import load_results as load_results
    from metaopt.results.overlap import SeenInstancesWarning as SeenInstancesWarning
    from metaopt.results.verdict import verdict as verdict
    from metaopt.search.ask_tell import AskTell as AskTell
    from metaopt.search.minimize import minimize as minimize
    from metaopt.search.optuna_sampler import OptunaSampler as OptunaSampler
    from metaopt.search.scipy_method import scipy_method as scipy_method
    from metaopt.solvers.lookup import methods as methods
    from metaopt.solvers.trained import load_policy as load_policy
    from metaopt.training.operator_comparison import compare_operators as compare_operators
    from metaopt.training.start import train as train
    from metaopt.training.start import tune as tune

__version__ = "0.1.0"

# Imported on first use, so that `import metaopt` loads neither Numba nor torch.
_HOMES = {
    "Actor": "agents.networks.actor",
    "Agent": "agents.agent",
    "AgentSettings": "agents.settings",
    "AskTell": "search.ask_tell",
    "OptunaSampler": "search.optuna_sampler",
    "SeenInstancesWarning": "results.overlap",
    "check": "checking.check",
    "compare": "experiments.compare",
    "compare_operators": "training.operator_comparison",
    "configure": "experiments.configure",
    "experiment": "experiments.grid",
    "export": "results.export",
    "function_problem": "objectives.user_function",
    "headroom": "experiments.headroom",
    "league": "experiments.league",
    "load_policy": "solvers.trained",
    "load_results": "results.merging",
    "methods": "solvers.lookup",
    "minimize": "search.minimize",
    "problem": "objectives.suites",
    "problem_set": "objectives.parsing",
    "report": "reports.writer",
    "resume": "experiments.resume",
    "scipy_method": "search.scipy_method",
    "setting": "inputs.settings",
    "summary": "reports.narrative",
    "train": "training.start",
    "tune": "training.start",
    "verdict": "results.verdict",
}

# The public names (docs/reference/api.md). Every other module of the package is internal.
__all__ = ["InputError", "plots"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name == "plots":
        return importlib.import_module("metaopt.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'metaopt' has no attribute {name!r}")
    with _no_collections():
        return getattr(importlib.import_module(f"metaopt.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


_register_environments()
