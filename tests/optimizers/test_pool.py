"""Optimizers that take turns on one population."""

import gymnasium
import numpy as np
import pytest

import metaopt
from metaopt.engine.engine import Engine
from metaopt.inputs.errors import InputError
from metaopt.optimizers.catalogue import optimizer_class
from metaopt.optimizers.pool import DEFAULT_MEMBERS, Pool, sharers

EVERYONE = tuple(sharers())
ROW = np.array([0])


def bbob(function, dim=5):
    return metaopt.problem("bbob", function=function, instance=1, dim=dim)


def started(problems, budget, names=DEFAULT_MEMBERS):
    max_dim = max(problem.dim for problem in problems)
    engine = Engine(len(problems), max_dim, budget, Pool.Params().population)
    pool = Pool(engine.board, max_dim, budget, Pool.Params(), names)
    for row, problem in enumerate(problems):
        engine.load(row, problem, 0)
    engine.start(pool, np.arange(len(problems)))
    return engine, pool


def switch_at_random(engine, pool, rows, keys):
    """Give each row its own sequence of members and short periods. Yields at every pause."""
    generators = [np.random.default_rng(key) for key in keys]
    while not engine.finished[rows].all():
        actions, periods = np.array([g.integers([len(pool.names), 300]) for g in generators]).T
        for action, member in enumerate(pool.members):
            own = actions == action
            engine.advance(member, rows[own], engine.used[rows[own]] + periods[own])
        yield


def members_of(pool, row, dim):
    size = pool.population.census["size"][row]
    return pool.population.members[row, :size, :dim], pool.population.values[row, :size]


def learned_state(pool):
    population, memory = pool.population, pool.memory
    shared = (population.census, population.members, population.values, population.controls)
    arrays = (*shared, memory.position, memory.mean_f, memory.mean_cr)
    return [array.tobytes() for array in (*arrays, *(each.state for each in pool.optimizers))]


@pytest.mark.parametrize("names", [DEFAULT_MEMBERS, EVERYONE])
@pytest.mark.parametrize(
    "fun",
    [lambda x: float(np.sum(x**2 - np.cos(9 * x))), lambda x: float(np.floor(x @ x))],
    ids=["rippled", "plateau that forces restarts"],
)
def test_every_pause_leaves_true_values_and_the_best_point(names, fun):
    problem = metaopt.function_problem(fun, [(-1, 1)] * 3)
    engine, pool = started([problem], 12_000, names)
    for _ in switch_at_random(engine, pool, ROW, [1]):
        if engine.finished[0]:
            break
        points, values = members_of(pool, 0, 3)
        assert np.abs(points).max() <= 1
        assert values.tolist() == problem(points).tolist()
        assert values.min() == engine.board.status["best"][0]
    assert engine.used[0] == 12_000


@pytest.mark.parametrize("name", EVERYONE)
def test_every_member_follows_the_pools_schedule(name):
    engine, pool = started([bbob(24)], 40_000, [name])
    census = pool.population.census[0]
    assert census["size"] == 170

    def scheduled(used):
        return round(170 - 140 * (used / 40_000) ** (1 - used / 40_000))

    for until in range(4_000, 40_000, 4_000):
        engine.advance(pool.members[0], ROW, until)
        used = engine.used[0]
        lag = 3 * 170 if name == "jde21" else 0  # it shrinks once a cycle
        assert scheduled(used) <= census["size"] <= scheduled(used - lag)
        assert census["archived"] <= census["archive_limit"]
        assert abs(census["archive_limit"] - 2.1 * census["size"]) < 1


@pytest.mark.parametrize("name", ["l-shade", "jso", "nl-shade-rsp", "nl-shade-lbc", "madde"])
def test_a_member_runs_as_it_would_alone_with_the_pools_settings(name):
    class Alone(optimizer_class(name)):
        nonlinear = Pool.nonlinear

    params = Alone.Params(**vars(Pool.Params()) | {"memory": 100})
    pooled, pool = started([bbob(15)], 20_000, [name])
    pooled.advance(pool, ROW, 20_000)
    engine = Engine(1, 5, 20_000, 170)
    alone = Alone(engine.board, 5, 20_000, params)
    engine.load(0, bbob(15), 0)
    engine.start(alone, ROW)
    engine.advance(alone, ROW, 20_000)
    assert engine.ledger.curves.tolist() == pooled.ledger.curves.tolist()


def test_random_switching_solves_an_ellipsoid():
    engine, pool = started([bbob(2)], 60_000)
    list(switch_at_random(engine, pool, ROW, [0]))
    assert engine.errors[0] <= 1e-8


def test_a_row_depends_neither_on_its_batch_nor_on_the_slots_last_run():
    problems = [bbob(function, dim) for function in (3, 7, 21) for dim in (2, 10)]
    rows = np.arange(len(problems))
    engine, pool = started(problems[::-1], 8_000, EVERYONE)
    list(switch_at_random(engine, pool, rows, rows + 100))
    for row, problem in enumerate(problems):
        engine.load(row, problem, 0)
    engine.start(pool, rows.copy())
    list(switch_at_random(engine, pool, rows, rows))
    for row, problem in enumerate(problems):
        alone, own_pool = started([problem], 8_000, EVERYONE)
        list(switch_at_random(alone, own_pool, ROW, [row]))
        assert alone.ledger.curves[0].tolist() == engine.ledger.curves[row].tolist(), problem


def test_private_state_waits_while_others_run():
    engine, pool = started([bbob(15)], 50_000)
    for member in pool.members:
        engine.advance(member, ROW, engine.used[0] + 1_000)
    for running, member in enumerate(pool.members):
        seen = [{each.state.tobytes()} for each in pool.optimizers]
        for _ in range(20):
            engine.advance(member, ROW, 0)
            for states, optimizer in zip(seen, pool.optimizers, strict=True):
                states.add(optimizer.state.tobytes())
        assert [len(states) > 1 for states in seen] == [k == running for k in range(3)]


def test_a_members_own_f_and_cr_move_with_it_when_others_shrink_the_population():
    engine, pool = started([metaopt.function_problem(lambda x: x[0], [(-1, 1)] * 2)], 1_000)
    _, values = members_of(pool, 0, 2)
    pool.population.controls[0, :, 0] = values
    pool.members[1].ask(ROW)
    engine.board.values[0] = np.inf  # no trial wins
    engine.used[0] = 500
    pool.members[1].tell(ROW)
    _, values = members_of(pool, 0, 2)
    assert len(values) == 71
    assert pool.population.controls[0, :71, 0].tolist() == values.tolist()


@pytest.mark.parametrize("k", range(len(EVERYONE)), ids=EVERYONE)
def test_a_probe_is_one_charged_generation_that_changes_nothing(k):
    problem = bbob(15, dim=10)
    engine, pool = started([problem], 50_000, EVERYONE)
    for member in pool.members:
        engine.advance(member, ROW, engine.used[0] + 500)
    before, used = learned_state(pool), engine.used[0]
    engine.advance(pool.probes[k], ROW, 0)
    assert learned_state(pool) == before

    parents, _ = members_of(pool, 0, 10)
    size = len(parents)
    trials = engine.board.points[0, :size, :10]
    assert engine.used[0] - used == engine.board.asked[0] == size
    assert engine.board.values[0, :size] == pytest.approx(problem(5 * trials), rel=1e-12)
    # Crossover leaves coordinates of the parent, and so shows whose trial each one is.
    shared = (trials[:, None] == parents[None]).sum(axis=2)
    inherits = shared.max(axis=1) > 0
    assert inherits.sum() > 20
    assert (shared.diagonal() == shared.max(axis=1))[inherits].mean() > 0.9


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["madde", "cma-es"], "cma-es cannot share a population; choose from .*jade"),
        (["l-srtde"], "l-srtde cannot share"),
        (["maddee"], "did you mean 'madde'"),
        (["madde", "MadDE"], "madde is in the pool more than once"),
        ([], "one or more"),
        ("madde", "a list"),
    ],
)
def test_a_bad_line_up_is_refused(names, message):
    with pytest.raises(InputError, match=message):
        started([bbob(1)], 1_000, names)


def test_a_member_takes_parameters_but_not_those_that_all_share():
    def best(member):
        env = gymnasium.make("metaopt/RLDAS-v0", pool=[member], budget=6000)
        env.reset(seed=0)
        return env.step(0)[4]["best"]

    assert best("l-shade") == best("L-SHADE:pbest=0.11") != best("l-shade:pbest=0.5")
    with pytest.raises(InputError, match="cannot set population"):
        best("jade:population=100")
