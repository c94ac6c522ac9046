"""The tables that sum a comparison up."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from metaopt.evaluation import statistics
from metaopt.evaluation.intervals import Interval, allow_for_unseen, bootstrap_intervals
from metaopt.evaluation.study import Study
from metaopt.evaluation.verdict import Finding, cases_by_exposure, judge, verdict
from metaopt.objectives.problem import TARGET_ERROR
from metaopt.reports.table import Table
from metaopt.storage.provenance import spell_problems

_INTERVAL = [("95% low", ".2f"), ("95% high", ".2f")]


def score_table(study: Study, names: Sequence[str]) -> Table:
    names = study.ranked(names)
    intervals = bootstrap_intervals([study.run_scores(name) for name in names], study.sampling)
    known, rows = study.with_optimum, []
    is_mixed = study.is_ranked and not study.best_seen.all()
    for name, (mean, low, high) in zip(names, intervals, strict=True):
        rounding = statistics.LOG_ROUNDING / 2 * (mean > np.log10(TARGET_ERROR))
        score = Interval(mean, min(low, mean - rounding), max(high, mean + rounding))
        score = allow_for_unseen(score, study.problems, 0, 1) if study.is_ranked else score
        rows.append([
            name, *score, statistics.success_rate(known.errors(name)),
            statistics.mean_area_over_curve(known, name), study.column(name, "evaluations").mean(),
            *([known.score(name)] if is_mixed else []),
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


def control_table(study: Study) -> Table:
    """Of the constant actions, the other tables show only the best."""
    controls = [name for name, entrant in study.entrants.items() if entrant.agent]
    if not controls:
        return Table("controls", "", "", [], [])
    table = score_table(study, controls)
    caption = "A constant's parameters are in percent of their range."
    return replace(table, name="controls", title="All controls", caption=caption)


def verdict_table(study: Study) -> Table:
    def row(finding: Finding, tested_on: str) -> list:
        figures = finding.gain, finding.low, finding.high
        return [finding.method, tested_on, finding.rival, *figures, finding.outcome, finding.unit]

    rows = []
    if len(study.named("agent")) == 0:
        rows = [row(finding, "all") for finding in verdict(study)]
    for agent in study.named("agent"):
        labelled = cases_by_exposure(study, agent)
        parts = {label: study.on(cases) for label, cases in labelled.items()}
        for label, part in (({"all": study} if len(parts) > 1 else {}) | parts).items():
            rows += [row(finding, label) for finding in judge(part, agent)]
    return Table(
        "verdict",
        "Gains, by how new the problems are",
        "The gain is the rival's score less the method's, in decades. Against the best constant "
        "action or baseline, the lower end holds for every one of them."
        + study.is_ranked * " Where an optimum is unknown, the gain is a share: the chance that a "
        "run of the method beats a run of the rival, less one half.",
        [("method", ""), ("tested on", ""), ("rival", ""), ("gain", "+.2f"), *_INTERVAL,
         ("verdict", ""), ("unit", "")],
        rows,
    )  # fmt: skip


def rank_table(study: Study) -> Table:
    test = statistics.friedman(statistics.function_standings(study, study.shown))
    caption = "Methods are ranked on each function by their score there; 1 is the best."
    if study.is_ranked:
        caption += (
            " Without a known optimum, they are ranked by how often their runs beat the others'."
        )
    if not math.isnan(test.p_value):
        caption += (
            f" Friedman's test gives p = {test.p_value:.2g}. Nemenyi's critical difference at 5% "
            f"is {test.critical_difference:.2f}, and counts only if p is below 0.05."
        )
    rows = sorted(zip(study.shown, test.mean_ranks, strict=True), key=lambda row: row[1])
    return Table("ranks", "Mean ranks", caption, [("method", ""), ("mean rank", ".2f")], rows)


def best_baseline_table(study: Study) -> Table:
    rows = []
    if baselines := study.ranked(study.named("baseline")):
        winners, score = statistics.per_function_best(study, baselines)
        rows = [
            ["single best", baselines[0], study.score(baselines[0])],
            ["best per function", f"{len(set(winners))} of {len(baselines)}", score],
        ]
        for (function, cases), winner in zip(study.functions.items(), winners, strict=True):
            rows.append([function, winner, study.run_scores(winner)[:, cases].mean()])
    return Table(
        "best-baselines",
        "The best baselines",
        "Picked with hindsight on these runs, which favours the baselines.",
        [("on", ""), ("baseline", ""), ("score", ".2f")],
        rows,
    )


def time_table(study: Study) -> Table:
    rows = []
    for name, entrant in study.entrants.items():
        if not np.isnan(seconds := study.results.seconds[entrant.rows].mean()):
            rows.append(
                [name, 1e3 * seconds, 1e6 * seconds / study.column(name, "evaluations").mean()]
            )
    return Table(
        "cpu-time",
        "CPU time",
        "The objective is included, and training is not. These depend on the machine and the "
        "batch, and enter no other figure.",
        [("method", ""), ("ms per run", ",.2f"), ("microseconds per evaluation", ",.3f")],
        rows,
    )


def missing_table(study: Study) -> Table:
    return Table(
        "missing",
        "Missing runs",
        "Runs that another method has and this one lacks.",
        [("method", ""), ("problem", ""), ("seeds", "")],
        [[gap.method, gap.problem, " ".join(map(str, gap.seeds))] for gap in study.gaps],
    )


def agent_table(study: Study) -> Table:
    rows = []
    for name, about in study.results.about.items():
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
