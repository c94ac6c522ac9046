"""Results arranged for statistics: every entrant on the same cases."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from metaopt.engine.outcome import log_error
from metaopt.errors import InputError, choose
from metaopt.evaluation.alignment import Gap, align
from metaopt.evaluation.entrants import Entrant, find_entrants
from metaopt.evaluation.intervals import Sampling
from metaopt.kernels.arrays import Floats, Ints, Records
from metaopt.solvers.learned import LEARNED
from metaopt.storage.merging import Source, load_results
from metaopt.storage.results import CONTROLS, LARGEST_ERROR, About, Results
from metaopt.storage.runs_csv import Flags, number_rows

Names = str | Iterable[str]


def spelt_as_in(valid: Collection[str], kind: str, names: Names) -> list[str]:
    """One or more of a user's names. An exact match counts first: two may differ in case alone."""
    if not (listed := [names] if isinstance(names, str) else list(names)):
        raise InputError(f"name at least one {kind}")
    return [str(name) if name in valid else choose(kind, name, valid) for name in listed]


@dataclass(frozen=True)
class Study:
    """A case is one run on one problem. Arrays are indexed by training seed, then case."""

    results: Results
    entrants: dict[str, Entrant]
    gaps: list[Gap]

    @classmethod
    def of(cls, results: "ResultsLike") -> "Study":
        if isinstance(results, Study):
            return results
        results = results if isinstance(results, Results) else load_results(results)
        rows, gaps = align(results)
        return cls(results, find_entrants(results, rows), gaps)

    def on(self, cases: Ints) -> "Study":
        """The study on some of its cases."""
        entrants = {n: replace(e, rows=e.rows[:, cases]) for n, e in self.entrants.items()}
        return replace(self, entrants=entrants)

    def on_functions(self, names: Names | None) -> "Study":
        """The study on some keys of `functions`, or on all."""
        if names is None:
            return self
        listed = spelt_as_in(self.functions, "function", names)
        return self.on(np.unique(np.concatenate([self.functions[name] for name in listed])))

    @cached_property
    def cases(self) -> Records:
        return self.results.runs[next(iter(self.entrants.values())).rows[0]]

    @cached_property
    def best_seen(self) -> Flags:
        """The cases whose optimum is unknown."""
        return self.results.best_seen[next(iter(self.entrants.values())).rows[0]]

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
        """The entrants that a user names."""
        return default if methods is None else spelt_as_in(self.entrants, "method", methods)

    def named(self, role: str, agent: str = "") -> list[str]:
        return [n for n, e in self.entrants.items() if (e.role, e.agent) == (role, agent)]

    def is_shipped(self, name: str) -> bool:
        """Whether it is the built-in policy. A user's training of that name has a recipe."""
        about = self.results.about.get(name, About())
        return name == LEARNED and about.role == "agent" and not about.recipe

    def column(self, name: str, column: str) -> Floats:
        return self.results.runs[column][self.entrants[name].rows]

    def errors(self, name: str) -> Floats:
        return np.minimum(self.column(name, "error"), LARGEST_ERROR)

    def running_times(self, name: str) -> Floats:
        """Evaluations until the target, or else all. Only a known optimum stops a run there."""
        hits = self.results.hits[self.entrants[name].rows, -1]
        return np.where(self.best_seen & (hits > 0), hits, self.column(name, "evaluations"))

    def logs(self, name: str) -> Floats:
        return log_error(self.errors(name))

    def score(self, name: str) -> float:
        return float(self.logs(name).mean())

    def ranked(self, names: Iterable[str]) -> list[str]:
        """Best first."""
        return sorted(names, key=self.score)

    def curves(self, name: str) -> Floats:
        return np.minimum(self.results.curves[self.entrants[name].rows], LARGEST_ERROR)

    def has_curves(self, name: str) -> bool:
        return not np.isnan(self.results.curves[self.entrants[name].rows, -1]).any()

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


ResultsLike = Source | Study
