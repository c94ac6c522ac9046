"""Writes a report's files: tables, figures, the IOHprofiler export and the page."""

import base64
import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import jinja2

from metaopt.evaluation.study import Study
from metaopt.reading import PathLike
from metaopt.reports import function_tables, narrative, overall_tables, sheets
from metaopt.reports.figures import draw_figures
from metaopt.reports.iohprofiler import write_iohprofiler
from metaopt.reports.table import Table, as_latex, as_markdown, latex_document
from metaopt.storage.csv_text import write_csv
from metaopt.storage.files import REPORT_FILE, write_whole
from metaopt.storage.provenance import describe_job, spell_problems


def _make_tables(study: Study) -> list[Table]:
    tests = function_tables.run_rank_tests(study)
    made = (
        overall_tables.score_table(study, study.shown),
        overall_tables.verdict_table(study),
        function_tables.win_table(tests),
        overall_tables.rank_table(study),
        overall_tables.control_table(study),
        overall_tables.best_baseline_table(study),
        function_tables.error_table(study, tests),
        function_tables.function_table(study),
        function_tables.best_seen_table(study),
        function_tables.rank_test_table(tests),
        overall_tables.time_table(study),
        overall_tables.agent_table(study),
        overall_tables.missing_table(study),
    )
    return [table for table in made if table.rows]


def _write_tables(made: Sequence[Table], folder: Path) -> None:
    for table in made:
        write_csv(folder / f"{table.name}.csv", [table.headings, *table.rows])
        write_whole(folder / f"{table.name}.md", as_markdown(table))
        write_whole(folder / f"{table.name}.tex", as_latex(table))
    write_whole(folder / "all.tex", latex_document(made))


@sheets.own_style()
def _write_figures(study: Study, folder: Path) -> dict[str, list[dict[str, str]]]:
    """Returns what the page shows of them, by section."""
    sections = defaultdict(list)
    for sheet in draw_figures(study):
        png = base64.b64encode(sheets.save(sheet.figure, folder, sheet.name)).decode()
        sections[sheet.section].append({"title": sheet.title, "caption": sheet.caption, "png": png})
    return sections


def write_report(study: Study, out: PathLike) -> None:
    folder, made = Path(out), _make_tables(study)
    _write_tables(made, folder / "tables")
    write_iohprofiler(study.results, folder / "iohprofiler")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("metaopt.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = environment.get_template("report.html").render(
        scope=narrative.scope(study),
        judgements=narrative.judgements(study),
        caveats=narrative.caveats(study),
        tables={table.name: table for table in made},
        figures=_write_figures(study, folder / "figures"),
        jobs=study.results.jobs,
        writer=describe_job(),
        spell_problems=spell_problems,
        as_json=lambda value: json.dumps(value, ensure_ascii=False),
    )
    write_whole(folder / REPORT_FILE, page)
