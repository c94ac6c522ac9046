"""The control groups that limit this process, as a container's do."""

from pathlib import Path


def cgroup_folders(controller: str, root: Path = Path("/")) -> list[Path]:
    """The folders of this process's own group and of those around it, in versions 1 and 2."""
    try:
        lines = (root / "proc/self/cgroup").read_text(encoding="utf-8").splitlines()
    except OSError:
        return []
    folders = []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controllers == "" or controller in controllers.split(","):
            mount, group = root / "sys/fs/cgroup" / controllers, Path(path.lstrip("/"))
            folders += [mount / each for each in (group, *group.parents)]
    return folders
