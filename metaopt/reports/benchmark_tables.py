"""The tables that COCO and the CEC competitions prescribe."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from metaopt.engine.ledger import TARGETS, log_error
from metaopt.objectives.suites import split_label
from metaopt.reports.table_formats import Table
from metaopt.results.aligned import AlignedResults, target_count
from metaopt.results.competitions import cec2021_scores, cec2022_scores
from metaopt.results.results import TIMES
from metaopt.results.runtimes import TABLE_TARGETS, runtimes


def benchmark_tables(aligned: AlignedResults) -> Iterator[Table]:
    yield from (coco_table(aligned), ert_table(aligned), share_table(aligned))
    yield from cec_rankings(aligned)
    yield complexity_table(aligned)


def coco_table(aligned: AlignedResults) -> Table:
    """For the suites whose scores alone would not tell how COCO judges them."""
    rows, suites = [], aligned.cases["suite"]
    for suite in np.unique(suites[~aligned.best_seen]).tolist():
        part = aligned.on(np.flatnonzero((suites == suite) & ~aligned.best_seen))
        is_noisy = not np.isnan(
            aligned.results.best_sample[aligned.results.runs["suite"] == suite]
        ).all()
        is_wider = is_noisy or suite.endswith(("-mixint", "-constrained", "-largescale"))
        for name in part.ranked(aligned.shown) if is_wider else ():
            samples = part.best_samples(name)
            share = (samples[..., None] <= TARGETS)[:, part.counted_targets].mean()
            rows.append([suite, name, part.score(name), log_error(samples).mean(), share])
    return Table(
        "coco",
        "As COCO judges them",
        "The score is of the point that a method returns. The best sample is the mean log10 of the "
        "lowest true error of any point that it evaluated, which under noise may be luck. The "
        "share is of the targets that this reached: 51, or under constraints 41, down to 1e-6.",
        [("suite", ""), ("method", ""), ("score", ".2f"), ("best sample", ".2f"), ("share", ".3f")],
        rows,
    )


def ert_table(aligned: AlignedResults) -> Table:
    by_method = {name: runtimes(aligned, name) for name in aligned.listed}
    targets = [f"1e{round(math.log10(each))}" for each in TABLE_TARGETS]
    return Table(
        "ert",
        "Expected running times",
        "The evaluations that all of a method's runs spent until they reached an error or ended, "
        "divided by the number that reached it. Each run counts in full, whatever its budget. "
        "Solved runs reached 1e-8. A method without curves has no times but to that.",
        [("function", ""), ("method", ""), *((each, ",.0f") for each in targets),
         ("solved", ",d"), ("runs", ",d")],
        [
            [function, name, *each.expected(), each.successes, len(each.spent)]
            for function in aligned.functions
            for name, found in by_method.items()
            if (each := found.get(function))
        ],
    )  # fmt: skip


def share_table(aligned: AlignedResults) -> Table:
    parts = defaultdict(list)
    for name in aligned.listed:
        for function, each in runtimes(aligned, name).items():
            parts[each.dim, name].append((each, target_count(function)))
    most = max((each.budget / each.dim for part in parts.values() for each, _ in part), default=1)
    steps = [10**k for k in range(1, int(math.log10(most) + 1e-9) + 1)]
    rows = [
        [
            name, dim, len(part), sum(len(each.spent) for each, _ in part),
            max(e.budget for e, _ in part),
            *(np.mean([e.share(n, step * dim) for e, n in part]) for step in [*steps, math.inf]),
        ]
        for (dim, name), part in sorted(parts.items(), key=lambda pair: pair[0][0])
    ]  # fmt: skip
    return Table(
        "shares",
        "Shares of targets",
        "The share of COCO's targets that all of a method's runs reached within so many "
        "evaluations, where D is the dimension. Functions weigh alike, so compare only rows that "
        "have as many. The last column alone depends on each method's own budget.",
        [("method", ""), ("D", "d"), ("functions", ",d"), ("runs", ",d"), ("budget", ",d"),
         *((f"{step:,} D", ".3f") for step in steps), ("at its end", ".3f")],
        rows,
    )  # fmt: skip


def cec_rankings(aligned: AlignedResults) -> Iterator[Table]:
    names = [name for name in aligned.shown if not aligned.groups[name].agent]
    suites, codes = np.unique(aligned.cases["suite"], return_inverse=True)
    families = np.array([split_label(each)[0] for each in suites.tolist()])[codes]
    rules = (
        " Controls take no part. The competition had 30 runs on instance 0, with 200,000 "
        "evaluations in 10-D and 1,000,000 in 20-D."
    )
    for family, score, caption, columns in (
        ("cec2021", cec2021_scores,
         "SNE sums each method's best error over the worst method's best, and SR its ranks by the "
         "mean error. The lowest of each earns 50 points, and the others in proportion.",
         [("SNE", ".2f"), ("SR", ".2f"), ("score 1", ".2f"), ("score 2", ".2f"), ("score", ".2f")]),
        ("cec2022", cec2022_scores,
         "The score counts how often a method's run beats another method's on the same problem: "
         "by reaching 1e-8 sooner, or else by its final error. Ties count half.",
         [("score", ",.1f")]),
    ):  # fmt: skip
        if len(cases := np.flatnonzero((families == family) & ~aligned.best_seen)):
            scores = score(aligned.on(cases), names).reshape(len(names), -1).round(9)
            rows: list[list] = [
                [name, 1 + np.count_nonzero(scores[:, -1] > figures[-1]), *figures]
                for name, figures in zip(names, scores, strict=True)
            ]
            title, columns = f"The ranking of {family.upper()}", [("rank", "d"), *columns]
            rows.sort(key=lambda row: row[1])
            yield Table(
                f"{family}-ranking", title, caption + rules, [("method", ""), *columns], rows
            )


def complexity_table(aligned: AlignedResults) -> Table:
    rows = []
    for name in aligned.shown:
        traces = [aligned.results.traces.get(each, {}) for each in aligned.groups[name].members]
        for key in sorted({key for trace in traces for key in trace if key.startswith(TIMES)}):
            t0, t1, t2 = np.mean([trace[key] for trace in traces if key in trace], axis=0)
            ratio = (t2 - t1) / t0 if t0 else math.nan
            rows.append([key.removeprefix(TIMES), name, t0, t1, t2, ratio])
    return Table(
        "cec-times",
        "Algorithm complexity, as CEC measures it",
        "In CPU seconds. T0 is of the competition's loop of arithmetic, and T1 of 200,000 "
        "evaluations of the function. T2 is of five extra runs on it, which keep to the "
        "comparison's budget, scaled to 200,000 evaluations.",
        [("function", ""), ("method", ""), *((each, ".3g") for each in ("T0", "T1", "T2")),
         ("(T2 − T1) / T0", ",.1f")],
        sorted(rows, key=lambda row: row[0]),
    )  # fmt: skip
