"""A whole comparison: the methods, each agent's controls, and what plots need to know."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from metaopt.envs.parts import ActionSet
from metaopt.errors import InputError
from metaopt.evaluation.batches import KeptBatches
from metaopt.evaluation.exposure import exposure
from metaopt.evaluation.plan import Plan
from metaopt.evaluation.recording import Recorder
from metaopt.evaluation.showcase import trace_population
from metaopt.evaluation.tester import Tester
from metaopt.objectives.problem_set import DEFAULT_TEST_INSTANCES
from metaopt.progress import ProgressBar
from metaopt.solvers.controls import Blind, fixed_controls
from metaopt.solvers.learned import Shipped
from metaopt.solvers.method import Method
from metaopt.solvers.steered import Steered
from metaopt.storage.best_seen import measure_from_best_seen
from metaopt.storage.journal import Journal, digest
from metaopt.storage.provenance import describe_job, describe_problems
from metaopt.storage.results import About, Results
from metaopt.workers.local import one_thread
from metaopt.workers.pool import Workers


def _environment(agent: Steered) -> str:
    return repr((agent.env, sorted(agent.options.items())))


def _check_names(methods: Sequence[Method], agents: Sequence[str]) -> None:
    for method in methods:
        found = re.fullmatch(r"(.+?)/(random|blind|constant-.+)", method.name)
        if found and found[1] in agents:
            raise InputError(f"the name {method.name} is kept for a control of {found[1]}")


def _digests(methods: Sequence[Method], about: Mapping[str, About]) -> dict[str, str]:
    weights = {f"the agent {m.name}": about[m.name].training.get("weights") for m in methods}
    return {"the list of methods": digest([*about])} | {k: v for k, v in weights.items() if v}


class _Controls:
    """The agents' controls. Agents of one environment share all but the blind schedule."""

    def __init__(self, agents: Mapping[str, Steered], actions: Mapping[str, ActionSet]) -> None:
        self.about: dict[str, About] = {}
        self.fixed: list[Steered] = []
        self.copies: dict[str, str] = {}  # the control whose runs each takes over
        self._agents, self._actions = agents, actions
        first_of: dict[str, str] = {}
        for name, agent in agents.items():
            first = first_of.setdefault(_environment(agent), name)
            for ending, chooser in fixed_controls(actions[name]).items():
                self.about[f"{name}/{ending}"] = About(ending.partition("-")[0], name)
                if first == name:
                    self.fixed.append(
                        Steered(f"{name}/{ending}", agent.env, agent.options, chooser)
                    )
                else:
                    self.copies[f"{name}/{ending}"] = f"{first}/{ending}"
            self.about[f"{name}/blind"] = About("blind", name)

    def blind(self, recorders: Mapping[str, Recorder]) -> list[Blind]:
        return [
            Blind(
                f"{name}/blind", agent.env, agent.options,
                fixed_controls(self._actions[name])["random"], schedule=recorders[name].schedule(),
            )
            for name, agent in self._agents.items()
        ]  # fmt: skip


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
    """
    plan.check(methods)
    agents = {m.name: m for m in methods if isinstance(m, Steered) and m.is_agent}
    actions = {name: a.action_set(plan.problems.dims[0], plan.budget) for name, a in agents.items()}
    labels = {name: exposure(name, agent.about, plan.listed) for name, agent in agents.items()}
    controlled = {name: a for name, a in agents.items() if controls and not isinstance(a, Shipped)}
    _check_names(methods, list(controlled))
    others = _Controls(controlled, actions)
    about: dict[str, About] = {}
    for name in (method.name for method in methods):
        about[name] = agents[name].about if name in agents else About()
        about |= {control: each for control, each in others.about.items() if each.agent == name}

    passes = len(about) - len(others.copies)
    workers.fit((methods, plan), passes * plan.effort)
    if journal:
        journal.hold_to(_digests(methods, about))
    kept = KeptBatches(journal, list(about)) if journal else None
    tester = Tester(plan, list(about), workers, is_timed=True, kept=kept)
    recorders = {name: Recorder(agent) for name, agent in agents.items()}
    with workers, ProgressBar(total=passes * len(plan), unit="run", disable=not progress) as bar:
        traces = {m.name: trace_population(m, plan.budget) if showcase else {} for m in methods}
        tester.measure([*methods, *others.fixed], bar, recorders)
        if blind := others.blind(recorders):
            tester.measure(blind, bar)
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
    notes = tuple(sorted(tester.notes))
    return replace(tester.results, about=about, traces=shown, jobs=(job,), notes=notes)
