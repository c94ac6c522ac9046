"""A whole comparison: the methods, each agent's controls, and what plots need to know."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from metaopt.errors import InputError
from metaopt.evaluation.exposure import exposure
from metaopt.evaluation.recording import Recorder, trace_population
from metaopt.evaluation.tester import Measured, Plan
from metaopt.objectives.problem_set import DEFAULT_TEST_INSTANCES
from metaopt.solvers.controls import Blind, fixed_controls
from metaopt.solvers.method import Method
from metaopt.solvers.steered import Steered
from metaopt.storage.provenance import describe_job, describe_problems
from metaopt.storage.results import About, Results, Trace
from metaopt.workers.local import one_torch_thread


def _environment(agent: Steered) -> str:
    return repr((agent.env, sorted(agent.options.items())))


def _check_names(methods: Sequence[Method], agents: Sequence[str]) -> None:
    for method in methods:
        found = re.fullmatch(r"(.+?)/(random|blind|constant-.+)", method.name)
        if found and found[1] in agents:
            raise InputError(f"the name {method.name} is kept for a control of {found[1]}")


@one_torch_thread()
def run_experiment(
    methods: Sequence[Method], plan: Plan, controls: bool, showcase: bool, progress: bool
) -> Results:
    """With `showcase`, each method also makes one run in 2-D, for the plot of its population."""
    plan.check(methods)
    agents = {m.name: m for m in methods if isinstance(m, Steered) and m.is_agent}
    actions = {name: a.action_set(plan.problems.dims[0], plan.budget) for name, a in agents.items()}
    problems = [run.problem for run in plan.runs]
    labels = {name: exposure(name, agent.about, problems) for name, agent in agents.items()}
    controlled = list(agents) if controls else []
    _check_names(methods, controlled)
    fixed = {_environment(agents[name]): fixed_controls(actions[name]) for name in controlled}
    passes = len(methods) + len(controlled) + sum(map(len, fixed.values()))

    measured: dict[str, Measured] = {}
    shared: dict[tuple[str, str], Measured] = {}
    about: dict[str, About] = {}
    traces: dict[str, Trace] = {}

    def run_controls(agent: Steered, recorder: Recorder) -> None:
        environment, env, options = _environment(agent), agent.env, agent.options
        for ending, chooser in fixed[environment].items():
            name = f"{agent.name}/{ending}"
            if (environment, ending) not in shared:
                plan.warm_up(control := Steered(name, env, options, chooser))
                shared[environment, ending] = plan.measure(control.run, bar)
            measured[name] = shared[environment, ending]
            about[name] = About(ending.partition("-")[0], agent.name)
        random = fixed[environment]["random"]
        blind = Blind(f"{agent.name}/blind", env, options, random, schedule=recorder.schedule())
        measured[blind.name] = plan.measure(blind.run, bar)
        about[blind.name] = About("blind", agent.name)

    with tqdm(total=passes * len(plan.runs), unit="run", disable=not progress) as bar:
        for method in methods:
            name = method.name
            plan.warm_up(method)
            traces[name] = trace_population(method) if showcase else {}
            if name not in agents:
                measured[name], about[name] = plan.measure(method.run, bar), About()
                continue
            recorder = Recorder(agents[name], plan.runs)
            measured[name], about[name] = plan.measure(recorder.run, bar), agents[name].about
            traces[name] |= agents[name].history | recorder.trace(actions[name])
            if controls:
                run_controls(agents[name], recorder)

    job = describe_job(
        methods=[method.name for method in methods],
        problems=describe_problems(plan.problems, DEFAULT_TEST_INSTANCES),
        budget=plan.budget,
        seeds=[plan.seeds[0], plan.seeds[-1]],
        controls=controls,
        workers=plan.workers,
        agents={name: agent.about.training for name, agent in agents.items()},
    )
    unlabelled = np.full(len(plan.runs), -1)
    return replace(
        plan.results(measured),
        exposure=np.concatenate([labels.get(name, unlabelled) for name in measured]),
        about=about,
        traces={name: trace for name, trace in traces.items() if trace},
        jobs=(job,),
    )
