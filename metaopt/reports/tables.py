"""The tables of a report, and of a league."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metaopt.objectives.problem import TARGET_ERROR
from metaopt.objectives.problem_set import spell_problems
from metaopt.reports.benchmark_tables import benchmark_tables
from metaopt.reports.generalisation import gap_table
from metaopt.reports.table_formats import Table
from metaopt.results import statistics
from metaopt.results.aligned import AlignedResults
from metaopt.results.elo import Rating
from metaopt.results.intervals import ALPHA, Interval, allow_for_unseen, bootstrap_intervals
from metaopt.results.overlap import LABELS
from metaopt.results.ranks import groups_of
from metaopt.results.runs_csv import PROBLEM_COLUMNS, number_rows, problem_name
from metaopt.results.runtimes import runtimes
from metaopt.results.verdict import Finding, cases_by_overlap, judge, verdict
from metaopt.solvers.method import CONTROLS

Tests = dict[tuple[str, str], dict[str, statistics.RankTest]]  # by method and rival, then function

_SIGNS = {"win": "+", "tie": "=", "loss": "−"}
_WIDEST_HEADINGS = 130  # characters, on a page of LaTeX
_INTERVAL = [("95% low", ".2f"), ("95% high", ".2f")]


def all_tables(aligned: AlignedResults) -> list[Table]:
    """Those that have any rows."""
    tests = run_rank_tests(aligned)
    made = (
        score_table(aligned, aligned.shown),
        verdict_table(aligned),
        gap_table(aligned),
        *benchmark_tables(aligned),
        win_table(tests),
        rank_table(aligned),
        control_table(aligned),
        best_baseline_table(aligned),
        error_table(aligned, tests),
        function_table(aligned),
        best_seen_table(aligned),
        rank_test_table(tests),
        parameter_table(aligned),
        time_table(aligned),
        agent_table(aligned),
        missing_table(aligned),
    )
    return [table for table in made if table.rows]


def score_table(aligned: AlignedResults, names: Sequence[str]) -> Table:
    names = aligned.ranked(names)
    if aligned.is_paired:
        intervals = bootstrap_intervals([*map(aligned.run_scores, names)], aligned.sampling)
    else:
        intervals = [
            bootstrap_intervals([aligned.run_scores(name)], aligned.sampling_of(name))[0]
            for name in names
        ]
    known, rows = aligned.with_optimum, []
    is_mixed = aligned.is_ranked and not aligned.best_seen.all()
    for name, (mean, low, high) in zip(names, intervals, strict=True):
        floor = min(mean, np.log10(TARGET_ERROR))  # no score lies below it
        rounding = statistics.LOG_ROUNDING / 2 * (mean > floor)
        score = Interval(mean, max(min(low, mean - rounding), floor), max(high, mean + rounding))
        score = allow_for_unseen(score, aligned.problems, 0, 1) if aligned.is_ranked else score
        rows.append([
            name, *score, statistics.success_rate(known.errors(name)),
            statistics.mean_area_over_curve(known, name),
            aligned.column(name, "evaluations").mean(), *([known.score(name)] if is_mixed else []),
        ])  # fmt: skip
    return Table(
        "scores",
        "Scores",
        "Intervals are from a stratified bootstrap. Success is an error of 1e-8 or less. AOCC is "
        "the area over the convergence curve, from 0 to 1; higher is better. Evaluations are the "
        "mean used per run."
        + " Success, AOCC and the log error are of the runs with a known optimum." * is_mixed,
        [("method", ""), ("score", ".2f"), *_INTERVAL, ("success", ".1%"), ("AOCC", ".3f"),
         ("evaluations", ",.0f"), *[("log error", ".2f")] * is_mixed],
        rows,
    )  # fmt: skip


def control_table(aligned: AlignedResults) -> Table:
    """Of the constant actions, the other tables show only the best."""
    controls = [name for name, group in aligned.groups.items() if group.agent]
    if not controls:
        return Table("controls", "", "", [], [])
    table = score_table(aligned, controls)
    caption = "A constant's parameters are in percent of their range."
    return replace(table, name="controls", title="All controls", caption=caption)


def verdict_table(aligned: AlignedResults) -> Table:
    def row(finding: Finding, tested_on: str) -> list:
        figures = finding.gain, finding.low, finding.high
        return [finding.method, tested_on, finding.rival, *figures, finding.outcome, finding.unit]

    rows = []
    if len(aligned.with_role("agent")) == 0:
        rows = [row(finding, "all") for finding in verdict(aligned)]
    for agent in aligned.with_role("agent"):
        labelled = cases_by_overlap(aligned, agent)
        parts = {label: aligned.on(cases) for label, cases in labelled.items()}
        for label, part in (({"all": aligned} if len(parts) > 1 else {}) | parts).items():
            rows += [row(finding, label) for finding in judge(part, agent)]
    return Table(
        "verdict",
        "Gains, by how new the problems are",
        "The gain is the rival's score less the method's, in decades. Against the best constant "
        "action or baseline, the lower end holds for every one of them."
        + aligned.is_ranked * " Where an optimum is unknown, the gain is a share: the chance that "
        "a run of the method beats a run of the rival, less one half.",
        [("method", ""), ("tested on", ""), ("rival", ""), ("gain", "+.2f"), *_INTERVAL,
         ("verdict", ""), ("unit", "")],
        rows,
    )  # fmt: skip


def run_rank_tests(aligned: AlignedResults) -> Tests:
    """Each agent, or else the best method, against its controls and all others."""
    agents, tests = aligned.with_role("agent"), {}
    # The best of k equal methods was the likeliest to beat any other by luck.
    level = ALPHA if agents else ALPHA / max(1, len(aligned.shown) / 2)
    for method in agents or aligned.ranked(aligned.shown)[:1]:
        rivals = [name for name in aligned.shown if not aligned.groups[name].agent]
        for role in CONTROLS:
            rivals += aligned.ranked(aligned.with_role(role, method))[:1]
        for rival in rivals:
            if rival != method:
                tests[method, rival] = statistics.rank_tests(aligned, method, rival, level)
    return tests


def win_table(tests: Tests) -> Table:
    rows, level = [], ALPHA
    for pair, by_function in tests.items():
        level = next(iter(by_function.values())).level
        counts = Counter(test.outcome for test in by_function.values())
        effect = np.mean([test.effect for test in by_function.values()])
        rows.append([*pair, counts["win"], counts["tie"], counts["loss"], effect])
    return Table(
        "wins",
        "Wins, ties and losses",
        f"Functions on which a rank-sum test tells the two apart at {100 * level:.2g}%, after "
        "Holm's correction over the functions."
        + " That is below 5% since the method was picked as the best." * (level < ALPHA)
        + " A is the chance that one of the method's runs beats one of the rival's.",
        [("method", ""), ("rival", ""), ("wins", "d"), ("ties", "d"), ("losses", "d"),
         ("mean A", ".2f")],
        rows,
    )  # fmt: skip


def rank_test_table(tests: Tests) -> Table:
    return Table(
        "rank-tests",
        "Rank tests per function",
        "Two-sided Wilcoxon rank-sum tests of the final errors, floored at 1e-8, or of the best "
        "values where the optimum is unknown. Runs within rounding are tied, and small samples "
        "get exact tests.",
        [("method", ""), ("rival", ""), ("function", ""), ("p", ".2g"), ("Holm's p", ".2g"),
         ("A", ".2f"), ("outcome", "")],
        [
            [*pair, function, test.p_value, test.adjusted, test.effect, test.outcome]
            for pair, by_function in tests.items()
            for function, test in by_function.items()
        ],
    )  # fmt: skip


def rank_table(aligned: AlignedResults) -> Table:
    test = statistics.friedman(statistics.function_standings(aligned, aligned.shown))
    caption = "Methods are ranked on each function by their score there; 1 is the best."
    if aligned.is_ranked:
        caption += (
            " Without a known optimum, they are ranked by how often their runs beat the others'."
        )
    if not math.isnan(test.p_value):
        caption += (
            f" Friedman's test gives p = {test.p_value:.2g}. Nemenyi's critical difference at 5% "
            f"is {test.critical_difference:.2f}, and counts only if p is below 0.05."
        )
    rows = sorted(zip(aligned.shown, test.mean_ranks, strict=True), key=lambda row: row[1])
    return Table("ranks", "Mean ranks", caption, [("method", ""), ("mean rank", ".2f")], rows)


def best_baseline_table(aligned: AlignedResults) -> Table:
    rows = []
    if baselines := aligned.ranked(aligned.with_role("baseline")):
        winners, score = statistics.per_function_best(aligned, baselines)
        rows = [
            ["single best", baselines[0], aligned.score(baselines[0])],
            ["best per function", f"{len(set(winners))} of {len(baselines)}", score],
        ]
        for (function, cases), winner in zip(aligned.functions.items(), winners, strict=True):
            rows.append([function, winner, aligned.run_scores(winner)[:, cases].mean()])
    return Table(
        "best-baselines",
        "The best baselines",
        "Picked with hindsight on these runs, which favours the baselines.",
        [("on", ""), ("baseline", ""), ("score", ".2f")],
        rows,
    )


def error_table(aligned: AlignedResults, tests: Tests) -> Table:
    """The table that papers print: a row per function and a column per method."""
    first = next(iter(tests), (aligned.shown[0],))[0]
    names, columns = [first, *(rival for method, rival in tests if method == first)], []
    for name in names:
        errors, against = _errors(aligned, name), tests.get((first, name))
        columns.append(
            [
                f"{errors[:, cases].mean():.2e}"
                + f" ± {_spread(errors[:, cases]):.1e}" * (errors[:, cases].size > 1)
                + (f" {_SIGNS[against[function].outcome]}" if against else "")
                for function, cases in aligned.functions.items()
            ]
        )
    return Table(
        "errors",
        "Final errors",
        "Mean ± standard deviation. An error within 1e-8 of a known optimum counts as 0. The first "
        "method wins (+), ties (=) or loses (−) the rank test against each other one.",
        [("function", ""), *((name, "") for name in names)],
        list(zip(aligned.functions, *columns, strict=True)),
        most_columns=max(1, min(5, _WIDEST_HEADINGS // max(map(len, names)))),
    )


def function_table(aligned: AlignedResults) -> Table:
    rows, times = [], {name: runtimes(aligned, name) for name in aligned.shown}
    for function, cases in aligned.functions.items():
        part = aligned.on(cases)
        known = part.with_optimum
        for name in aligned.shown:
            errors, area = _errors(part, name), statistics.mean_area_over_curve(known, name)
            ert = times[name][function].expected()[-1] if function in times[name] else math.nan
            codes = np.unique(aligned.results.exposure[part.groups[name].rows])
            rows.append([
                function, name, part.score(name), errors.mean(), _spread(errors), np.median(errors),
                statistics.success_rate(known.errors(name)), ert, area,
                ", ".join(LABELS[code] for code in codes if code >= 0),
            ])  # fmt: skip
    return Table(
        "functions",
        "Measures per function",
        "Mean, std and median are of the final error. ERT is the expected running time to 1e-8, "
        "in evaluations, from all of a method's runs in full."
        + " The score is a rank only where the function's optimum is unknown." * aligned.is_ranked,
        [("function", ""), ("method", ""), ("score", ".2f"), ("mean", ".2e"), ("std", ".2e"),
         ("median", ".2e"), ("success", ".0%"), ("ERT", ",.0f"), ("AOCC", ".3f"),
         ("tested on", "")],
        rows,
    )  # fmt: skip


def _errors(aligned: AlignedResults, name: str) -> np.ndarray:
    """As the CEC competitions report them, with 0 for one that reached the target."""
    errors = aligned.errors(name)
    return np.where((errors <= TARGET_ERROR) & ~aligned.best_seen, 0.0, errors)


def _spread(errors: np.ndarray) -> float:
    return float(errors.std(ddof=1)) if errors.size > 1 else math.nan


def best_seen_table(aligned: AlignedResults) -> Table:
    unknown, rows = aligned.results.best_seen, []
    runs, spans = aligned.results.runs[unknown], aligned.spans[unknown]
    for part in groups_of(number_rows(runs, PROBLEM_COLUMNS)):
        if len(same := runs[part]):
            holders = same["method"][spans[part, 0] <= spans[part, 1].min()].tolist()
            rows.append([
                problem_name(same[0]), same["best"].min(), len(holders), len(same),
                ", ".join(dict.fromkeys(holders)),
            ])  # fmt: skip
    return Table(
        "best-seen",
        "Best values seen",
        "These problems have no known optimum, so their errors count from the best value that any "
        "run reached. A run reaches it by coming within rounding.",
        [("problem", ""), ("best value", ".10g"), ("runs that reach it", ",d"), ("of", ",d"),
         ("reached by", "")],
        rows,
    )  # fmt: skip


def parameter_table(aligned: AlignedResults) -> Table:
    return Table(
        "parameters",
        "Parameters",
        "Of each baseline, defaults included. Where a value is auto, its paper's rule sets it.",
        [("method", ""), ("parameter", ""), ("value", "")],
        [
            [name, *pair]
            for name, about in aligned.results.about.items()
            for pair in about.spelt_parameters.items()
        ],
    )


def time_table(aligned: AlignedResults) -> Table:
    rows = []
    for name, group in aligned.groups.items():
        if not np.isnan(seconds := aligned.results.seconds[group.rows].mean()):
            rows.append(
                [name, 1e3 * seconds, 1e6 * seconds / aligned.column(name, "evaluations").mean()]
            )
    return Table(
        "cpu-time",
        "CPU time",
        "The objective is included, and training is not. These depend on the machine and the "
        "batch, and enter no other figure.",
        [("method", ""), ("ms per run", ",.2f"), ("microseconds per evaluation", ",.3f")],
        rows,
    )


def agent_table(aligned: AlignedResults) -> Table:
    rows = []
    for name, about in aligned.results.about.items():
        if config := about.training.get("config"):
            problems = spell_problems(about.training["trained_on"])
            per_dim = " to ".join(f"{each:,}" for each in config.get("budget_per_dim", ()))
            budget = f"{per_dim} per dimension" if per_dim else f"{config['budget']:,}"
            settings = [config["agent"], config["env"], budget, config["seed"]]
            rows.append([name, *settings, about.training["steps"], problems or "not recorded"])
    return Table(
        "agents",
        "Agents",
        "Steps are those of the tested checkpoint.",
        [("method", ""), ("agent", ""), ("environment", ""), ("training budget", ""),
         ("training seed", "d"), ("steps", ","), ("trained on", "")],
        rows,
    )  # fmt: skip


def missing_table(aligned: AlignedResults) -> Table:
    return Table(
        "missing",
        "Missing runs",
        "Runs that another method has and this one lacks.",
        [("method", ""), ("problem", ""), ("seeds", "")],
        [[gap.method, gap.problem, " ".join(map(str, gap.seeds))] for gap in aligned.gaps],
    )


def rating_table(ratings: Sequence[Rating]) -> Table:
    columns = [("method", ""), ("Elo", ".0f"), ("95% low", ".0f"), ("95% high", ".0f")]
    rows = [[each.method, each.rating, each.low, each.high] for each in ratings]
    return Table("ratings", "Ratings", "", columns, rows)
