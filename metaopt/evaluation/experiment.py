"""A whole comparison: the methods, each agent's controls, and what plots need to know."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from metaopt.envs.parts import ActionSet
from metaopt.errors import InputError, attach_result
from metaopt.evaluation.batches import KeptBatches
from metaopt.evaluation.best_constant import Action, ConstantSearch
from metaopt.evaluation.exposure import exposure
from metaopt.evaluation.plan import Plan
from metaopt.evaluation.recording import Recorder
from metaopt.evaluation.showcase import trace_population
from metaopt.evaluation.tester import Tester
from metaopt.objectives.problem_set import DEFAULT_TEST_INSTANCES
from metaopt.progress import ProgressBar
from metaopt.solvers.controls import (
    Blind,
    fixed_controls,
    is_grid_complete,
    random_actions,
    spell_action,
)
from metaopt.solvers.learned import Shipped
from metaopt.solvers.method import Method
from metaopt.solvers.steered import ConstantActions, Steered
from metaopt.storage.best_seen import measure_from_best_seen
from metaopt.storage.journal import Journal, digest
from metaopt.storage.provenance import describe_job, describe_problems
from metaopt.storage.results import TUNED, UNFINISHED, About, Results
from metaopt.workers.local import one_thread
from metaopt.workers.pool import Workers

_LONGEST_ACTION = 100  # characters, in a note


def _environment(agent: Steered) -> str:
    return repr((agent.env, sorted(agent.options.items())))


def _check_names(methods: Sequence[Method], agents: Sequence[str]) -> None:
    for method in methods:
        found = re.fullmatch(r"(.+?)/(random|blind|constant-.+)", method.name)
        if found and found[1] in agents:
            raise InputError(f"the name {method.name} is kept for a control of {found[1]}")


def unmarked(name: str) -> str:
    """An agent stays the same one when its training finishes without better weights."""
    return name.replace(UNFINISHED, "")


def _digests(
    methods: Sequence[Method], about: Mapping[str, About], names: list[str]
) -> dict[str, str]:
    weights = {f"the agent {m.name}": about[m.name].training.get("weights") for m in methods}
    listed = {"the list of methods": digest([*map(unmarked, names)])}
    return listed | {unmarked(name): each for name, each in weights.items() if each}


class _Controls:
    """The agents' controls. Agents of one environment share all but the blind schedule."""

    def __init__(
        self, agents: Mapping[str, Steered], actions: Mapping[str, ActionSet], plan: Plan
    ) -> None:
        self.about: dict[str, About] = {}
        self.fixed: list[Steered] = []
        self.searches: dict[str, ConstantSearch] = {}  # by the control that each is to find
        self.copies: dict[str, str] = {}  # the control whose runs each takes over
        self.constants: dict[str, Sequence[float]] = {}  # their flat actions
        self._agents, self._actions = agents, actions
        first_of: dict[str, str] = {}
        for name, agent in agents.items():
            first = first_of.setdefault(_environment(agent), name)
            fixed = fixed_controls(actions[name])
            for ending in fixed if is_grid_complete(actions[name]) else [*fixed, TUNED]:
                self.about[control := f"{name}/{ending}"] = About(ending.partition("-")[0], name)
                if isinstance(chooser := fixed.get(ending), ConstantActions):
                    self.constants[control] = chooser.action
                if first != name:
                    self.copies[control] = f"{first}/{ending}"
                elif chooser:
                    self.fixed.append(Steered(control, agent.env, agent.options, chooser))
                else:
                    searcher = Steered(
                        f"{control}/search", agent.env, agent.options, fixed["random"]
                    )
                    self.searches[control] = ConstantSearch(searcher, actions[name], plan)
            self.about[f"{name}/blind"] = About("blind", name)

    def is_tuned(self, name: str) -> bool:
        return self.copies.get(name, name) in self.searches

    def in_full(self, name: str) -> str:
        """With a constant's action spelt out, however long that is."""
        if name not in self.constants:
            return name
        return f"{self.about[name].agent}/constant-{self.spell(name)}"

    def spell(self, name: str) -> str:
        return spell_action(self._actions[self.about[name].agent], self.constants[name])

    def tuned(self, find: Callable[[ConstantSearch], Action]) -> list[Steered]:
        found = {name: find(search) for name, search in self.searches.items()}
        for name in filter(self.is_tuned, self.about):
            self.constants[name] = found[self.copies.get(name, name)]
        return [
            replace(search.agent, name=name, chooser=ConstantActions(found[name]))
            for name, search in self.searches.items()
        ]

    def notes(self) -> list[str]:
        spelt = {name: self.spell(name) for name in self.searches}
        return [
            f"{name} is {action[:_LONGEST_ACTION]}{'…' * (len(action) > _LONGEST_ACTION)}, the "
            "best constant action that a search on validation runs found."
            for name, action in spelt.items()
        ]

    def blind(self, recorders: Mapping[str, Recorder]) -> list[Blind]:
        return [
            Blind(
                f"{name}/blind", agent.env, agent.options,
                # Its flat actions mean what they meant to the agent.
                random_actions(self._actions[name], getattr(agent.chooser, "layout", None)),
                schedule=recorders[name].schedule(),
            )
            for name, agent in self._agents.items()
        ]  # fmt: skip


def _finished_runs(
    results: Results, about: dict[str, About], cause: BaseException
) -> Results | None:
    if not len(rows := np.flatnonzero(results.runs["evaluations"])):
        return None
    measure_from_best_seen(part := results.take(rows))
    note = (
        f"{type(cause).__name__} ended the job after {len(rows):,} of {len(results.runs):,} runs."
    )
    return replace(part, about={name: about[name] for name in part.methods}, notes=(note,))


@one_thread()
def run_experiment(
    methods: Sequence[Method],
    plan: Plan,
    workers: Workers,
    controls: bool,
    showcase: bool,
    progress: bool,
    journal: Journal | None = None,
) -> Results:
    """With `showcase`, each method also makes one run in 2-D, for the plot of its population.

    With a `journal`, finished runs are kept in it, and those that it holds are not made again.
    An exception carries the finished runs as its `result`.
    """
    plan.check(methods)
    agents = {m.name: m for m in methods if isinstance(m, Steered) and m.is_agent}
    actions = {name: a.action_set(plan.problems.dims[0], plan.budget) for name, a in agents.items()}
    labels = {name: exposure(name, agent.about, plan.listed) for name, agent in agents.items()}
    controlled = {name: a for name, a in agents.items() if controls and not isinstance(a, Shipped)}
    _check_names(methods, list(controlled))
    others = _Controls(controlled, actions, plan)
    about: dict[str, About] = {}
    for name in (method.name for method in methods):
        about[name] = agents[name].about if name in agents else About()
        about |= {control: each for control, each in others.about.items() if each.agent == name}

    searching = sum(search.size for search in others.searches.values())
    total = (len(about) - len(others.copies)) * len(plan) + searching
    workers.fit((methods, plan), total * plan.effort / len(plan))
    kept = None
    if journal:  # it numbers the methods, and those that follow from the others come last
        given = [name for name in about if not others.is_tuned(name)]
        journal.hold_to(_digests(methods, about, [*map(others.in_full, given)]))
        searchers = [search.agent.name for search in others.searches.values()]
        kept = KeptBatches(journal, [*given, *others.searches, *searchers])
    tester = Tester(plan, list(about), workers, is_timed=True, kept=kept)
    recorders = {name: Recorder(agent) for name, agent in agents.items()}
    try:
        with workers, ProgressBar(total=total, unit="run", disable=not progress) as bar:
            traces = {m.name: trace_population(m, plan.budget) if showcase else {} for m in methods}
            tester.measure([*methods, *others.fixed], bar, recorders)
            lacks_optimum = tester.results.best_seen.reshape(len(about), -1).any(axis=0)
            unknown = {plan.run(k).problem for k in np.flatnonzero(lacks_optimum).tolist()}
            tuned = others.tuned(lambda search: search.run(workers, kept, bar, unknown))
            if fitted := [*tuned, *others.blind(recorders)]:
                tester.measure(fitted, bar)
    except BaseException as error:
        attach_result(error, _finished_runs(tester.results, about, error))
        raise
    for target, source in others.copies.items():
        tester.copy(source, target)
    measure_from_best_seen(tester.results)
    for name, agent in agents.items():
        traces[name] |= agent.history | recorders[name].trace(actions[name])
        tester.results.exposure[tester.rows(name)] = labels[name].repeat(len(plan.seeds))

    job = describe_job(
        methods=[method.name for method in methods],
        problems=describe_problems(plan.problems, DEFAULT_TEST_INSTANCES),
        budget=plan.budget,
        seeds=[plan.seeds[0], plan.seeds[-1]],
        controls=controls,
        workers=workers.count,
        agents={name: agent.about.training for name, agent in agents.items()},
    )
    shown = {name: trace for name, trace in traces.items() if trace}
    shown |= {name: {"action": np.array(action)} for name, action in others.constants.items()}
    notes = (*sorted(tester.notes), *others.notes())
    return replace(tester.results, about=about, traces=shown, jobs=(job,), notes=notes)
