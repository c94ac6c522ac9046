"""`export`: stored results, in the format of another tool."""

from collections.abc import Sequence
from pathlib import Path

from metaopt.files.folders import check_output_folder, whole_folder
from metaopt.inputs.errors import choose
from metaopt.inputs.text_files import PathLike
from metaopt.results.logs.coco import write_coco
from metaopt.results.logs.iohprofiler import write_iohprofiler
from metaopt.results.merging import Source, load_results

_WRITERS = {"coco": write_coco, "iohprofiler": write_iohprofiler}


def export(tool: str, results: Source | Sequence[Source], out: PathLike) -> Path:
    """Write `results` for "coco" or "iohprofiler" into the new or empty folder `out`.

    Each method gets a folder for each suite. `load_results` reads them back.
    """
    write, folder = _WRITERS[choose("format", tool, _WRITERS)], check_output_folder(out)
    merged = load_results(results)
    with whole_folder(folder) as draft:
        write(merged, draft)
    return folder
