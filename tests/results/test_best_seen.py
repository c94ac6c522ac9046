"""Problems without a known optimum, in results, reports, leagues, rewards and validation."""

import csv
import json
import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from matplotlib.figure import Figure

import metaopt
from metaopt import plots
from metaopt.cli.main import main
from metaopt.engine.ledger import TARGETS
from metaopt.envs.episodes import Budgets
from metaopt.envs.rewards import REWARDS, BestSeen
from metaopt.reports.tables import all_tables, score_table
from metaopt.results.aligned import AlignedResults
from metaopt.results.elo import rate
from metaopt.results.statistics import function_scores, function_standings
from metaopt.solvers.lookup import find_methods
from metaopt.training.tuning.tuner import duel_fitness
from metaopt.training.validation import Validation
from metaopt.workers.pool import Workers

MIXED = "applied:f4,5,8"  # only f8 has a known optimum
HEADER = "method,suite,function,instance,dim,seed,budget,evaluations,best,error"


def bowl(fun=lambda x: 5 + x @ x):
    return metaopt.function_problem(fun, [(-1, 2)] * 2, name="bowl")


def saved(results, folder):
    folder.mkdir()
    results.save(folder)
    return folder


def table(path, *lines):
    path.write_text("\n".join(lines) + "\n")
    return path


def test_errors_curves_and_hits_count_from_the_best_of_all_runs():
    seen = []
    problem = bowl(lambda x: seen.append(5 + x @ x) or seen[-1])
    results = metaopt.compare(["random-search", "cma-es"], problem, 600, runs=1)
    assert results.runs["evaluations"].tolist() == [600, 600] and len(seen) == 1_200
    errors = np.minimum.accumulate(np.reshape(seen, (2, 600)), axis=1) - min(seen)
    assert results.runs["error"].tolist() == errors[:, -1].tolist()
    np.testing.assert_allclose(results.curves, errors[:, results.marks - 1], rtol=1e-12)
    for hits, curve in zip(results.hits, errors, strict=True):
        firsts = [next((m for m in results.marks if curve[m - 1] <= t), 0) for t in TARGETS]
        assert hits.tolist() == firsts
    assert 0 < results.hits[1, -1] < 600 and results.hits[0, -1] == 0


def test_merged_jobs_equal_one_job(tmp_path):
    whole = metaopt.compare(["random-search", "l-shade"], MIXED, 500, runs=2)
    folders = [
        saved(metaopt.compare([name], MIXED, 500, runs=2), tmp_path / name)
        for name in whole.methods
    ]
    assert whole.best_seen.tolist() == (whole.runs["function"] != 8).tolist()
    assert metaopt.load_results(folders[0]).runs["error"].sum() < whole.runs["error"][:6].sum()
    merged = metaopt.load_results(*folders, whole)  # which repeats runs under other errors
    assert merged.runs.tolist() == whole.runs.tolist()
    np.testing.assert_allclose(merged.curves, whole.curves, rtol=1e-12)
    np.testing.assert_equal(merged.hits, whole.hits)
    bare = metaopt.load_results(*(folder / "runs.csv" for folder in folders))
    assert bare.runs.tolist() == whole.runs.tolist()
    assert bare.best_seen.tolist() == whole.best_seen.tolist() and not bare.notes


def test_deleting_the_best_runs_moves_the_reference(tmp_path):
    folder = saved(metaopt.compare(["random-search", "l-shade"], MIXED, 500), tmp_path / "both")
    lines = (folder / "runs.csv").read_text().splitlines()
    table(folder / "runs.csv", *(line for line in lines if not line.startswith("l-shade")))
    alone = metaopt.compare(["random-search"], MIXED, 500)
    assert metaopt.load_results(folder).runs.tolist() == alone.runs.tolist()


def test_another_tools_runs_join_by_their_best_values(tmp_path):
    ours = table(tmp_path / "a.csv", f"{HEADER},Reference", "a,s,1,1,2,0,9,9,-3,,Best seen")
    theirs = table(tmp_path / "b.csv", HEADER, "b,s,1,1,2,0,9,9,-4.5,100")
    joined = table(tmp_path / "c.csv", theirs.read_text(), ours.read_text())
    assert metaopt.load_results(ours, theirs).runs["error"].tolist() == [1.5, 0]
    assert metaopt.load_results(joined).runs["error"].tolist() == [0, 1.5]
    for lines, message in [
        ((HEADER, "b,s,1,1,2,0,9,9,,100"), "runs of b need the column best"),
        ((HEADER, "b,s,1,1,2,0,9,9,1,"), "write best-seen in a column reference"),
        ((f"{HEADER},reference", "b,s,1,1,2,0,9,9,,1,best-seen"), "needs a number in the column"),
        ((f"{HEADER},reference", "b,s,1,1,2,0,9,9,1,1,paper"), "line 2: unknown reference"),
        ((f"{HEADER},reference", "a,s,1,1,2,0,9,9,-2,0,best-seen"), "best values -3 and -2"),
    ]:
        with pytest.raises(metaopt.InputError, match=message):
            metaopt.load_results(ours, table(theirs, *lines))


@pytest.mark.parametrize(("value", "error"), [(math.nan, math.inf), (-math.inf, 0), (7.0, 0)])
def test_only_a_run_that_saw_a_number_can_reach_the_best(value, error):
    results = metaopt.compare(["de", "pso"], bowl(lambda x: value), 60, runs=2)
    assert results.runs["error"].tolist() == [error] * 4 and (results.curves == error).all()
    assert "best value seen" in metaopt.summary(results)


def test_one_lucky_run_wins_neither_score_nor_rank(tmp_path):
    bests = {"lucky": [0, 3, 3, 3], "steady": [1, 1, 1, 1]}
    lines = [f"{n},s,1,1,2,{k},9,9,{b},,best-seen" for n in bests for k, b in enumerate(bests[n])]
    aligned = AlignedResults.of(
        metaopt.load_results(table(tmp_path / "a", f"{HEADER},reference", *lines))
    )
    assert function_scores(aligned, [*bests]).tolist() == [[5 / 8, 3 / 8]]
    assert function_standings(aligned, [*bests]).argmin() == 1


def test_reports_and_leagues_say_so(tmp_path, capsys):
    words = ["cma-es", "random-search", "--problems", "applied:f4", "--budget", "900", "--out"]
    for command in ("compare", "league"):
        assert main([command, *words, str(tmp_path / command)]) == 0
        assert "optimum is unknown" in capsys.readouterr().out
    assert "best value seen" in (tmp_path / "compare/report.html").read_text()
    with (tmp_path / "compare/tables/best-seen.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert float(row["best value"]) == metaopt.load_results(tmp_path / "compare").runs["best"].min()
    assert (
        json.loads((tmp_path / "league/league.json").read_text())["ratings"][0]["method"]
        == "cma-es"
    )


def test_the_stand_in_error_falls_with_the_best_value():
    values, memory = np.array([np.inf, 50, 13, 10 + 1e-9, 10, 10 - 1e-9, 8, -np.inf]), BestSeen(1)
    for final in (12, 10, math.inf, 30):
        memory.begin(0, "problem", 100.0)
        assert (np.diff(memory.errors(values)) < 0).all()
        memory.end(0, final)
    memory.begin(0, "problem", 100.0)
    assert memory.errors(np.array([13, 10, 8])).tolist() == [2.5, 1, 0.5]


@pytest.mark.parametrize("reward", REWARDS)
def test_rewards_are_finite_and_ignore_the_batch(reward):
    def rewards(count, seed):
        envs = gymnasium.make_vec(
            "metaopt/Operator-v0", count, problems=MIXED, budget=200, reward=reward
        )
        envs.reset(seed=99)
        for _ in range(9):  # which a seed must wipe out
            envs.step(np.zeros(count, int))
        envs.reset(seed=seed)
        return np.array([envs.step(np.ones(count, int))[1] for _ in range(40)])

    batch = rewards(3, 0)
    lowest = -1 if reward == "improved-or-not" else 0
    assert np.isfinite(batch).all() and (batch >= lowest).all() and batch.any(axis=0).all()
    assert batch[:, 2].tolist() == rewards(1, 2)[:, 0].tolist()


def test_returns_come_to_reward_precision():
    env = gymnasium.make("metaopt/Parameter-v0", problems=bowl(), budget=1_000).unwrapped
    check_env(env, skip_render_check=True)

    def episode(f):
        info, total, ended = env.reset()[1], 0.0, False
        total -= info["log_error"]
        while not ended:
            _, reward, ended, _, info = env.step(np.array([f, 0.8]))
            total += reward
        assert info["best_seen"] and info["evaluations"] == 1_000
        return total, info["best"]

    for _ in range(3):
        episode(-0.2)
    (sharp, low), (blunt, high) = episode(-0.2), episode(1.0)
    assert low < high < 5.01 and sharp > blunt + 1


def test_validation_holds_its_reference_still():
    weak, strong = find_methods(["random-search", "l-shade"])
    validation = Validation(metaopt.problem_set(MIXED), Budgets(500, None), 12, [weak], Workers(1))
    before = validation.figures(rival := validation.rival_runs["random-search"])
    assert validation.figures(validation.run(strong))["score"] < before["score"]
    assert validation.figures(validation.run(weak)) == before
    # Among its own four runs on each problem, a method's mean rank is one half.
    assert before["score"] == pytest.approx(0.5) and rival["best_seen"].sum() == 8


def test_validation_tells_apart_agents_that_beat_every_rival_in_any_units():
    def figures(scale, offset):
        problems = metaopt.problem_set(bowl(lambda x: offset + scale * x @ x))
        rivals = find_methods(["random-search"])
        validation = Validation(problems, Budgets(100, None), 4, rivals, Workers(1))
        runs = validation.rival_runs["random-search"].copy()
        found = []
        for value in (10, 1e-4, 1e-6):
            runs["best"] = offset + scale * value
            found.append(validation.figures(runs))
        return [[each[key] for each in found] for key in ("score", "descent")]

    scores, descents = plain = figures(1, 0)
    assert 1 > scores[0] > 7 / 8 and 1 / 8 > scores[1] > scores[2] > 0
    assert descents[0] < 1 < descents[1] < descents[2]
    np.testing.assert_allclose([figures(1e-12, 0), figures(1e6, -7)], [plain] * 2, rtol=1e-6)


def test_no_figure_depends_on_units_or_offset():
    def figures(scale, offset):
        problem = bowl(lambda x: offset + scale * x @ x)
        results = metaopt.compare(["random-search", "de"], problem, 600, runs=6)
        aligned, ax = AlignedResults.of(results), Figure().add_subplot()
        for plot in (plots.plot_log_error, plots.plot_ecdf, plots.plot_final_errors):
            plot(ax, aligned)
        kept = "scores", "verdict", "wins", "ranks", "rank-tests", "best-baselines"
        tables = {each.name: each.cells() for each in all_tables(aligned)}
        return (
            metaopt.summary(results), [tables[name] for name in kept], str(rate(aligned)),
            [line.get_xydata().tolist() for line in ax.lines], tables["best-seen"][0][2:],
            [[row[k] for k in (2, 6, 7, 8)] for row in tables["functions"]],
        )  # fmt: skip

    plain = figures(1, 0)
    assert figures(1e-9, 0) == plain == figures(1e6, -1e3)
    assert "better than the best other method (random-search): its runs beat" in plain[0]
    assert [row[1:] for row in plain[-1]] == [["n/a"] * 3] * 2


def test_known_optima_keep_their_measures_beside_unknown_ones():
    line_up = ["random-search", "cma-es"]
    mixed, known = (
        score_table(AlignedResults.of(metaopt.compare(line_up, problems, 500)), line_up).rows
        for problems in ("bbob:f1:i1:d2 + applied:f4", "bbob:f1:i1:d2")
    )
    assert [row[1] for row in mixed] == pytest.approx([0.25, 0.75])
    assert [row[4:6] + row[7:] for row in mixed] == [row[4:6] + row[1:2] for row in known]


def test_members_duel_alike_in_any_units():
    outcomes = np.zeros((3, 50, 3))
    outcomes[..., 0] = np.random.default_rng(0).normal([[0], [1], [2]], size=(3, 50))
    plain, tiny = (
        duel_fitness(np.zeros(3), outcomes * [scale, 1, 1], np.random.default_rng(0)).tolist()
        for scale in (1, 1e-12)
    )
    assert plain == tiny and plain[0] > plain[1] > plain[2]


def test_training_says_so(tmp_path):
    small = {"budget": 300, "steps": 200, "validations": 1, "validation_episodes": 6}
    with pytest.warns(UserWarning, match="best value seen"):
        folder = metaopt.train("ppo", tmp_path, problems=MIXED, progress=False, **small)
    figures = np.genfromtxt(folder / "validation.csv", delimiter=",", names=True)
    assert np.isfinite(figures[["score", "descent"]].tolist()).all()
