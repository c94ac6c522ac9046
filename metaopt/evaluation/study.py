"""Results arranged for statistics: every group on the same cases."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from metaopt.engine.outcome import log_error
from metaopt.errors import InputError, choose
from metaopt.evaluation.alignment import Gap, align
from metaopt.evaluation.entrants import MethodGroup, group_methods
from metaopt.evaluation.intervals import Sampling
from metaopt.kernels.arrays import Floats, Ints, Records
from metaopt.solvers.learned import LEARNED
from metaopt.storage.merging import Source, load_results
from metaopt.storage.ranks import ranks_by_problem, run_ranks, run_spans
from metaopt.storage.results import CONTROLS, LARGEST_ERROR, About, Results
from metaopt.storage.runs_csv import PROBLEM_COLUMNS, Flags, number_rows

Names = str | Iterable[str]


def spelt_as_in(valid: Collection[str], kind: str, names: Names) -> list[str]:
    """One or more of a user's names. An exact match counts first: two may differ in case alone."""
    if not (listed := [names] if isinstance(names, str) else list(names)):
        raise InputError(f"name at least one {kind}")
    return [str(name) if name in valid else choose(kind, name, valid) for name in listed]


@dataclass(frozen=True)
class AlignedResults:
    """A case is one run on one problem. Arrays are indexed by training seed, then case."""

    results: Results
    groups: dict[str, MethodGroup]
    gaps: list[Gap]
    spans: Floats  # by row of the results; see `storage.ranks`
    ranks: Floats  # likewise; empty if every optimum is known

    @classmethod
    def of(cls, results: "ResultsLike") -> "AlignedResults":
        if isinstance(results, AlignedResults):
            return results
        results = results if isinstance(results, Results) else load_results(results)
        rows, gaps = align(results)
        spans = run_spans(results.runs, results.best_seen, results.curves)
        ranks = run_ranks(results.runs, spans) if results.best_seen.any() else np.empty(0)
        return cls(results, group_methods(results, rows), gaps, spans, ranks)

    def on(self, cases: Ints) -> "AlignedResults":
        """The part on some of its cases."""
        groups = {n: replace(e, rows=e.rows[:, cases]) for n, e in self.groups.items()}
        return replace(self, groups=groups)

    def on_functions(self, names: Names | None) -> "AlignedResults":
        """The part on some keys of `functions`, or on all."""
        if names is None:
            return self
        listed = spelt_as_in(self.functions, "function", names)
        return self.on(np.unique(np.concatenate([self.functions[name] for name in listed])))

    @cached_property
    def cases(self) -> Records:
        return self.results.runs[next(iter(self.groups.values())).rows[0]]

    @cached_property
    def best_seen(self) -> Flags:
        """The cases whose optimum is unknown."""
        return self.results.best_seen[next(iter(self.groups.values())).rows[0]]

    @property
    def is_ranked(self) -> bool:
        """Whether scores are ranks, since some case has no optimum to measure an error from."""
        return bool(self.best_seen.any())

    @property
    def with_optimum(self) -> "AlignedResults":
        """The part on the cases whose optimum is known, which may be none."""
        return self.on(np.flatnonzero(~self.best_seen))

    @cached_property
    def problems(self) -> Ints:
        """A number for each case's problem."""
        return number_rows(self.cases, PROBLEM_COLUMNS)

    @property
    def budget(self) -> int:
        return int(self.cases["budget"][0])

    @cached_property
    def _function_numbers(self) -> Ints:
        return number_rows(self.cases, ("suite", "dim", "function"))

    @cached_property
    def functions(self) -> dict[str, Ints]:
        """The cases of each function; a function in another dimension counts as another."""
        cuts = np.flatnonzero(np.diff(self._function_numbers)) + 1
        parts = np.split(np.arange(len(self.cases)), cuts)
        return {
            "{suite}:f{function}:d{dim}".format_map(self.cases[part[0]]): part for part in parts
        }

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling.of(self._function_numbers, self.cases["instance"])

    def chosen(self, methods: Names | None, default: list[str]) -> list[str]:
        """The groups that a user names."""
        return default if methods is None else spelt_as_in(self.groups, "method", methods)

    def named(self, role: str, agent: str = "") -> list[str]:
        return [n for n, e in self.groups.items() if (e.role, e.agent) == (role, agent)]

    def is_shipped(self, name: str) -> bool:
        """Whether it is the built-in policy. A user's training of that name has a recipe."""
        about = self.results.about.get(name, About())
        return name == LEARNED and about.role == "agent" and not about.recipe

    def column(self, name: str, column: str) -> Floats:
        return self.results.runs[column][self.groups[name].rows]

    def errors(self, name: str) -> Floats:
        return np.minimum(self.column(name, "error"), LARGEST_ERROR)

    def logs(self, name: str) -> Floats:
        return log_error(self.errors(name))

    def run_spans(self, name: str) -> Floats:
        return self.spans[self.groups[name].rows]

    def ranks_of(self, names: Sequence[str]) -> list[Floats]:
        """Each run's rank among these groups' runs on its problem, whoever else took part."""
        spans = [self.run_spans(name) for name in names]
        ranks = ranks_by_problem(np.concatenate(spans), self.problems)
        return np.split(ranks, np.cumsum([len(each) for each in spans])[:-1])

    def gains(self, method: str, rival: str) -> Floats:
        """The rival's log error less the method's; or its rank, if an optimum is unknown."""
        names = method, rival
        own, other = self.ranks_of(names) if self.is_ranked else map(self.logs, names)
        return (other if len(other) == len(own) else other.mean(axis=0)) - own

    def run_scores(self, name: str) -> Floats:
        return self.ranks[self.groups[name].rows] if self.is_ranked else self.logs(name)

    def score(self, name: str) -> float:
        return float(self.run_scores(name).mean())

    def ranked(self, names: Iterable[str]) -> list[str]:
        """Best first."""
        return sorted(names, key=lambda name: round(self.score(name), 12))

    def curves(self, name: str) -> Floats:
        return np.minimum(self.results.curves[self.groups[name].rows], LARGEST_ERROR)

    def has_curves(self, name: str) -> bool:
        return not np.isnan(self.results.curves[self.groups[name].rows, -1]).any()

    @cached_property
    def shown(self) -> list[str]:
        """Agents, baselines and each agent's best control of each kind; a shared control once."""
        agents = self.named("agent")
        shown = agents + self.named("baseline")
        seen = set()
        for agent in agents:
            for role in CONTROLS:
                for best in self.ranked(self.named(role, agent))[:1]:
                    identity = role, self.errors(best).tobytes()
                    shown += [best] * (identity not in seen)
                    seen.add(identity)
        return shown

    @cached_property
    def shown_with_curves(self) -> list[str]:
        return [name for name in self.shown if self.has_curves(name)]


ResultsLike = Source | AlignedResults
