"""Results arranged for statistics, so that all methods are judged on the same runs.

The training seeds of one recipe count as one method, and so do their controls. Budgets are cut to
a common one. Where methods ran on different instances, their runs are matched by function alone.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from metaopt.engine.ledger import TARGETS, log_error
from metaopt.inputs.errors import InputError, choose
from metaopt.kernels.arrays import Flags, Floats, Ints, Records
from metaopt.optimizers.catalogue import names_optimizer, parse_optimizer
from metaopt.results.budgets import comparable
from metaopt.results.intervals import Sampling
from metaopt.results.merging import Source, load_results
from metaopt.results.pairing import Gap, can_be_paired, match_by_function, pair_runs
from metaopt.results.ranks import groups_of, ranks_by_problem, run_ranks, run_spans
from metaopt.results.results import LARGEST_ERROR, Results
from metaopt.results.runs_csv import FUNCTION_COLUMNS, PROBLEM_COLUMNS, function_name, number_rows
from metaopt.solvers.method import CONTROLS, About
from metaopt.solvers.shipped import SHIPPED

_CONTROL_NAME = re.compile(r"(.+?)/(random|blind|constant(?=-))(-.+)?")  # the agent, then the role
_MOST_FEATURED = 12

Names = str | Iterable[str]


@dataclass(frozen=True)
class MethodGroup:
    """What statistics treat as one method."""

    name: str
    role: str
    agent: str  # the group that a control belongs to
    members: tuple[str, ...]  # methods of runs.csv, one per training seed
    rows: Ints  # of the results, by member and case


@dataclass(frozen=True)
class AlignedResults:
    """A case is one run on one problem. Arrays are indexed by training seed, then case."""

    results: Results
    groups: dict[str, MethodGroup]
    gaps: list[Gap]
    spans: Floats  # by row of the results; see `results.ranks`
    ranks: Floats  # likewise; empty if every optimum is known
    whole: Results  # before any cut
    is_paired: bool  # whether a case is on the same instance for all methods
    is_by_targets: bool  # see `budgets.comparable`
    memo: dict[tuple, Any] = field(default_factory=dict)  # of `whole`, so all parts share it

    @classmethod
    def of(cls, results: "ResultsLike") -> "AlignedResults":
        if isinstance(results, AlignedResults):
            return results
        whole = results if isinstance(results, Results) else load_results(results)
        results, is_by_targets = comparable(whole)
        is_paired = can_be_paired(results)
        rows, gaps = (pair_runs if is_paired else match_by_function)(results)
        spans = run_spans(results.runs, results.best_seen, results.curves)
        ranks = run_ranks(results.runs, spans) if results.best_seen.any() else np.empty(0)
        return cls(
            results,
            _group_methods(results, rows),
            gaps,
            spans,
            ranks,
            whole,
            is_paired,
            is_by_targets,
        )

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
        """A number for each case's problem; without pairs, for its function."""
        return number_rows(self.cases, PROBLEM_COLUMNS if self.is_paired else FUNCTION_COLUMNS)

    @property
    def budget(self) -> int:
        """The largest, since dimensions may differ in theirs."""
        return int(self.cases["budget"].max())

    @cached_property
    def _function_numbers(self) -> Ints:
        return number_rows(self.cases, FUNCTION_COLUMNS)

    @cached_property
    def functions(self) -> dict[str, Ints]:
        """The cases of each function; a function in another dimension counts as another."""
        cuts = np.flatnonzero(np.diff(self._function_numbers)) + 1
        parts = np.split(np.arange(len(self.cases)), cuts)
        return {function_name(self.cases[k[0]]): k for k in parts}

    @cached_property
    def sampling(self) -> Sampling:
        return Sampling.of(self._function_numbers, self.cases["instance"])

    def sampling_of(self, name: str) -> Sampling:
        if self.is_paired:
            return self.sampling
        return Sampling.of(self._function_numbers, self._instances(name))

    def are_paired(self, first: str, second: str) -> bool:
        return self.is_paired or np.array_equal(self._instances(first), self._instances(second))

    def _instances(self, name: str) -> Ints:
        return self.results.runs["instance"][self.groups[name].rows[0]]

    @cached_property
    def uncut(self) -> list[str]:
        """The methods in no group, since nothing shows where they stood at the common budget."""
        methods = {*self.results.methods}
        return [name for name in self.whole.methods if name not in methods]

    @cached_property
    def listed(self) -> list[str]:
        """For the measures that need no common budget."""
        return self.ranked(self.shown) + self.uncut

    def all_runs(self, name: str) -> dict[str, Ints]:
        """By function, its rows in `whole`."""
        if (key := ("rows", name)) not in self.memo:
            runs, group = self.whole.runs, self.groups.get(name)
            rows = np.flatnonzero(np.isin(runs["method"], group.members if group else name))
            parts = (rows[each] for each in groups_of(number_rows(runs[rows], FUNCTION_COLUMNS)))
            self.memo[key] = {function_name(runs[part[0]]): part for part in parts}
        return self.memo[key]

    def chosen(self, methods: Names | None, default: list[str]) -> list[str]:
        """The groups that a user names."""
        return default if methods is None else spelt_as_in(self.groups, "method", methods)

    def with_role(self, role: str, agent: str = "") -> list[str]:
        return [n for n, e in self.groups.items() if (e.role, e.agent) == (role, agent)]

    def is_shipped(self, name: str) -> bool:
        """Whether it comes with the package. A user's training of that name has a recipe."""
        about = self.results.about.get(name, About())
        is_named_so = name.partition(" (")[0] in SHIPPED  # as in learned (0.1.0)
        return is_named_so and about.role == "agent" and not about.recipe

    def column(self, name: str, column: str) -> Floats:
        return self.results.runs[column][self.groups[name].rows]

    def errors(self, name: str) -> Floats:
        return np.minimum(self.column(name, "error"), LARGEST_ERROR)

    def times_to_solve(self, name: str) -> Floats:
        """The evaluations, but for those that another tool's run spent after reaching 1e-8."""
        rows = self.groups[name].rows
        hits = self.results.hits[rows, -1] * np.isnan(self.results.best_sample[rows])
        return np.where(hits > 0, hits, self.column(name, "evaluations"))

    def best_samples(self, name: str) -> Floats:
        """The errors that COCO judges, which differ from `errors` only under noise."""
        samples = self.results.best_sample[self.groups[name].rows]
        return np.where(np.isnan(samples), self.errors(name), np.minimum(samples, LARGEST_ERROR))

    @cached_property
    def counted_targets(self) -> Flags:
        """By case, the `TARGETS` that count towards a share."""
        counts = [np.full(len(k), target_count(name)) for name, k in self.functions.items()]
        return np.arange(len(TARGETS)) < np.concatenate(counts)[:, None]

    def log_errors(self, name: str) -> Floats:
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
        ours, theirs = self.ranks_of(names) if self.is_ranked else map(self.log_errors, names)
        return (theirs if len(theirs) == len(ours) else theirs.mean(axis=0)) - ours

    def run_scores(self, name: str) -> Floats:
        return self.ranks[self.groups[name].rows] if self.is_ranked else self.log_errors(name)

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
        agents = self.with_role("agent")
        shown = agents + self.with_role("baseline")
        seen = set()
        for agent in agents:
            for role in CONTROLS:
                for best in self.ranked(self.with_role(role, agent))[:1]:
                    identity = role, self.errors(best).tobytes()
                    shown += [best] * (identity not in seen)
                    seen.add(identity)
        return shown

    @cached_property
    def featured(self) -> list[str]:
        """As many of `shown` as one plot can tell apart: the best of each kind, in turns."""
        if len(self.shown) <= _MOST_FEATURED:
            return self.shown
        ranked = self.ranked(self.shown_with_curves)
        agents, baselines = (
            [name for name in ranked if self.groups[name].role == role]
            for role in ("agent", "baseline")
        )
        controls = [name for name in ranked if self.groups[name].agent in agents[:1]]
        turns = [name for turn in zip_longest(agents, baselines, controls) for name in turn if name]
        return [name for name in self.shown if name in turns[:_MOST_FEATURED]]

    @cached_property
    def shown_with_curves(self) -> list[str]:
        return [name for name in self.shown if self.has_curves(name)]


ResultsLike = Source | AlignedResults


def target_count(function: str) -> int:
    """Under constraints, COCO's targets end at 1e-6."""
    return 41 if "bbob-constrained:" in function else len(TARGETS)


def spelt_as_in(valid: Collection[str], kind: str, names: Names) -> list[str]:
    """One or more of a user's names. An exact match counts first: two may differ in case alone."""
    if not (listed := [names] if isinstance(names, str) else list(names)):
        raise InputError(f"name at least one {kind}")
    return [str(name) if name in valid else choose(kind, _label(name), valid) for name in listed]


def _label(name: str) -> str:
    """A method with parameters, as results spell it."""
    return parse_optimizer(name).label if names_optimizer(name) and "=" in name else name


def _group_methods(results: Results, rows: dict[str, Ints]) -> dict[str, MethodGroup]:
    about, groups = _describe(results), {}
    taken = set(about)

    def enter(name: str, role: str, agent: str, members: list[str]) -> None:
        stacked = np.stack([rows[member] for member in members])
        groups[name] = MethodGroup(name, role, agent, tuple(members), stacked)

    for members in _recipes(about):
        stem = name = members[0]
        if len(members) > 1:
            stem = _stem(members, about, taken)
            name = f"{stem} ({len(members)} seeds)"
            taken.add(stem)
        enter(name, about[members[0]].role, "", members)
        controls = defaultdict(list)
        for control, each in about.items():
            if each.agent in members:
                controls[control.removeprefix(each.agent)].append(control)
        for suffix, copies in controls.items():
            role = about[copies[0]].role
            copies.sort(key=lambda copy: members.index(about[copy].agent))
            # Only the blind schedule depends on the training seed; the rest are the same runs.
            enter(stem + suffix, role, name, copies if role == "blind" else copies[:1])
    return groups


def _describe(results: Results) -> dict[str, About]:
    """A bare runs.csv tells agents and controls apart by their names alone."""
    names = results.methods
    about = {name: results.about.get(name, About()) for name in names}
    for name in names:
        found = _CONTROL_NAME.fullmatch(name)
        if name not in results.about and found and found[1] in about:
            about[name] = About(found[2], found[1])
            about[found[1]] = results.about.get(found[1], About("agent"))
    return {
        name: About() if each.role in CONTROLS and each.agent not in about else each
        for name, each in about.items()
    }


def _recipes(about: dict[str, About]) -> list[list[str]]:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    seen = set()
    for name, each in about.items():
        if each.role not in CONTROLS:
            training = each.recipe, each.training.get("config", {}).get("seed")
            # A second copy of one training is not a second seed.
            is_new_seed = each.recipe and training not in seen
            seen.add(training)
            groups[(each.recipe, "") if is_new_seed else ("", name)].append(name)
    return list(groups.values())


def _stem(members: list[str], about: dict[str, About], taken: set[str]) -> str:
    """What the members' names share, or else the kind of agent."""
    endings = [member.rpartition("/")[2] for member in members]  # as in seed0/ppo and seed1/ppo
    prefix = os.path.commonprefix(endings)  # noqa: RUF071 (names, not paths)
    shared = re.sub(r"([-_/ ](seed|s))?[-_/ ]*\d*$", "", prefix)
    if len(stems := {re.sub(r"-seed\d+$", "", member) for member in members}) == 1:
        shared = stems.pop()  # whole, since it may hold a slash, as rand/1 does
    stem = shared or about[members[0]].training["config"]["agent"]
    return "+".join(members) if stem in taken - set(members) else stem
