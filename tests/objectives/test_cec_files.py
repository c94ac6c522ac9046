"""Reading the official data files, tried on files of the same form that the tests write."""

import pickle

import numpy as np
import pytest

import metaopt

SHIFT, MATRIX, SHUFFLE = "shift_data_5.txt", "M_5_D10.txt", "shuffle_data_5_D10.txt"
X = np.linspace(-50, 50, 10)


@pytest.fixture
def folder(tmp_path):
    """Instance 1 of the hybrid cec2021:f5, written as the organisers would."""
    own = tmp_path / "cec2021"
    own.mkdir()
    shifts, matrices, order = metaopt.problem("cec2021", 5).suite.instance(5, 1, 10)
    np.savetxt(own / SHIFT, np.tile(shifts, 10))
    np.savetxt(own / MATRIX, matrices[0])
    np.savetxt(own / SHUFFLE, [order + 1], fmt="%d")
    return own


def official(folder):
    return metaopt.problem("cec2021", 5, 0, 10, data=folder)


def test_the_folder_may_be_the_suites_own_or_its_parent(folder):
    assert official(folder)(X) == metaopt.problem("cec2021", 5)(X)
    listed = metaopt.problem_set("cec2021:f5:i0", cec_data=str(folder.parent)).problems()
    assert listed == [official(folder)]
    assert listed[0](X) == official(folder)(X)


def test_tabs_blank_lines_and_windows_text_are_read(folder):
    for path in folder.iterdir():
        text = "\ufeff\n" + path.read_text().replace(" ", " \t").replace("\n", "\r\n\r\n")
        path.write_bytes(text.encode())
    assert official(folder)(X) == metaopt.problem("cec2021", 5)(X)


def test_a_problem_once_made_needs_no_files(folder):
    sent = pickle.dumps(official(folder))
    (folder / MATRIX).unlink()
    assert pickle.loads(sent)(X) == metaopt.problem("cec2021", 5)(X)


def test_without_the_folder_the_message_says_where_to_get_it(tmp_path):
    with pytest.raises(metaopt.InputError, match=r"--cec-data.*P-N-Suganthan/2022-SO-BO"):
        metaopt.problem_set("cec2022:i0-3")
    with pytest.raises(metaopt.InputError, match=r"typo is not a folder.*2021-SO-BCO"):
        official(tmp_path / "typo")


def test_the_other_years_folder_is_refused(reference_data):
    for suite, other in (("cec2021", "cec2022"), ("cec2022", "cec2021")):
        with pytest.raises(metaopt.InputError, match=f"holds the files of {other}"):
            metaopt.problem(suite, 1, 0, 10, data=reference_data / other)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (SHIFT, None, "missing; expected 1 or more lines of 100 numbers"),
        (MATRIX, None, "missing; expected 10 or more lines of 10 numbers"),
        (SHUFFLE, None, "missing; expected each whole number from 1 to 10 once"),
        (SHIFT, b"", "too short, with 0 lines; expected 1 or more"),
        (SHIFT, b"1 2 3", "line 1 has length 3; expected 1 or more lines of 100"),
        (SHIFT, b"\n1,5 2,5", "line 2 holds '1,5', which is not a finite number; expected"),
        (SHIFT, b"nan " * 100, "line 1 holds 'nan'"),
        (SHIFT, b"\0\x81", "is not text .*expected"),
        (MATRIX, (b"1 " * 10 + b"\n") * 9, "too short, with 9 lines; expected 10 or more"),
        (MATRIX, (b"1 " * 20 + b"\n") * 20, "line 1 has length 20; expected .* of 10 numbers"),
        (SHUFFLE, b"1 2 3", "length 3; expected each whole number"),
        (SHUFFLE, b"0 1 2 3 4 5 6 7 8 9", "lacks 10; expected each whole number"),
    ],
)
def test_a_bad_file_is_named_when_the_set_is_made(folder, name, content, message):
    official(folder)  # a good copy read earlier must not hide the fault
    if content is None:
        (folder / name).unlink()
    else:
        (folder / name).write_bytes(content)
    with pytest.raises(metaopt.InputError, match=f"{name}: .*{message}"):
        metaopt.problem_set("cec2021:f5:i0-2", cec_data=folder)
