"""Groups the training seeds of a recipe into one method, and their controls likewise."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from metaopt.kernels.arrays import Ints
from metaopt.storage.results import CONTROLS, About, Results

CONTROL_NAME = re.compile(r"(.+?)/(random|blind|constant(?=-))(-.+)?")  # the agent, then the role


@dataclass(frozen=True)
class MethodGroup:
    name: str
    role: str
    agent: str  # the group that a control belongs to
    members: tuple[str, ...]  # methods of runs.csv, one per training seed
    rows: Ints  # of the results, by member and case


def _describe(results: Results) -> dict[str, About]:
    """A bare runs.csv tells agents and controls apart by their names alone."""
    names = results.methods
    about = {name: results.about.get(name, About()) for name in names}
    for name in names:
        found = CONTROL_NAME.fullmatch(name)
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
    stem = shared or about[members[0]].training["config"]["agent"]
    return "+".join(members) if stem in taken - set(members) else stem


def group_methods(results: Results, rows: dict[str, Ints]) -> dict[str, MethodGroup]:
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
