"""CSV files as spreadsheets and other tools save them."""

import csv
import io
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import metaopt
from metaopt import InputError
from metaopt.inputs.text_files import read_text
from metaopt.training.logs import read_history

HEADER = "method,suite,function,instance,dim,seed,budget,evaluations,best,error\n"
ROW = "de,bbob,1,2,10,3,2000,1500,80.5,0.25\n"
RUN = ("de", "bbob", 1, 2, 10, 3, 2000, 1500, 80.5, 0.25)
RUNS = [
    ("l-shade", "ma-bbob", 1, 2, 10, 3, 20_000, 1_500, -1234.5, 1.234),
    ("mi método", "cec2021-011", 2, 1_001, 20, 0, 20_000, 20_000, 1234567.25, 2.5e-07),
]
MARKS = {"plain": (".", ""), "english": (".", ","), "german": (",", "."), "french": (",", "\u202f")}
MARKS |= {"comma": (",", ""), "swiss": (".", "’")}


def read(folder, text, name="runs.csv"):
    (folder / name).write_bytes(text.encode())
    return metaopt.load_results(folder / name)


def saved(rows, delimiter, marks, is_messy):
    """As a spreadsheet would. A messy file has every other habit at once."""
    decimal, thousands = MARKS[marks]
    table = str.maketrans({".": decimal, ",": thousands})
    rows = [[c if isinstance(c, str) else f"{c:,}".translate(table) for c in row] for row in rows]
    if is_messy:
        header, *rows = ([*row[::-1], "", ""] for row in rows)
        header = [f" {name.upper()} " for name in header]
        rows = [['Results, 5" plots; all'], [], header, [""] * 4, *rows, [""] * len(header), [" "]]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\r\n" if is_messy else "\n").writerows(
        rows
    )
    return f"\ufeffsep={delimiter}\r\n" * is_messy + text.getvalue()


@pytest.mark.parametrize(("delimiter", "marks"), list(itertools.product(",;\t|", MARKS)))
@pytest.mark.parametrize("is_messy", [False, True])
def test_every_combination_of_habits_gives_the_same_runs(tmp_path, delimiter, marks, is_messy):
    text = saved([HEADER.strip().split(","), *RUNS], delimiter, marks, is_messy)
    assert read(tmp_path, text, "mes résultats.CSV").runs.tolist() == RUNS


@pytest.mark.parametrize(
    "text",
    [
        (HEADER + ROW).replace("\n", "\r"),
        "\n" * 500 + HEADER + ROW.strip(),
        "# " + HEADER + ROW,
        'An "open quote\n' + HEADER + ROW.replace("bbob", " BBOB ") + "\ufeff" + HEADER.title(),
        HEADER + "de,bbob,1.0,2,10,3,2e3,1500.00,80.5,2.5E-1\n",
        HEADER + ROW.replace("2000", "2_000"),
        (HEADER + ROW).replace(",", ";").replace(".", ",").replace("2000", "2,00E+03"),
        "final error,note," + HEADER.replace(",error", "") + "0.25,x," + ROW.replace(",0.25", ""),
        HEADER.replace("\n", ",,\n") + ROW.replace("\n", ",,rerun this\n"),
        "," + HEADER + "0," + ROW,
        HEADER + ",,,,,,evals,evals,[-],[-]\n" + ROW + "Total:,,,,,,2000,1500,,0.25\n",
        (HEADER + ROW).replace(",", ";").replace("error\n", "error;time (s, wall)\n"),
        HEADER.replace("\n", ",this; that\n") + ROW,
    ],
)
def test_other_forms(tmp_path, text):
    assert read(tmp_path, text).runs.tolist() == [RUN]


@pytest.mark.parametrize(
    ("delimiter", "best", "error", "expected"),
    [
        (",", "80", "1.234", 1.234),
        (";", "80", "1,234", 1.234),
        (";", "80.5", "1.234", 1.234),
        (";", "80,5", "1.234", 1234),
        ("\t", "80,5", "1,234", 1.234),
        ("\t", "80.5", "1,234", 1234),
        (";", "80", "1.234", None),
        ("\t", "80", "1,234", None),
        (",", "80", '"1,234"', None),
    ],
)
def test_the_other_numbers_decide_what_a_mark_means(tmp_path, delimiter, best, error, expected):
    start = (HEADER + ROW.removesuffix("80.5,0.25\n")).replace(",", delimiter)
    text = f"{start}{best}{delimiter}{error}\n"
    if expected is None:
        with pytest.raises(InputError, match=r"runs\.csv: line 2: error is .* decimals or thous"):
            read(tmp_path, text)
    else:
        assert read(tmp_path, text).runs["error"].tolist() == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: these columns are missing"),
        (
            "Title\n" + HEADER.replace("seed", "sead") + ROW,
            "line 2: these columns are missing: seed",
        ),
        ("Dim," + HEADER + "5," + ROW, "line 1: the column dim appears twice"),
        (HEADER, "holds no runs"),
        (
            HEADER + "\n" + ROW.replace("2000", "2.000"),
            "line 3: budget is '2.000', where '.' could",
        ),
        (HEADER + ROW.replace("2000", "2000.5"), "line 2: budget must be a whole number"),
        (HEADER + ROW.replace("2000", "2e13"), "line 2: budget must be from 1 to"),
        (HEADER + ROW.replace(",3,", ",4.61169E+18,"), "line 2: seed is .* lost digits"),
        (HEADER + ROW.replace("0.25", "nan"), "line 2: error must be"),
        (HEADER + ROW.replace("0.25", "-4"), "line 2: error must be"),
        (HEADER + ROW.replace("0.25", '"1,2,3"'), "line 2: error must be a number"),
        (HEADER + ROW.replace("0.25", "0,25"), "line 2: expected 10 cells, not 11"),
        (HEADER.replace("\n", ",,\n") + ROW.replace(".", ","), "line 2: expected 10 cells, not 12"),
        (HEADER + ROW + ROW[:20], "line 3: expected 10 cells"),
        (HEADER + '"' + ROW + ROW, "line 2: expected 10 cells, not 1"),
        (HEADER + ROW.removeprefix("de"), "line 2: method is empty"),
        (HEADER + ROW + ",,,,,,2000,1500,,0.25", "line 3: .* a row of totals or of units"),
        (HEADER + ROW.replace("de", "mean").replace("0.25", ""), "line 2: error must be"),
        (HEADER.replace(",", ";", 3) + ROW, "line 1: .* one delimiter"),
    ],
)
def test_a_fault_is_given_its_file_line_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"runs\.csv:? {message}"):
        read(tmp_path, text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("name", ["é", "Müller", "año", "µ-CMA", "5 €", "Ã é", "coding: utf-8 é"])
def test_accents_in_each_encoding_that_windows_saves(tmp_path, encoding, name):
    text = HEADER + ROW.replace("de", name).replace("2000", "2\xa0000")
    mark = "\ufeff" * (encoding == "utf-16-be")
    (tmp_path / "runs.csv").write_bytes((mark + text).encode(encoding))
    assert metaopt.load_results(tmp_path / "runs.csv").runs.tolist() == [(name, *RUN[1:])]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_joined_from_two_encodings_is_refused(tmp_path, encoding):
    text = HEADER + ROW.replace("de", "méthode")
    (tmp_path / "runs.csv").write_bytes(text.encode(encoding) + text.encode("cp1252"))
    with pytest.raises(InputError, match="mixes UTF-8 with another encoding"):
        metaopt.load_results(tmp_path / "runs.csv")


def test_padding_and_commas_in_a_name_are_no_delimiter(tmp_path):
    assert read(tmp_path, (HEADER + ROW).replace(",", ";\t")).runs.tolist() == [RUN]
    text = f"{'a,' * 9}z;{HEADER.replace(',', ';')};{ROW.replace(',', ';')}"
    assert read(tmp_path, text).runs.tolist() == [RUN]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff"), max_size=30))
@settings(derandomize=True, deadline=None)
def test_utf_8_is_never_read_as_something_else(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "any.txt").write_bytes(text.encode())
    assert read_text(path) == text


def test_a_workbook_is_refused_as_not_text(tmp_path):
    with pytest.raises(InputError, match=r"runs\.csv: it is not text"):
        read(tmp_path, "PK\x03\x04\x14\0\x06\0")


def test_names_merge_whatever_their_spelling(tmp_path):
    def rows(seed, *names):
        return HEADER + "".join(f"{name},1,1,2,{seed},9,9,1,1\n" for name in names)

    first = read(tmp_path, rows(0, "L-Shade,Mon-Bol", "Zoé,ma-bbob"))
    second = read(tmp_path, rows(1, "l_shade,mon_bol", "ZOE\u0301,MA_BBOB", "zoé/random,ma-bbob"))
    merged = metaopt.load_results([first, second])
    assert merged.methods == ["L-Shade", "Zoé", "Zoé/random"]
    assert merged.runs["suite"].tolist() == ["Mon-Bol", "ma-bbob"] * 2 + ["ma-bbob"]
    assert "l_shade as L-Shade" in merged.notes[0]


@pytest.fixture
def job(tmp_path):
    results = metaopt.compare(["l-shade"], "bbob:f1,2,8:i1:d2", 900, runs=2, progress=False)
    (folder := tmp_path / "mon dossier é").mkdir()
    results.save(folder)
    return folder, results


def test_a_folder_keeps_its_curves_after_a_spreadsheet_has_saved_its_runs(job):
    def short(value):
        return f"{value:.2E}".replace(".", ",")

    folder, results = job
    rows = [
        [method.upper().replace("-", "_"), suite.upper(), *numbers, short(best), short(error)]
        for method, suite, *numbers, best, error in results.runs.tolist()
    ]
    text = saved([HEADER.strip().split(","), *rows], ";", "comma", is_messy=True)
    bare = read(folder, text)
    assert bare.runs["error"].tolist() != results.runs["error"].tolist()
    for again in (metaopt.load_results(folder), metaopt.load_results(bare, folder)):
        assert again.runs.tolist() == results.runs.tolist()
        assert np.array_equal(again.curves, results.curves)


def test_a_changed_error_does_not_pass_for_a_rounded_one(job):
    folder, results = job
    *start, error = max(results.runs.tolist(), key=lambda run: run[-1])
    read(folder, HEADER + ",".join(map(str, [*start, f"{1.02 * error:.2E}"])))
    with pytest.raises(InputError, match="differs from curves"):
        metaopt.load_results(folder)


def test_training_logs_are_read_alike_and_a_bad_one_costs_only_its_curve(tmp_path):
    rows = [["steps", "loss", "mean_return"], [20_480, 0.5, 1.234], [1_024, 0.2, "nan"]]
    rows.append([30_000, 0.1, 2.5])
    (tmp_path / "metrics.csv").write_bytes(saved(rows, ";", "german", True).encode())
    (tmp_path / "validation.csv").write_bytes(b"steps,score\n0,-1\n10,poor\n")
    with pytest.warns(UserWarning, match=r"validation\.csv: line 3: score must be a number"):
        history = read_history(tmp_path)
    assert list(history) == ["mean_return"]
    np.testing.assert_array_equal(
        history["mean_return"], [[1_024, np.nan], [20_480, 1.234], [30_000, 2.5]]
    )
