"""Properties of the problem-set parser, of configs and of the engine, on generated cases."""

import contextlib
import dataclasses
import itertools
import math
import typing

import numpy as np
import pytest
import tomli_w
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

import metaopt
from metaopt import InputError
from metaopt.agents.catalogue import AGENTS
from metaopt.agents.config import CONFIG_FILE, RunSettings, make_config
from metaopt.agents.settings import NETWORKS
from metaopt.cli.parser import Parser
from metaopt.envs.registry import ENVIRONMENTS
from metaopt.inputs.settings import Schedule
from metaopt.objectives.problem_set import DEFAULT_TEST_INSTANCES, describe_problems, spell_problems
from metaopt.training.tuning import STRATEGIES, make_tuning_config


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
    )


def spellings(name):
    ways = [str, str.upper, str.title, lambda text: text.replace("-", "_").swapcase()]
    return st.sampled_from(ways).map(lambda way: way(name))


# Problem sets

FUNCTIONS = {"bbob": 24, "kinked-bbob": 24, "ma-bbob": 1, "cec2021": 10, "cec2022-011": 12}


@st.composite
def lists(draw, low, high):
    """Some text, and the numbers that it stands for."""
    starts = draw(st.lists(st.integers(low, high), min_size=1, max_size=3))
    spans = [(start, min(start + draw(st.integers(0, 2)), high)) for start in starts]
    comma = draw(st.sampled_from([",", ", "]))
    text = comma.join(f"{a:_}-{b}" if b > a else str(a) for a, b in spans)
    return text, {number for a, b in spans for number in range(a, b + 1)}


@st.composite
def groups(draw):
    """A group as text and as a table, and the names of its problems."""
    suite = draw(st.sampled_from(list(FUNCTIONS)))
    ranges = {"functions": (1, FUNCTIONS[suite]), "instances": (1, 999_999), "dims": (7, 100)}
    numbers = {"functions": range(1, FUNCTIONS[suite] + 1), "instances": range(1, 6), "dims": [10]}
    text = draw(spellings(suite))
    table = {"suite": text}
    for key in draw(st.lists(st.sampled_from(list(ranges)), unique=True)):
        table[draw(spellings(key))], numbers[key] = spelt, _ = draw(lists(*ranges[key]))
        text += f":{draw(spellings(key[0]))}{spelt}"
    names = {f"{suite}:f{f}:i{i}:d{d}" for f, i, d in itertools.product(*numbers.values())}
    return text, table, names


def names_in(problems):
    return sorted(map(str, metaopt.problem_set(problems).problems()))


@seeded(60)
@given(st.lists(groups(), min_size=1, max_size=3))
def test_a_set_holds_each_named_problem_once_in_every_form(tmp_path, drawn):
    texts, tables, names = zip(*drawn, strict=True)
    expected = sorted(set().union(*names))
    (tmp_path / "set.toml").write_text(tomli_w.dumps({"problems": tables}), encoding="utf-8")
    problems = metaopt.problem_set(" + ".join(texts))
    spelt_back = spell_problems(describe_problems(problems, DEFAULT_TEST_INSTANCES))
    for form in (problems, texts, tmp_path / "set.toml", spelt_back):
        assert names_in(form) == expected
    assert problems.size == sum(map(len, names))


PIECES = [
    ":",
    ":f",
    ":i",
    ":d",
    ",",
    "-",
    " + ",
    " ",
    ".",
    "e",
    "_",
    "0",
    "1",
    "7",
    "999",
    "٣",
    "\0",
]


@seeded(400)
@given(
    st.sampled_from(["bbob", "cec2022", "applied", "ma-bbob", ""]),
    st.lists(st.sampled_from(PIECES), max_size=8).map("".join),
)
def test_any_text_is_a_set_of_real_problems_or_is_refused_in_one_line(suite, rest):
    try:
        problems = metaopt.problem_set(suite + rest)
    except InputError as error:
        assert len(str(error).splitlines()) == 1
    else:
        one = problems.draw(np.random.default_rng(0))
        assert one == metaopt.problem(one.suite.name, one.function, one.instance, one.dim)


# Configs


def values_of(field):
    rules, kinds = field.metadata, {field.type, *typing.get_args(field.type)}
    whole = st.integers(math.ceil(rules["low"]), int(min(rules["high"], 10**6)))
    real = st.floats(rules["low"], min(rules["high"], 1e6), exclude_min=rules["positive"])
    if field.type in (Schedule, Schedule | None):
        return real | st.tuples(st.tuples(st.just(0), real), st.tuples(st.integers(1, 10**9), real))
    if tuple[int, ...] in kinds:
        return st.lists(whole, min_size=1, max_size=2).map(tuple)
    if tuple[float, ...] in kinds:
        return st.tuples(real, real)
    if rules["choices"] or field.name == "network":
        return st.sampled_from(rules["choices"] or NETWORKS)
    return st.booleans() if bool in kinds else whole if int in kinds else real


@st.composite
def configs(draw):
    agent = draw(st.sampled_from(list(AGENTS)))
    options = {field.name: values_of(field) for field in dataclasses.fields(AGENTS[agent].settings)}
    for field in dataclasses.fields(RunSettings):
        if field.name in ("budget", "budget_per_dim", "steps", "seed", "period", "best_by"):
            options[field.name] = values_of(field)
    options["env"] = st.sampled_from([*ENVIRONMENTS, "CartPole-v1"])
    options["cec_data"] = st.text("aé日 /\\\"'#=\n\t", max_size=8)
    keys = draw(st.lists(st.sampled_from(sorted(options)), unique=True, max_size=5))
    chosen = {key: draw(options[key]) for key in keys}
    with contextlib.suppress(InputError):  # some settings rule each other out
        return chosen, make_config(agent, chosen)
    reject()


def as_typed(value):
    if not isinstance(value, tuple):
        return str(value)
    return ",".join(":".join(map(str, v)) if isinstance(v, tuple) else str(v) for v in value)


@seeded(120)
@given(configs(), st.data())
def test_a_config_comes_back_from_its_file_and_from_flags(tmp_path, drawn, data):
    chosen, config = drawn
    table = config.table()
    assert {key: table[key] for key in chosen} == chosen
    config.save(tmp_path)
    assert make_config(config.agent, {}, tmp_path / CONFIG_FILE).table() == table

    parser = Parser("train", "")
    parser.add_settings("the run", RunSettings, {})
    parser.add_settings("the agent", type(config.learning), {})
    words = [f"--{data.draw(spellings(key))}={as_typed(value)}" for key, value in chosen.items()]
    assert make_config(config.agent, parser.read(words)) == config


@seeded(25)
@given(
    st.sampled_from(STRATEGIES),
    st.integers(2, 1_000),
    st.lists(st.floats(1e-9, 1), min_size=2, max_size=2, unique=True).map(sorted),
    st.lists(st.integers(1, 99), min_size=2, max_size=4, unique=True),
)
def test_a_searchs_config_comes_back_from_its_file(tmp_path, strategy, members, rates, epochs):
    space = {"learning_rate": "log:{}:{}".format(*rates), "epochs": epochs}
    config = make_tuning_config(strategy, {"members": members, "space": space})
    config.save(tmp_path)
    again = make_tuning_config(strategy, {}, tmp_path / CONFIG_FILE)
    assert again.table() == config.table()
    assert again.tuning.members == members
    assert [list(each.points) for each in again.space.ranges.values()] == [epochs, rates]


# The engine

SIDES = st.tuples(st.floats(-1e6, 1e6), st.floats(1e-6, 1e6)).map(lambda s: (s[0], s[0] + s[1]))
SHAPES = {
    "bowl": lambda share: np.sum((share - 0.3) ** 2),
    "slope": np.sum,  # presses every method against the walls
    "plateaus": lambda share: np.floor(3 * share[0]),
    "holes": lambda share: math.nan if share[0] > 0.5 else np.cos(20 * share).sum(),
}


@pytest.mark.parametrize("method", metaopt.methods())
@seeded(12)
@given(
    bounds=st.integers(1, 19).flatmap(lambda dim: st.lists(SIDES, min_size=dim, max_size=dim)),
    budget=st.integers(1, 60) | st.integers(61, 1_500),
    shape=st.sampled_from(list(SHAPES)),
    seed=st.integers(0, 2**62),
)
def test_a_run_spends_exactly_its_budget_in_its_box_and_its_best_never_rises(
    method, bounds, budget, shape, seed
):
    (lower, upper), points, values = np.transpose(bounds), [], []

    def fun(x):
        points.append(x.copy())
        values.append(float(SHAPES[shape]((x - lower) / (upper - lower))))
        return values[-1]

    def best_so_far():
        assert len(values) == budget
        assert ((lower <= points) & (points <= upper)).all()
        lowest = np.minimum.accumulate(np.nan_to_num(values, nan=math.inf, posinf=math.inf))
        points.clear(), values.clear()
        return lowest

    result = metaopt.minimize(fun, bounds, budget=budget, method=method, seed=seed)
    assert result.history.tolist() == best_so_far().tolist()
    assert result.nfev == budget

    # An optimum that is out of reach, so that the run goes on to the end.
    problem = metaopt.function_problem(fun, bounds, optimum=-100)
    results = metaopt.compare(
        [method], problem, budget, runs=1, seed=seed, controls=False, progress=False
    )
    assert results.curves[0].tolist() == (best_so_far()[results.marks - 1] + 100).tolist()
    assert results.runs["evaluations"].tolist() == [budget]
