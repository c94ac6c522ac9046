"""`headroom`: how much an environment leaves for an agent to learn, before any training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from metaopt.agents.config import RunSettings, storable
from metaopt.envs.episodes import make_actions
from metaopt.envs.registry import ACTION_OPTIONS, find_entry
from metaopt.experiments.best_constant import ConstantSearch
from metaopt.inputs.errors import by_proper_name, true_or_false
from metaopt.inputs.text_files import PathLike
from metaopt.kernels.arrays import Floats
from metaopt.objectives.parsing import ProblemsLike, read_set_strictly
from metaopt.reports.table_formats import Table, as_text
from metaopt.results.aligned import AlignedResults
from metaopt.results.intervals import ALPHA, t_interval
from metaopt.results.results import collect_results
from metaopt.solvers.controls import (
    constant_actions,
    is_grid_complete,
    random_actions,
    spell_action,
)
from metaopt.solvers.look_ahead import LookAhead
from metaopt.solvers.policy_method import ConstantActions, PolicyMethod
from metaopt.solvers.run_list import RunList
from metaopt.solvers.tester import RunBatch, Tester
from metaopt.workers.local import ProgressBar, one_thread
from metaopt.workers.pool import Workers

_TITLES = {
    "random": "random actions",
    "constant": "best constant",
    "per-function": "best constant per function, with hindsight",
    "per-function-held-out": "the same, picked on other runs",
    "look-ahead": "greedy look-ahead",
}
_WORTH_LEARNING = 0.01


@dataclass(frozen=True)
class Headroom:
    """`scores` and `gains` have the keys of `_TITLES`. Print it for a table and a conclusion."""

    scores: dict[str, float]
    gains: dict[str, tuple[float, float, float]]  # over the best constant, with a 95% interval
    constant: str  # the best one
    per_function: dict[str, str]  # each function's best constant
    unit: str  # decades; or share, where scores are ranks since an optimum is unknown
    leads: tuple[str, ...]  # the policies that beat the best constant by more than chance

    def __str__(self) -> str:
        titles = _TITLES | {"constant": f"best constant ({self.constant})"}
        rows = [[titles[key], self.scores[key], *self.gains[key]] for key in self.scores]
        numbers = ("score", f"gain in {self.unit}", "95% from", "to")
        columns = [("policy", ""), *((heading, "z.2f") for heading in numbers)]
        if self.leads:
            best = max(self.leads, key=lambda key: self.gains[key][0])
            way = "picking a constant for each function" if "function" in best else _TITLES[best]
            conclusion = f"There is something to learn: {way} gains {self.gains[best][0]:.2f}."
        else:
            conclusion = (
                "No policy here beats the best constant by more than chance. An agent would need "
                "to find a gain that takes several steps, or these runs are too few to show one."
            )
        return f"{as_text(Table('headroom', '', '', columns, rows))}\n\n{conclusion}"


@one_thread()
def headroom(
    env: str,
    problems: ProblemsLike | None = None,
    budget: int | None = None,
    *,
    runs: int = 3,
    seed: int = 0,
    workers: int | None = None,
    ray: str | None = None,
    cec_data: PathLike | None = None,
    progress: bool = True,
    **options: Any,
) -> Headroom:
    """Score policies that need no training in one of metaopt's environments.

    They are random actions, the best constant action, the best constant for each function, and a
    greedy look-ahead on copies of the state. `problems` and `budget` default to the environment's.
    `options` are its `period`, `optimizer`, `pool` and `actions`. The rest is as in `compare`.
    """
    entry, processes = find_entry(env), Workers(workers, ray)
    options = storable(by_proper_name("option", options, [*ACTION_OPTIONS, "actions"]))
    options = RunSettings(entry.name, entry.version, **options).action_options
    problems = read_set_strictly(entry.problems if problems is None else problems, cec_data)
    run_list = RunList(problems, entry.budget if budget is None else budget, runs, seed)
    is_shown = true_or_false("progress", progress)
    return _summary(*_measure(entry.id, options, run_list, processes, is_shown))


def _measure(
    env: str, options: Mapping[str, Any], runs: RunList, workers: Workers, progress: bool
) -> tuple[AlignedResults, dict[str, str]]:
    """The runs, and for each constant among their methods, its action in words."""
    actions = make_actions(env, options)
    random = PolicyMethod("random", env, options, random_actions(actions))
    grid = constant_actions(actions)
    candidates = [each.action for each in grid.values()]
    methods = [random, LookAhead("look-ahead", env, options, random.chooser, candidates=candidates)]
    runs.check(methods)
    search = None if is_grid_complete(actions) else ConstantSearch(random, runs, workers, None)
    names = [f"constant {k}" for k in range(len(grid) + bool(search))]
    tester = Tester(runs, [*(method.name for method in methods), *names], workers)
    total = len(tester.names) * len(runs) + (search.size if search else 0)
    workers.fit((methods, runs), (total / len(runs) + len(grid)) * runs.effort)
    with workers, ProgressBar(total=total, unit="run", disable=not progress) as bar:

        def count(batch: RunBatch) -> None:
            bar.update(0 if batch.is_rerun else len(batch.runs))

        tester.run(methods, count)
        tuned = [search.run(bar, tester.undercut)] if search else []
        tried = dict(zip(names, [*candidates, *tuned], strict=True))
        constants = [replace(random, name=k, chooser=ConstantActions(a)) for k, a in tried.items()]
        tester.run(constants, count)
    spelt = {name: spell_action(actions, action) for name, action in tried.items()}
    return AlignedResults.of(collect_results(tester)), spelt


def _summary(aligned: AlignedResults, constants: Mapping[str, str]) -> Headroom:
    names = aligned.ranked(constants)
    of_constants = np.concatenate([aligned.run_scores(name) for name in names])
    hindsight, held_out, per_function = (
        np.zeros(len(aligned.cases)),
        np.zeros(len(aligned.cases)),
        {},
    )
    for function, cases in aligned.functions.items():
        scores = of_constants[:, cases]
        winner = scores.sum(axis=1).argmin()
        per_function[function], hindsight[cases] = constants[names[winner]], scores[winner]
        held_out[cases] = _picked_on_other_runs(scores)
    by_run = {
        "random": aligned.run_scores("random")[0],
        "constant": of_constants[0],
        "per-function": hindsight,
        "per-function-held-out": held_out,
        "look-ahead": aligned.run_scores("look-ahead")[0],
    }

    def gain(key: str, alpha: float = ALPHA) -> tuple[float, float, float]:
        mean, low, high = t_interval((of_constants[0] - by_run[key])[None], aligned.sampling, alpha)
        return float(mean), float(low), float(high)

    fair = ("random", "per-function-held-out", "look-ahead")  # hindsight gains by luck alone
    return Headroom(
        {key: float(scores.mean()) for key, scores in by_run.items()},
        {key: gain(key) for key in by_run},
        constants[names[0]],
        per_function,
        "share" if aligned.is_ranked else "decades",
        tuple(key for key in fair if gain(key, ALPHA / len(fair))[1] > _WORTH_LEARNING),
    )


def _picked_on_other_runs(scores: Floats) -> Floats:
    """Each run's score under the constant that is best without that run. Ties go to the first."""
    picks = (scores.sum(axis=1, keepdims=True) - scores).round(9).argmin(axis=0)
    return scores[picks, np.arange(scores.shape[1])]
