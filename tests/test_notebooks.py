from pathlib import Path

import pytest

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")

SMALL = 'problems, budget, steps = "bbob:f1:d2", 300, 200'


@pytest.mark.parametrize(
    ("name", "text", "figures"),
    [
        ("train-and-compare", "its blind schedule", 1),
        ("plot-descent-curves", None, 3),
        ("add-your-own-parts", "shrinking-box", 0),
    ],
)
def test_notebook(name, text, figures, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    book = nbformat.read(Path(__file__).parents[1] / "notebooks" / f"{name}.ipynb", 4)
    (size,) = (cell for cell in book.cells if "parameters" in cell.metadata.get("tags", ()))
    size.source = SMALL
    nbclient.execute(book, cwd=str(tmp_path))
    outputs = [output for cell in book.cells for output in cell.get("outputs", ())]
    assert text is None or text in "".join(output.get("text", "") for output in outputs)
    assert sum("image/png" in output.get("data", {}) for output in outputs) == figures
