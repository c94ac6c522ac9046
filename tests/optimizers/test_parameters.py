"""Optimizers' parameters: their effects, their ranges, and the text that gives them."""

import dataclasses
import math
from pathlib import Path

import numpy as np
import pytest

import metaopt
from metaopt.cli.main import main
from metaopt.inputs.errors import InputError
from metaopt.optimizers.base import Turn
from metaopt.optimizers.catalogue import (
    OPTIMIZERS,
    describe_params,
    names_optimizer,
    optimizer_class,
    parse_optimizer,
    spell,
    split_methods,
)
from metaopt.solvers.lookup import find_method
from metaopt.solvers.method import Run

FIELDS = {name: dataclasses.fields(optimizer_class(name).Params) for name in OPTIMIZERS}
TUNABLE = [name for name in OPTIMIZERS if FIELDS[name]]


def bbob(function, dim):
    return metaopt.problem("bbob", function=function, instance=1, dim=dim)


def trace(method):
    """Of runs that are long and hard enough for restarts."""
    runs = [Run(bbob(function, dim), 0) for function, dim in ((24, 2), (4, 3), (23, 5))]
    engine = find_method(method).run(runs, 8_000)
    return engine.ledger.curves.tolist(), engine.board.streams["counter"].tolist()


def ends(field):
    """Where a range has no upper end, ten times the default stands for it."""
    rules = field.metadata
    if rules["choices"] or field.type is bool:
        return rules["choices"] or (True, False)
    return rules["low"], rules["high"] if rules["high"] < math.inf else 10 * (field.default or 1)


def another_value(field):
    if field.metadata["choices"] or field.type is bool:
        return next(value for value in ends(field) if value != field.default)
    low, high = ends(field)
    start = field.default or low
    if field.type in (int, int | None):
        return min(start + 13, high) if start < high else low
    return (start + (low if start > low else high)) / 2


@pytest.mark.parametrize("name", TUNABLE)
def test_each_parameter_changes_the_run(name):
    usual = trace(name)
    assert trace(f"{name}:{describe_params(optimizer_class(name).Params)}") == usual
    for field in FIELDS[name]:
        assert trace(spell(name, {field.name: another_value(field)})) != usual, field.name


def random_value(field, rng):
    if field.metadata["choices"] or field.type is bool:
        return rng.choice(ends(field)).item()
    low, high = ends(field)
    if is_whole := field.type in (int, int | None):
        high = min(high, low + 10 ** rng.integers(3))  # most faults are at small sizes
    value = rng.choice([low, high, rng.uniform(low, high)]).item()
    return int(value) if is_whole else value


def run_within_the_box(text, dims, budget):
    """A generation at a time, so that every point on the board is seen."""
    engine, optimizer = find_method(text).allocate(len(dims), max(dims), budget)
    board, rows = engine.board, np.arange(len(dims))

    def ask(rows):
        optimizer.ask(rows)
        for run in rows:
            assert 0 < board.asked[run] <= board.points.shape[1], text
            assert np.abs(board.points[run, : board.asked[run]]).max() <= 1, text

    for row, dim in enumerate(dims):
        problem = bbob(24, dim) if dim > 1 else metaopt.function_problem(math.prod, [(-1, 2)])
        engine.load(row, problem, 0)
    engine.start(optimizer, rows)
    engine.advance(Turn(ask, optimizer.tell), rows, budget)
    assert engine.finished.all()


def try_the_ranges(name, draws, budget):
    rng = np.random.default_rng(0)
    cases = [{field.name: end} for field in FIELDS[name] for end in ends(field)]
    cases += [{f.name: random_value(f, rng) for f in FIELDS[name]} for _ in range(draws)]
    accepted = 0
    for text in (spell(name, values) for values in cases):
        try:
            find_method(text)
        except InputError:  # some pairs of values exclude each other
            continue
        run_within_the_box(text, (1, 2, 9), budget)
        accepted += 1
    assert accepted > len(FIELDS[name])


@pytest.mark.parametrize("name", TUNABLE)
def test_the_ends_of_the_ranges_and_random_combinations_run(name):
    try_the_ranges(name, draws=10, budget=400)


def test_de_without_crossover_or_a_factor_only_copies_coordinates():
    search = metaopt.AskTell([(-1, 1)] * 6, method="de:f=0,cr=0,population=7")
    parents = search.ask()
    search.tell(parents, np.arange(7))
    trials = search.ask()[:7]  # and a check for noise
    assert (trials != parents).sum(axis=1).tolist() == [1] * 7
    assert np.isin(trials, parents).all()


@pytest.mark.parametrize(("population", "growth"), [(5, 3), (10, 1.05)])
def test_each_restart_multiplies_the_population(population, growth):
    method = f"ipop-cma-es:population={population},growth={growth}"
    engine, optimizer = find_method(method).allocate(1, 2, 50_000)
    search, row, sizes = optimizer.state.searches[0], np.array([0]), {}
    engine.load(0, bbob(24, 2), 0)
    engine.start(optimizer, row)
    while len(sizes) < 4:
        sizes[search["restarts"]] = search["size"]
        engine.advance(optimizer, row, 0)
        assert not engine.finished[0]
    assert [*sizes.values()] == [int(population * growth**k) for k in range(4)]


def test_sigma_is_a_share_of_the_box():
    search = metaopt.AskTell([(0, 50)] * 4, method="cma-es:sigma=0.01,population=900", x0=[25] * 4)
    search.tell(search.ask(), [0.0])
    assert search.ask().std() == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("de:f=0.7,cr=0.3,population=30", "de:f=0.7,cr=0.3,population=30"),
        (" DE : Population = 3e1, CR=.3 ,f=7e-1, ", "de:f=0.7,cr=0.3,population=30"),
        ("de:mutation=Current_To_Best/1,f=1.0", "de:f=1,mutation=current-to-best/1"),
        (
            "L_SHADE:Final-Population=8,population=Auto",
            "l-shade:population=auto,final_population=8",
        ),
        ("de:", "de"),
    ],
)
def test_every_spelling_gets_one_label(text, label):
    assert parse_optimizer(text) == parse_optimizer(label)
    assert find_method(text).name == label


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("de:g=1", "unknown parameter 'g'"),
        ("de:fast", "unknown parameter 'fast'"),
        ("de:f=0.5,F=0.6", "f is given twice"),
        ("de:f", "f needs a value"),
        ("de:cr=0.1,f=", "f needs a value"),
        ("de:f=0,7,cr=0.3", "'f=0,7' has a comma"),
        ("de:population=1,000", "'population=1,000' has a comma"),
        ("de:f=big", "f must be a number"),
        ("de:f=nan", "f must be finite"),
        ("de:cr=1.5", "cr must be from 0 to 1"),
        ("de:population=3", "population must be from 4 to"),
        ("de:population=7.5", "whole number"),
        ("de:population=auto", "whole number"),
        ("de:population=5,mutation=best/2", "at least 6 for best/2"),
        ("de:mutation=worst", "unknown mutation 'worst'"),
    ],
)
def test_a_fault_gets_one_line_with_its_cause_and_the_parameters(text, cause):
    assert split_methods(f"pso,{text},jade") == ["pso", text, "jade"]
    with pytest.raises(InputError, match=f"^de: .*{cause}.*are f, cr, population, mutation, cros"):
        find_method(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("random-search:population=5", "random-search has no parameters"),
        ("learned:population=5", "learned has no parameters"),
        ("mine:Search:f=1", "mine:Search has no parameters"),
        ("jadee:mutation=best/1", "unknown method 'jadee'; did you mean 'jade'"),
        ("de f=0.7", "parameters follow a colon"),
        ("l-shade:population=9,final_population=10", "at most population"),
        ("madde:population=1e5", "memory.* madde:population=100000 in 100,000-D"),
    ],
)
def test_other_refusals(text, message):
    with pytest.raises(InputError, match=message):
        metaopt.minimize(sum, [(0, 1)] * 100_000, method=text)


def test_check_takes_an_optimizer_with_parameters(capsys):
    assert main(["check", "de:f=0.7,population=20"]) == 0
    assert "passes as an optimizer" in capsys.readouterr().out
    with pytest.raises(InputError, match="f needs a value"):
        metaopt.check("de:f")


def test_a_list_of_methods_is_split_between_methods_only():
    methods = ["de:f=0.7,mutation=best/1", "runs/lr=0.1", "lr=0.2", "mine:Search", "f", "pso"]
    assert split_methods(" , ".join(methods)) == methods


def test_a_users_module_or_folder_may_begin_with_a_built_in_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert names_optimizer("jso:Mine") and names_optimizer("jso:v-1")
    Path("jso.py").touch()
    Path("jso:v-1").mkdir()
    assert not names_optimizer("jso:Mine") and not names_optimizer("jso:v-1")
    assert names_optimizer("jso:pbest") and names_optimizer("jso:pbest=0.1")
