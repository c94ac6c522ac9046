"""The plan of a comparison or a league: its runs, its methods, and each agent's controls."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from metaopt.files.fingerprints import Fingerprints
from metaopt.files.journal import Journal
from metaopt.inputs.errors import InputError, true_or_false
from metaopt.inputs.text_files import PathLike
from metaopt.kernels.arrays import Floats
from metaopt.objectives.parsing import ProblemsLike, read_set_strictly
from metaopt.objectives.problem_set import DEFAULT_TEST_INSTANCES, describe_problems
from metaopt.solvers.controls import (
    Blind,
    fixed_controls,
    is_grid_complete,
    random_actions,
    spell_action,
)
from metaopt.solvers.fingerprints import method_fingerprints, problem_fingerprints
from metaopt.solvers.lookup import MethodLike, find_methods, listed_methods, with_policy
from metaopt.solvers.method import TUNED, About, Baseline, Method
from metaopt.solvers.policy_method import ConstantActions, PolicyMethod
from metaopt.solvers.run_list import RunList
from metaopt.solvers.shipped import LEARNED, POLICY_INPUT, PUBLISHED_AGENTS

CONTROLS_INPUT = f"the controls of {LEARNED}"  # in the journal of a job that has them
_LONGEST_ACTION = 100  # characters, in a note


class Plan:
    """What is to run. Making one checks every argument, and runs nothing.

    A league gives the `players` that its `methods` stand for. If `out` is a reopened journal,
    `learned` is as it was when that job began.
    """

    def __init__(
        self,
        methods: Sequence[MethodLike],
        problems: ProblemsLike,
        budget: int,
        runs: int,
        seed: int,
        cec_data: PathLike | None,
        controls: bool = False,
        players: Sequence[Method] = (),
        out: PathLike | Journal | None = None,
    ) -> None:
        methods = listed_methods(methods)
        # What the journal stores as text, to make this plan again.
        self.given = {"methods": methods, "problems": problems, "cec_data": cec_data}
        self.runs = RunList(read_set_strictly(problems, cec_data), budget, runs, seed)
        self.stored_problems = describe_problems(self.runs.problems, DEFAULT_TEST_INSTANCES)
        began = out.job.inputs if isinstance(out, Journal) else {}
        policy = began.get(POLICY_INPUT, "")
        self.methods = [with_policy(each, policy) for each in find_methods(players or methods)]
        self.fingerprints = self.take_fingerprints()  # before any of a user's code has run
        self.runs.check(self.methods)

        policies = [method for method in self.methods if isinstance(method, PolicyMethod)]
        self.agents = {each.name: each for each in policies if each.is_agent}
        self.has_controls = true_or_false("controls", controls)
        # Published agents get no controls, and nor does `learned` in a job that began without
        # them. A user's training of such a name has a recipe.
        exempt = [*PUBLISHED_AGENTS, *[LEARNED] * bool(policy and CONTROLS_INPUT not in began)]
        controlled = [a for a in self.agents.values() if a.name not in exempt or a.about.recipe]
        self.controls = Controls(controlled if self.has_controls else [], self.runs)
        self.about: dict[str, About] = {}  # of every method, each agent followed by its controls
        for method in self.methods:
            self.controls.check_name(name := method.name)
            about = About(parameters=method.parameters if isinstance(method, Baseline) else {})
            self.about[name] = self.agents[name].about if name in self.agents else about
            self.about |= {k: each for k, each in self.controls.about.items() if each.agent == name}

    def take_fingerprints(self) -> Fingerprints:
        return problem_fingerprints(self.runs.problems) | method_fingerprints(self.methods)


class Controls:
    """The agents' controls. Agents of one environment share all but the blind schedule."""

    def __init__(self, agents: Sequence[PolicyMethod], runs: RunList) -> None:
        self.about: dict[str, About] = {}
        self.fixed: list[PolicyMethod] = []  # random actions, and the constants of a grid
        self.searched: dict[str, PolicyMethod] = {}  # those whose action a search has to find
        self.copies: dict[str, str] = {}  # the control whose runs each takes over
        self.constants: dict[str, Sequence[float]] = {}  # their flat actions
        self._agents = agents
        self._actions = {a.name: a.action_set(runs.problems.dims[0], runs.budget) for a in agents}
        first_in: dict[str, str] = {}  # by environment
        for agent in agents:
            environment = repr((agent.env, sorted(agent.options.items())))
            self._add(agent, first_in.setdefault(environment, agent.name))

    def _add(self, agent: PolicyMethod, first: str) -> None:
        actions = self._actions[agent.name]
        fixed = fixed_controls(actions)
        for ending in fixed if is_grid_complete(actions) else [*fixed, TUNED]:
            name, chooser = f"{agent.name}/{ending}", fixed.get(ending)
            self.about[name] = About(ending.partition("-")[0], agent.name)
            if isinstance(chooser, ConstantActions):
                self.constants[name] = chooser.action
            if first != agent.name:
                self.copies[name] = f"{first}/{ending}"
            elif chooser:
                self.fixed.append(PolicyMethod(name, agent.env, agent.options, chooser))
            else:
                self.searched[name] = PolicyMethod(name, agent.env, agent.options, fixed["random"])
        self.about[f"{agent.name}/blind"] = About("blind", agent.name)

    def check_name(self, method: str) -> None:
        found = re.fullmatch(r"(.+?)/(random|blind|constant-.+)", method)
        if found and found[1] in self._actions:
            raise InputError(f"the name {method} is kept for a control of {found[1]}")

    def tuned(self, name: str, action: Sequence[float]) -> PolicyMethod:
        """The control with the action that its search has found."""
        sharing = [copy for copy, source in self.copies.items() if source == name]
        self.constants |= dict.fromkeys([name, *sharing], action)
        return replace(self.searched[name], chooser=ConstantActions(action))

    def blind(self, schedules: Mapping[str, Mapping[int, Sequence[Floats]]]) -> list[Blind]:
        """Each agent's blind control, from the actions that it took."""
        found = []
        for agent in self._agents:
            # Its flat actions mean what they meant to the agent.
            layout = getattr(agent.chooser, "layout", None)
            chooser = random_actions(self._actions[agent.name], layout)
            name, schedule = f"{agent.name}/blind", schedules[agent.name]
            found.append(Blind(name, agent.env, agent.options, chooser, schedule=schedule))
        return found

    def is_tuned(self, name: str) -> bool:
        return self.copies.get(name, name) in self.searched

    def in_full(self, name: str) -> str:
        """With a constant's action spelt out, however long that is."""
        if name not in self.constants:
            return name
        return f"{self.about[name].agent}/constant-{self._spell(name)}"

    def notes(self) -> list[str]:
        spelt = {name: self._spell(name) for name in self.searched}
        return [
            f"{name} is {action[:_LONGEST_ACTION]}{'…' * (len(action) > _LONGEST_ACTION)}, the "
            "best constant action that a search on validation runs found."
            for name, action in spelt.items()
        ]

    def _spell(self, name: str) -> str:
        return spell_action(self._actions[self.about[name].agent], self.constants[name])
