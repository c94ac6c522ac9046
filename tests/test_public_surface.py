"""The names that the released manual documents still exist."""

import gc
import inspect
import operator
import re
import tomllib
from pathlib import Path
from unittest import mock

import gymnasium
import pytest

import metaopt
from metaopt.cli.main import main
from metaopt.inputs.collector import no_collections

DOCS = Path(__file__).parents[1] / "docs"
NAMES = tomllib.loads((Path(__file__).parent / "data/names-0.1.0.toml").read_text("utf-8"))


def test_functions_take_their_arguments():
    for name, listed in NAMES["arguments"].items():
        function = operator.attrgetter(name)(metaopt)
        if listed:
            in_order, _, keywords = listed.partition("*")
            taken = inspect.signature(function).parameters
            positional = [key for key, each in taken.items() if each.kind != each.KEYWORD_ONLY]
            assert positional[: len(in_order.split())] == in_order.split(), name
            assert set(keywords.split()) <= set(taken), name


def objects_of_a_training(folder):
    """What a user's features, reward and agent are handed."""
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

    metaopt.train(
        Agent, folder, features=Features, reward=reward, steps=1, validations=1, budget=200,
        problems="bbob:f1:d2", validation_episodes=1, baselines=["de"],
    )  # fmt: skip
    return found


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_objects_have_their_members(tmp_path):
    job = ["de", "pso"], "bbob:f1:i1:d2", 20
    objects = objects_of_a_training(tmp_path) | {
        "problem": metaopt.problem("bbob", 1),
        "problem set": metaopt.problem_set("bbob"),
        "search": metaopt.AskTell([(0, 1)], method="de"),
        "results": (results := metaopt.compare(*job)),
        "finding": metaopt.verdict(results)[0],
        "rating": metaopt.league(*job)[0],
        "policy": metaopt.load_policy("learned"),
        "result": metaopt.minimize(sum, [(0, 1)], budget=1, method="de"),
        "info": gymnasium.make("metaopt/Operator-v0").reset(seed=0)[1],
    }
    for kind, listed in NAMES["members"].items():
        found = objects[kind]
        assert set(listed.split()) <= set(found if isinstance(found, dict) else dir(found)), kind


def printed(capsys, command):
    try:
        assert main(command.split()) == 0
    except SystemExit as stop:
        assert stop.code == 0
    return set(re.findall(r"[\w-]+", capsys.readouterr().out))


def test_commands_take_their_flags(capsys):
    for command, flags in NAMES["flags"].items():
        assert {f"--{flag}" for flag in flags.split()} <= printed(capsys, f"{command} --help")
    assert {"--version", "--import"} <= printed(capsys, "--help")


def test_what_is_built_in_keeps_its_name(capsys):
    offered = printed(capsys, "list") | printed(capsys, "tune --help") | set(gymnasium.registry)
    assert set(" ".join(NAMES["built-in"].values()).split()) <= offered


def test_the_manual_lists_every_public_name():
    pages = {page.stem: page.read_text(encoding="utf-8") for page in DOCS.rglob("*.md")}
    reference = set(re.findall(r"\w+", pages["api"]))
    assert set(metaopt.__all__) <= reference
    members = set(" ".join(NAMES["members"].values()).split()) - {"__call__"}
    members -= {*NAMES["members"]["result"].split(), *NAMES["members"]["info"].split()}
    assert members <= reference | set(re.findall(r"`(\w+)`", pages["extend"]))
    assert set(metaopt.plots.__all__) <= set(re.findall(r"plot_\w+", "".join(pages.values())))
    assert set(metaopt.__all__) <= set(dir(metaopt))


def test_users_are_shown_no_internal_module():
    root, deep = DOCS.parent, re.compile(r"\bmetaopt\.(?!plots\b)[a-z_]+(\.\w+| import )")
    folders = ("docs/*/*.md", "README.md", "notebooks/*.ipynb", "runs/*.py", "problems/*.py")
    files = [file for pattern in folders for file in root.glob(pattern)]
    files.remove(DOCS / "how-to/contribute.md")
    shown = {file: deep.findall(file.read_text(encoding="utf-8")) for file in files}
    assert len(shown) > 20 and not {name for name, found in shown.items() if found}


def test_overlapping_pauses_leave_the_garbage_collector_on():
    first, second = no_collections(), no_collections()
    first.__enter__()
    with mock.patch("gc.isenabled", side_effect=lambda: bool(first.__exit__(None, None, None))):
        second.__enter__()  # sees the first pause, which then ends
    second.__exit__(None, None, None)
    assert gc.isenabled()
