"""Lists the public surface as small facts, so that a break alters or removes one.

Each release pins its new ones in a file `data/surface-VERSION.txt`. Run this file to print them.
"""

import contextlib
import csv
import dataclasses
import inspect
import re
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest import mock

import gymnasium
from make_samples import DATA, TRAININGS, TUNING, members_in_this_process

import metaopt
from metaopt.agents.catalogue import AGENTS
from metaopt.cli import main as command_line
from metaopt.cli.parser import Parser
from metaopt.envs.episodes import Episodes
from metaopt.envs.registry import ENVIRONMENTS
from metaopt.envs.rewards import REWARDS
from metaopt.envs.vector import OptimizerVectorEnv
from metaopt.evaluation.study import Study
from metaopt.objectives.suites import SUITES
from metaopt.reports import writer
from metaopt.storage.config import RunSettings, make_config
from metaopt.training.tuning.settings import STRATEGIES, SearchSettings, make_search_config

# The members that docs/api.md and docs/extending.md promise.
MEMBERS = {
    "problem": "__call__ bounds optimum function instance dim",
    "problem set": "problems",
    "search": "ask tell done result points values save load",
    "results": "methods scores notes runs marks curves hits seconds best_seen",
    "finding": "method kind rival gain low high outcome",
    "rating": "method rating low high training steps seconds",
    "policy": "__call__ new_memory feature_names action_names action_space config steps",
    "agent": "learn settings_type settings make_actor actor layout experience policy rng generator "
    "device tensor progress",
    "actor": "distribution",
    "distribution": "log_probabilities entropies",
    "layout": "width outputs choices continuous",
    "experience": "count observations steps episodes step whole_episodes",
    "transition": "observations actions rewards next_observations terminated ended valid",
    "frozen actor": "act samples",
    "run": "dim budget used best best_point points values optimizer",
    "progress": "first before after finished steps most_steps",
}
_VERBS = "has the setting|has|takes|requires|is|gives|may be|presets|trains on|observes|acts in"
_VALUES = {None: " X", 0: "", "?": " [X]", "+": " X..."}
TINY = {"problems": "bbob:f1:d2", "budget": 200, "validation_episodes": 1, "baselines": ["de"]}


def arguments(name, function, but=()):
    given = [p for p in inspect.signature(function).parameters.values() if p.name not in but]
    required = [p.name for p in given if p.default is p.empty and "VAR" not in p.kind.name]
    yield f"{name} requires ({', '.join(required)})"
    for place, each in enumerate(given, 1):
        default = "" if each.default is each.empty else f"={each.default!r}"
        if each.kind is each.VAR_KEYWORD:
            yield f"{name} takes further keywords"
        elif each.kind is each.VAR_POSITIONAL:
            yield f"{name} takes any number of arguments from place {place}"
        else:
            yield f"{name} takes {each.name}{default}"
            if each.kind is not each.KEYWORD_ONLY:
                yield f"{name} takes {each.name} in place {place}"


def names():
    for module in metaopt, metaopt.plots:
        for name in module.__all__:
            thing, name = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.ismodule(thing):
                yield f"{name} is a module"
            elif inspect.isclass(thing) and issubclass(thing, Exception):
                yield f"{name} is a {thing.__base__.__name__}"
            else:
                yield from arguments(name, thing)
    kinds = {"method": metaopt.methods(), "agent": AGENTS, "reward": REWARDS, "suite": SUITES}
    for kind, listed in (kinds | {"strategy": STRATEGIES}).items():
        yield from (f"a built-in {kind} is {name}" for name in listed)


def _examples(folder):
    found = {}

    class Features:
        names = ("zero",)

        def observe(self, run):
            found["run"] = run
            return [0]

    def reward(progress):
        found["progress"] = progress
        return progress.before - progress.after

    class Agent(metaopt.Agent):
        def learn(self):
            experience, frozen = self.experience, self.policy()
            uniforms = self.rng.random((experience.count, self.layout.width))
            found["transition"] = experience.step(frozen.act(experience.observations, uniforms))
            outputs = self.actor(self.tensor(experience.observations))
            found["distribution"], found["frozen actor"] = self.actor.distribution(outputs), frozen
            found.update(agent=self, actor=self.actor, layout=self.layout, experience=experience)
            return {}

    metaopt.train(Agent, folder, features=Features, reward=reward, steps=1, validations=1, **TINY)
    job = ["de", "pso"], "bbob:f1:i1:d2", 20
    return found | {
        "problem": metaopt.problem("bbob", 1),
        "problem set": metaopt.problem_set("bbob"),
        "search": metaopt.AskTell([(0, 1)], method="de"),
        "results": (results := metaopt.compare(*job)),
        "finding": metaopt.verdict(results)[0],
        "rating": metaopt.league(*job)[0],
        "policy": metaopt.load_policy("learned"),
    }


def members():
    with tempfile.TemporaryDirectory() as folder:
        examples = _examples(folder)
    for kind, listed in MEMBERS.items():
        for name in listed.split():
            if inspect.ismethod(member := getattr(examples[kind], name)):
                yield from arguments(f"{kind}.{name}", member)
            else:
                yield f"{kind} has {name}"
    yield from (f"minimize gives {key}" for key in metaopt.minimize(sum, [(0, 1)], budget=1))


def _parser_of(words):
    with mock.patch.object(Parser, "read", autospec=True, side_effect=SystemExit) as read:
        with contextlib.suppress(SystemExit):
            command_line.main(words)
        return read.call_args.args[0]


def flags():
    for words in ["--version"], ["list", "--import", "json"]:
        with contextlib.redirect_stdout(None):
            if command_line.main(words) == 0:
                yield f"metaopt takes {' '.join(words)}"
    choices = {"train": AGENTS, "tune": STRATEGIES}
    for command in command_line._COMMANDS:
        for choice in choices.get(command, [None]):
            parser = _parser_of(words := [command, *filter(None, [choice])])
            name, actions = f"metaopt {' '.join(words)}", parser._actions
            required = [
                (each.option_strings or [each.dest])[0] for each in actions if each.required
            ]
            yield f"{name} requires ({', '.join(required)})"
            for each in actions:
                flag = (each.option_strings or [each.dest])[-1]
                yield f"{name} takes {flag}{_VALUES[each.nargs]}"


def _changed(table, *kinds):
    """As one fact, since a further preset would change what earlier programs and configs do."""
    plain = {field.name: field.default for kind in kinds for field in dataclasses.fields(kind)}
    return {key: table[key] for key in sorted(table) if table[key] != plain.get(key)}


def settings():
    kinds = {"a run": RunSettings, "a tuning": SearchSettings}
    for owner, kind in (kinds | {name: each.settings for name, each in AGENTS.items()}).items():
        for field in dataclasses.fields(kind):
            yield f"{owner} has the setting {field.name}={field.default!r}"
            yield from (f"{owner}'s {field.name} may be {c}" for c in field.metadata["choices"])
    for agent, kind in AGENTS.items():
        yield f"{agent} trains on {make_config(agent, {}).run.env}"
        for env in *ENVIRONMENTS, "Pendulum-v1", "Hopper-v5":
            with contextlib.suppress(metaopt.InputError):  # not every agent suits each
                table = make_config(agent, {"env": env}).table()
                yield f"{agent} on {env} presets {_changed(table, RunSettings, kind.settings)}"
        with contextlib.suppress(metaopt.InputError):
            table = make_search_config("pbt", {"agent": agent}).table()
            kinds = RunSettings, SearchSettings, kind.settings
            yield f"tuning {agent} presets {_changed(table, *kinds)}"


def environments():
    internal = ("env", "runs", "dims", "budget")
    for function, but in (OptimizerVectorEnv, internal[:1]), (Episodes, internal):
        yield from (f for f in arguments("an environment", function, but) if "in place" not in f)
    for name, entry in ENVIRONMENTS.items():
        env = gymnasium.make(entry.id).unwrapped
        yield f"{name} is {entry.id}"
        yield f"{name} observes {env.observation_space}: {' '.join(env.feature_names)}"
        yield f"{name} acts in {env.action_space}: {' '.join(env.action_names)}"
        yield from arguments(name, type(env.batch.episodes.actions))
    info = gymnasium.make("metaopt/Operator-v0").reset(seed=0)[1]
    yield from (f"info has {key}" for key in info)


def _header(path):
    with path.open(encoding="utf-8") as file:
        return next(csv.reader(file))


def columns():
    with tempfile.TemporaryDirectory() as top, contextlib.chdir(top):
        for name in AGENTS:
            metaopt.train(name, name, validations=1, **TRAININGS[name][1])
        metaopt.compare_operators("erl-re2", "operators", episodes=1)
        with members_in_this_process(), mock.patch("metaopt.training.tuning.plots.save_plots"):
            metaopt.tune("pbt", "tuning", **TUNING)
        for file in sorted(Path().glob("*/*.csv")):
            yield from (f"{file.as_posix()} has {each}" for each in _header(file))
        own = metaopt.function_problem(sum, [(0, 1)] * 2)
        results = metaopt.compare(["./ppo", "de"], ["bbob:f1:i1-2:d2", own], 60, runs=2)
        results.save(Path(top))
        yield from (
            f"runs.csv has {n} in place {k}"
            for k, n in enumerate(_header(Path(top, "runs.csv")), 1)
        )
    for table in writer._make_tables(Study.of(results)):
        yield from (
            f"tables/{table.name}.csv has {heading}"
            for heading in table.headings
            if heading not in results.methods
        )


PARTS = {each.__name__: each for each in (names, members, flags, settings, environments, columns)}


def pinned(part):
    """A line holds a part, how some facts begin, and each one's ending."""
    for file in sorted(DATA.glob("surface-*.txt")):
        for line in file.read_text(encoding="utf-8").splitlines():
            kind, beginning, *endings = line.split(" | ")
            yield from (f"{beginning} {ending}" for ending in endings if kind == part)


if __name__ == "__main__":
    for part, facts in PARTS.items():
        known, lines = set(pinned(part)), defaultdict(list)
        for fact in (fact for fact in dict.fromkeys(facts()) if fact not in known):
            beginning, ending = re.fullmatch(rf"(.*? (?:{_VERBS})) (.*)", fact).groups()
            lines[beginning].append(ending)
        for beginning, endings in lines.items():
            print(part, beginning, *endings, sep=" | ")
