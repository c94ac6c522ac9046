"""Searches for an environment's best constant action, on runs that no test makes.

It is an evolution strategy that starts from the grid, and whose candidates all make the same runs.
Successive halving on fresh runs then picks among the best, so that luck does not decide.
"""

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from metaopt.agents.networks.actions import ActionLayout
from metaopt.engine.ledger import log_error
from metaopt.envs.episodes import Episodes
from metaopt.envs.parts import ActionSet
from metaopt.experiments.journal import SEARCH, BatchJournal
from metaopt.inputs.limits import MAX_INSTANCE, MAX_SEED
from metaopt.kernels.arrays import Floats
from metaopt.objectives.problem import TARGET_ERROR, Problem
from metaopt.objectives.problem_set import VALIDATION_INSTANCES
from metaopt.results.results import LARGEST_ERROR
from metaopt.solvers.controls import constant_actions
from metaopt.solvers.method import Run, most_constraints
from metaopt.solvers.policy_method import PolicyMethod
from metaopt.solvers.run_list import RunList, batch_count, largest_batch
from metaopt.solvers.tester import RunBatch, without_optimum
from metaopt.workers.local import ProgressBar
from metaopt.workers.pool import Workers

Action = tuple[float, ...]  # flat

_ENOUGH_RUNS = 24  # of a candidate, unless there are more functions
_LEVELS, _BROOD_PER_ENTRY, _LARGEST_BROOD = 9, 6, 24
_BREADTHS = 9, 9, 9, 9, 6, 6, 6, 6, 4, 4, 4, 4  # by generation, the families that breed
_FINALISTS, _HALVINGS, _FINAL_ROUNDS = 8, 3, 24  # each halving costs as much as so many candidates
_STEPS = 0.03, 0.4  # the range of a mutation's deviation, where an action's range is 2


class _Trial(NamedTuple):
    number: int
    action: Action
    run: Run


class ConstantSearch:
    """Finds the action for `control`, in its environment. It makes at most `size` runs."""

    def __init__(
        self, control: PolicyMethod, test: RunList, workers: Workers, journal: BatchJournal | None
    ) -> None:
        self._control, self._test, self._workers, self._journal = control, test, workers, journal
        actions = control.action_set(test.problems.dims[0], test.budget)
        self._name, self._proposals = control.name + SEARCH, _Proposals(actions)
        functions = len({(each.suite, each.function, each.dim) for each in test.listed})
        self._runs = functions * max(1, min(len(test), _ENOUGH_RUNS) // functions)
        self._brood = min(_LARGEST_BROOD, _BROOD_PER_ENTRY * ActionLayout(actions.space).width)
        candidates = len(self._proposals.first) + len(_BREADTHS) * self._brood
        self.size = (candidates + _HALVINGS * _FINAL_ROUNDS) * self._runs
        self._play = functools.partial(_play, self._name, control, test.budget)
        self._count = 0  # of the trials so far
        self._found: dict[int, tuple[float, float]] = {}  # by trial: the best value, the optimum

    def run(self, bar: ProgressBar, unknown: Container[Problem] = ()) -> Action:
        """It takes the same course each time, so runs in the journal are not made again."""
        for batch in self._journal.read(self._name) if self._journal else ():
            self._add(batch, bar)
        proposals, runs = self._proposals, validation_runs(self._test, self._runs, 0, unknown)
        tried = proposals.first
        found = self._try(tried, runs, bar)
        for breadth in _BREADTHS:
            if new := proposals.offspring(
                [tried[k] for k in _ranking(found)], self._brood, breadth
            ):
                tried, found = tried + new, np.concatenate([found, self._try(new, runs, bar)])
        left = proposals.finalists([tried[k] for k in _ranking(found)])
        found = np.zeros((len(left), 0, 2))
        while len(left) > 1:
            count = _FINAL_ROUNDS // len(left) * self._runs
            fresh = validation_runs(self._test, count, self._runs + found.shape[1], unknown)
            found = np.hstack([found, self._try(left, fresh, bar)])
            better = _ranking(found)[: len(left) // 2]
            left, found = [left[k] for k in better], found[better]
        bar.update(self.size - self._count)
        return left[0]

    def _try(self, actions: Sequence[Action], runs: Sequence[Run], bar: ProgressBar) -> Floats:
        pairs = enumerate(itertools.product(actions, runs), self._count)
        trials = [_Trial(number, *pair) for number, pair in pairs]
        self._count += len(trials)
        jobs = self._batches([trial for trial in trials if trial.number not in self._found])
        with contextlib.closing(self._workers.map(self._play, jobs)) as done:
            for batch in done:
                if self._journal:
                    self._journal.write(batch)
                self._add(batch, bar)
        return np.reshape([self._found[each.number] for each in trials], (len(actions), -1, 2))

    def _add(self, batch: RunBatch, bar: ProgressBar) -> None:
        figures = zip(batch.outcome.best, batch.outcome.optimum, strict=True)
        self._found.update(zip(batch.runs.tolist(), figures, strict=True))
        bar.update(len(batch.runs))

    def _batches(self, trials: Sequence[_Trial]) -> Iterator[list[_Trial]]:
        alike = defaultdict(list)
        for trial in trials:
            problem = trial.run.problem
            alike[problem.dim, largest_batch(problem.suite, bool(self._journal))].append(trial)
        for (dim, most), some in alike.items():
            size = self._control.run_bytes(dim, self._test.budget)
            size += self._test.problems.evaluator_bytes(dim)
            count = batch_count(len(some), size, self._workers.count, most)
            yield from (some[first::count] for first in range(count))


def validation_runs(
    test: RunList, count: int, first: int = 0, unknown: Container[Problem] = ()
) -> list[Run]:
    """Runs on the test's functions, in its proportions, with instances and seeds that it lacks.

    A problem without other instances stands for itself, so there only the seed is new. One whose
    optimum has turned out to be `unknown` loses it.
    """
    tested = {each.instance for each in test.listed if each.suite.has_instances}
    free = (k for k in range(VALIDATION_INSTANCES[0], MAX_INSTANCE + 1) if k not in tested)
    runs = []
    for k, instance in enumerate(itertools.islice(free, first, first + count)):
        problem = test.listed[(2 * k + 1) * len(test.listed) // (2 * count)]
        if problem.suite.has_instances:
            problem = replace(problem, instance=instance)
        elif problem in unknown:
            problem = without_optimum(problem)
        runs.append(Run(problem, MAX_SEED + first + k))
    return runs


def _play(name: str, agent: PolicyMethod, budget: int, trials: Sequence[_Trial]) -> RunBatch:
    """Runs in one dimension, each with its own action."""
    numbers, actions, runs = zip(*trials, strict=True)
    problems, seeds = zip(*runs, strict=True)
    options = {**agent.options, "max_constraints": most_constraints(runs)}
    episodes = Episodes(agent.env, len(runs), [problems[0].dim], budget, **options)
    layout, flat = ActionLayout.of(episodes), np.array(actions)
    episodes.begin(every := np.arange(len(runs)), problems, seeds)
    while len(rows := np.flatnonzero(~episodes.engine.finished)):
        episodes.step(rows, layout.to_space(flat[rows]))
    return RunBatch(name, np.array(numbers), episodes.engine.outcome(every))


def _ranking(found: Floats) -> list[int]:
    """Candidates by their mean log error, from the best value and the optimum of each run."""
    best, optimum = found.clip(-LARGEST_ERROR, LARGEST_ERROR).transpose(2, 0, 1)
    # Where no optimum holds, the runner-up's gap is the unit, so that no winner gains decades.
    gaps = best - best.min(axis=0)
    unit = np.where(gaps > 0, gaps, LARGEST_ERROR).min(axis=0)
    holds = (best >= optimum - TARGET_ERROR * np.maximum(1, np.abs(optimum))).all(axis=0)
    logs = np.where(holds, log_error(best - optimum), np.log10(gaps + unit))
    return logs.mean(axis=1).argsort(kind="stable").tolist()


class _Proposals:
    """Some treat all of an action's entries alike: with many, few other moves would pay."""

    def __init__(self, actions: ActionSet) -> None:
        self._layout, self._rng = ActionLayout(actions.space), np.random.default_rng(0)
        self._choices, self._split = np.array(self._layout.choices), len(self._layout.choices)
        self._made: set[Action] = set()
        grid = [np.array(each.action) for each in constant_actions(actions).values()]
        alike = (
            np.append(np.floor(share * self._choices), self._spread(2 * share - 1))
            for share in (np.arange(_LEVELS) + 0.5) / _LEVELS
        )
        self.first = [*self._new([*grid, *alike])]

    def offspring(self, ranked: Sequence[Action], count: int, breadth: int) -> list[Action]:
        """The best `breadth` families take turns, since each needs parameters of its own."""
        families = itertools.cycle(self._families(ranked)[:breadth])
        mutants = map(self._mutant, itertools.islice(families, 20 * count))
        return [*itertools.islice(self._new(mutants), count)]

    def finalists(self, ranked: Sequence[Action]) -> list[Action]:
        families = self._families(ranked)[: _FINALISTS // 2]
        centres = [self._rounded(self._centre(family)) for family in families]
        leaders = [family[0] for family in families]
        return [*dict.fromkeys([*leaders, *centres, *ranked])][:_FINALISTS]

    def _spread(self, level: float) -> Floats:
        """An entry without bounds is tried at many sizes."""
        return np.where(self._layout.bounded, level, np.sinh(5 * level))

    def _families(self, ranked: Sequence[Action]) -> list[list[Action]]:
        """Actions with the same choices."""
        families = defaultdict(list)
        for action in ranked:
            families[action[: self._split]].append(action)
        return [*families.values()]

    @staticmethod
    def _centre(family: Sequence[Action]) -> Floats:
        """A mean of the best, which cancels their luck."""
        return np.mean(family[: 1 + len(family) // 5][:6], axis=0)

    def _mutant(self, family: Sequence[Action]) -> Floats:
        rng = self._rng
        flat = self._centre(family) if rng.random() < 0.5 else np.array(family[0])
        picks, values = np.split(flat, [self._split])
        if len(picks) and (not len(values) or rng.random() < 0.15):
            some = rng.permutation(len(picks))[: round(len(picks) ** rng.random())]
            picks[some] = np.floor(rng.random() * self._choices[some])
        else:
            step = np.exp(rng.uniform(*np.log(_STEPS))) * np.maximum(1.0, np.abs(values))
            values += step * rng.normal(size=1 if rng.random() < 0.2 else len(values))
        return flat

    def _rounded(self, flat: Floats) -> Action:
        """To a thousandth of their range, which is how they are printed."""
        picks, values = np.split(flat, [self._split])
        values = np.where(self._layout.bounded, values.clip(-1, 1), values)
        return *picks.tolist(), *(np.round(500 * values) / 500).tolist()

    def _new(self, proposed: Iterable[Floats]) -> Iterator[Action]:
        for action in map(self._rounded, proposed):
            if action not in self._made:
                self._made.add(action)
                yield action
