"""An experiment's report: its variants against the base, and each training set on each test set."""

import base64
import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metaopt.files.folders import REPORT_FILE, SUMMARY_FILE, slug, write_whole
from metaopt.reports import layout, narrative
from metaopt.reports.generalisation import gap_table, trained_on, training_scores
from metaopt.reports.style import label_axes, label_rows, numbered_style, row_places
from metaopt.reports.table_formats import Table, as_text, write_tables
from metaopt.reports.tables import verdict_table
from metaopt.reports.writer import write_page, write_report
from metaopt.results.aligned import AlignedResults
from metaopt.results.intervals import ALPHA, Interval, allow_for_unseen, t_interval
from metaopt.results.results import Results
from metaopt.results.statistics import holm
from metaopt.results.verdict import p_value, versus

Tests = Mapping[str, AlignedResults]  # by the test set's name
Levels = Mapping[str, Mapping[str, str]]  # by variant, then factor; the base comes first

_WRITTEN_ANEW = ("tests", "tables", "figures")
_FIGURE = "Each score with its 95% interval. Small dots are training seeds. The base is on top."


def write_experiment(
    results: Mapping[str, Results],
    variants: Sequence[tuple[str, dict[str, str], str]],
    tuned: Sequence[Sequence[Any]],
    folder: Path,
) -> None:
    """`variants` has each one's first method, its levels and its folders. The page has no dates."""
    tests = {name: AlignedResults.of(each) for name, each in results.items()}
    groups = {group.members[0]: name for name, group in next(iter(tests.values())).groups.items()}
    levels = {groups[first]: each for first, each, _ in variants}
    folders = [(groups[first], place) for first, _, place in variants]
    tables = [
        ablation_table(tests, levels),
        transfer_table(tests, levels, {row[0]: (row[1], min(row[3:5])) for row in tuned}),
        _joined({name: verdict_table(each) for name, each in tests.items()}),
        _joined({name: gap_table(each) for name, each in tests.items()}),
        Table("tuned", "Tuned baselines",
              "Each was tuned on training instances. The scores are on validation instances, and "
              "the defaults stay if the tuning does not beat them there. A problem without other "
              "instances is itself tuned on, with other seeds.",
              [("method", ""), ("tuned on", ""), ("budget", ",d"), ("defaults", ".2f"),
               ("tuned", ".2f"), ("parameters", "")], tuned),
        Table("trainings", "Trainings", "", [("method", ""), ("folders", "")], folders),
    ]  # fmt: skip
    tables = [table for table in tables if table.rows]
    (folder / REPORT_FILE).unlink(missing_ok=True)
    for name in (name for name in _WRITTEN_ANEW if (folder / name).is_dir()):
        shutil.rmtree(folder / name)
    links = {name: f"tests/{slug(number, name)}" for number, name in enumerate(tests, 1)}
    for name, each in results.items():
        each.save(folder / links[name])
        write_report(each, folder / links[name])
    write_tables(tables, folder / "tables")
    png = base64.b64encode(_draw_scores(tests, [*levels], folder / "figures")).decode()
    texts = (f"{table.title}\n{as_text(table)}\n" for table in tables[:2])
    write_whole(folder / SUMMARY_FILE, "\n".join(texts))
    write_page(
        folder,
        "experiment.html",
        tables={table.name: table for table in tables},
        figures={"Ablation": [{"title": "Scores", "caption": _FIGURE, "png": png}]},
        tests=[
            (name, links[name], narrative.scope(each), narrative.caveats(each))
            for name, each in tests.items()
        ],
    )


def _score(aligned: AlignedResults, name: str) -> Interval:
    interval = t_interval(aligned.run_scores(name), aligned.sampling)
    return allow_for_unseen(interval, aligned.problems, 0, 1) if aligned.is_ranked else interval


def ablation_table(tests: Tests, levels: Levels) -> Table:
    (base, *others), rows = levels, list[list[Any]]()
    for test, aligned in tests.items():
        has_seeds = len(aligned.groups[base].members) > 1
        p_values = holm([p_value(aligned, name, base) for name in others]).tolist()
        for name, p in zip(levels, [math.nan, *p_values], strict=True):
            compared: list[Any] = ["", "", "", "", "the base"]
            if name != base:
                found = versus(aligned, name, base)
                outcome = found.outcome if p < ALPHA else "not distinguishable"
                judged = [p, outcome] if has_seeds else [math.nan, "needs more seeds"]
                compared = [found.gain, found.low, found.high, *judged]
            rows.append(
                [test, *levels[name].values(), *map(float, _score(aligned, name)), *compared]
            )
    seeds = len(aligned.groups[base].members)
    covered = f"the {seeds} training seeds, and " * (seeds > 1) + "other instances and runs"
    return Table(
        "ablation",
        "Ablation",
        f"Lower scores are better. The gain is the base's score less the variant's. Intervals "
        f"cover {covered} of these functions. The p-values are of the same paired test, with "
        "Holm's correction for the variants on one test set."
        + any(each.is_ranked for each in tests.values())
        * " Where an optimum is unknown, a score is a rank, and a gain is the chance that a run "
        "beats one of the base's, less one half.",
        [("test", ""), *((factor, "") for factor in levels[base]), ("score", ".2f"),
         ("95% low", ".2f"), ("95% high", ".2f"), ("gain", "+.2f"), ("gain low", "+.2f"),
         ("gain high", "+.2f"), ("Holm's p", ".2g"), ("verdict", "")],
        rows,
    )  # fmt: skip


def transfer_table(tests: Tests, levels: Levels, tuned: Mapping[str, tuple[str, float]]) -> Table:
    first, rows = next(iter(tests.values())), []
    others = [
        name for name, group in first.groups.items() if name not in levels and not group.agent
    ]
    for name in [*levels, *others]:
        training = tuned.get(name, ("", math.nan))
        if name in levels:
            training = trained_on(first, name), training_scores(first, name)[0]
        rows.append([name, *training, *(each.score(name) for each in tests.values())])
    return Table(
        "training-against-test",
        "Training set against test set",
        "Scores, lower being better. Training is on validation instances of the method's own "
        "training set. Sets differ in difficulty, so compare within a column.",
        [("method", ""), ("trained on", ""), ("training", ".2f"), *((n, ".2f") for n in tests)],
        rows,
    )


def _joined(tables: Mapping[str, Table]) -> Table:
    """One table from each test set's."""
    fullest = max(tables.values(), key=lambda table: len(table.caption))
    rows = [[test, *row] for test, table in tables.items() for row in table.rows]
    return replace(fullest, columns=[("test", ""), *fullest.columns], rows=rows)


@layout.default_style()
def _draw_scores(tests: Tests, names: Sequence[str], folder: Path) -> bytes:
    figure, axes = layout.grid([*tests], 3)
    rows = row_places(names)
    figure.set_figheight(math.ceil(len(tests) / 3) * (1.1 + 0.3 * rows[-1]))
    for number, (ax, aligned) in enumerate(zip(axes, tests.values(), strict=True)):
        for row, name in zip(rows, names, strict=True):
            style, score = numbered_style(int(name == names[0]), "agent"), _score(aligned, name)
            seeds = aligned.run_scores(name).mean(axis=1)
            ax.plot(seeds, np.full(len(seeds), row + 0.22), ".", color="#777777", markersize=4)
            ax.plot([score.low, score.high], [row, row], color=style["color"])
            ax.plot(score.mean, row, "o", color=style["color"])
        label_rows(ax, names)
        ax.tick_params(labelleft=number % 3 == 0)
        label_axes(ax, "score", "")
    return layout.save(figure, folder, "ablation")
