"""A table, and its forms as CSV, plain text, Markdown and LaTeX."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metaopt.files.csv_files import write_csv
from metaopt.files.folders import write_whole

_LATEX = {character: f"\\{character}" for character in "&%$#{}"} | {
    "_": r"\textunderscore{}", "\\": r"\textbackslash{}", "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}",
    "[": "{[}", "]": "{]}", "*": "{*}", "`": r"\textasciigrave{}", "'": "'{}",
    '"': r'\texttt{"}', "±": r"$\pm$", "−": "$-$", "÷": r"$\div$",
}  # fmt: skip
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0303\u0308\u030a\u030c]|[cC]\u0327")  # known to pdfLaTeX
# A code point stands in wherever the engine or the font lacks a character.
_ANY_CHARACTER = (
    r'\providecommand{\anychar}[2]{\ifdefined\Umathcode\iffontchar\font"#1 #2\else[U+#1]\fi'
    r"\else[U+#1]\fi}"
)
_MOST_ROWS_IN_A_TABULAR = 30


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    caption: str
    columns: Sequence[tuple[str, str]]  # a heading and a number format; text has none
    rows: Sequence[Sequence[Any]]
    most_columns: int = 99  # LaTeX repeats the first column in front of this many others

    @property
    def headings(self) -> list[str]:
        return [heading for heading, _ in self.columns]

    @property
    def is_number(self) -> list[bool]:
        return [bool(form) for _, form in self.columns]

    def cells(self) -> list[list[str]]:
        return [
            [_cell(value, form) for value, (_, form) in zip(row, self.columns, strict=True)]
            for row in self.rows
        ]


def _cell(value: Any, form: str) -> str:
    if isinstance(value, str):
        return value
    return "n/a" if math.isnan(value) else format(value, form)


def write_tables(tables: Sequence[Table], folder: Path) -> None:
    for table in tables:
        write_csv(folder / f"{table.name}.csv", [table.headings, *table.rows])
        write_whole(folder / f"{table.name}.md", as_markdown(table))
        write_whole(folder / f"{table.name}.tex", as_latex(table))
    write_whole(folder / "all.tex", latex_document(tables))


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def as_text(table: Table) -> str:
    rows = [table.headings, *table.cells()]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def pad(cell: str, width: int, is_number: bool) -> str:
        space = " " * (width - _width(cell))
        return space + cell if is_number else cell + space

    return "\n".join("  ".join(map(pad, row, widths, table.is_number)).rstrip() for row in rows)


def as_markdown(table: Table) -> str:
    def line(row: Sequence[str]) -> str:
        return "| " + " | ".join(re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", c) for c in row) + " |\n"

    rule = ["---:" if is_number else "---" for is_number in table.is_number]
    return "".join(map(line, [table.headings, rule, *table.cells()]))


def latex_text(text: str) -> str:
    def escape(letter: str) -> str:
        if letter in _LATEX:
            return _LATEX[letter]
        is_latin = ord(letter) < 0x180 and _ACCENTED.fullmatch(unicodedata.normalize("NFD", letter))
        return (
            letter if letter.isascii() or is_latin else rf"\anychar{{{ord(letter):X}}}{{{letter}}}"
        )

    return re.sub("-(?=-)", "-{}", "".join(map(escape, text)))


def as_latex(table: Table) -> str:
    """Needs booktabs, and longtable for more than 30 rows."""
    kind = "tabular" if len(table.rows) <= _MOST_ROWS_IN_A_TABULAR else "longtable"
    rows, is_number, parts = [table.headings, *table.cells()], table.is_number, []

    def cell(row: list[str], k: int) -> str:
        return latex_text(re.sub("^-", "−", row[k]) if is_number[k] else row[k])

    for first in range(1, len(is_number), table.most_columns):
        picks = [0, *range(len(is_number))[first : first + table.most_columns]]
        head, *body = (" & ".join(cell(row, k) for k in picks) + r" \\" for row in rows)
        alignment = "".join("r" if is_number[k] else "l" for k in picks)
        rule = r"\midrule" + r" \endhead" * (kind == "longtable")
        lines = [rf"\begin{{{kind}}}{{{alignment}}}", r"\toprule", head, rule, *body]
        parts.append("\n".join([*lines, r"\bottomrule", rf"\end{{{kind}}}"]))
    text = "\n\n\\medskip\n".join(parts) + "\n"
    return f"{_ANY_CHARACTER}%\n{text}" if r"\anychar" in text else text


def latex_document(tables: Sequence[Table]) -> str:
    """A document that inputs each table's file from its own folder."""
    sections = (
        f"\\section*{{{latex_text(table.title)}}}\n{latex_text(table.caption)}\n\n"
        f"\\nopagebreak\\medskip\n{{\\small\\input{{{table.name}.tex}}}}\n\n"
        for table in tables
    )
    return _document("booktabs,longtable", "".join(sections))


def latex_figures(captions: Mapping[str, str]) -> str:
    """A document with each figure's PDF file, by its name, and its caption."""
    figures = (
        "\\begin{figure}\n\\centering\n"
        f"\\includegraphics[width=\\linewidth,height=0.7\\textheight,keepaspectratio]{{{name}.pdf}}\n"
        f"\\caption{{{latex_text(caption)}}}\n\\end{{figure}}\n\\clearpage\n\n"
        for name, caption in captions.items()
    )
    return _document("graphicx", "".join(figures))


def _document(packages: str, body: str) -> str:
    return (
        "\\documentclass{article}\n\\usepackage[landscape,margin=15mm]{geometry}\n"
        f"\\usepackage{{{packages}}}\n\\setlength{{\\parindent}}{{0pt}}\n{_ANY_CHARACTER}\n"
        f"\\begin{{document}}\n{body}\\end{{document}}\n"
    )
