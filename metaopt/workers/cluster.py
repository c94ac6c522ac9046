"""Workers as Ray actors."""

import contextlib
import importlib.util
import logging
import math
import os
import secrets
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from threadpoolctl import threadpool_limits

from metaopt.inputs.errors import InputError
from metaopt.workers.local import WORKER_ENVIRONMENT, usable_cores
from metaopt.workers.worker import CannotShip, Reply, Worker, WorkerLost, one_line, serve

_CONNECT_SECONDS = 5
_HOME = "METAOPT_HOME"  # the user's own, while a local Ray runs under another


class RayWorker(Worker):
    def __init__(self, gpus: float = 0.0) -> None:
        import ray

        super().__init__()
        self._ray = ray
        host = ray.remote(num_cpus=1, num_gpus=gpus)(Host)
        self._actor = host.remote(sys.modules["metaopt"].__version__)

    def stop(self) -> None:
        self.is_lost = True
        self._ray.kill(self._actor)

    def _send(self, request: bytes, is_urgent: bool) -> Reply:
        reply = Reply()

        def settle(done: Any) -> None:
            if (error := done.exception()) is None:
                reply.set_result(done.result())
                return
            self.is_lost = True
            cause = str(error).strip().splitlines()[-1]
            reply.set_exception(WorkerLost(f"a Ray worker was lost: {cause}"))

        self._actor.serve.remote(request).future().add_done_callback(settle)
        return reply


class Host:
    """The actor."""

    def __init__(self, version: str) -> None:
        self._expected = version
        os.environ.update(WORKER_ENVIRONMENT)
        if _HOME in os.environ:
            os.environ["HOME"] = os.environ[_HOME]
        threadpool_limits(1)

    def serve(self, request: bytes) -> bytes:
        if (found := sys.modules["metaopt"].__version__) != self._expected:
            raise CannotShip(f"a Ray node has metaopt {found}, and this one {self._expected}")
        return serve(request)


@contextlib.contextmanager
def connected(address: str, workers: int | None, gpu_jobs: int = 0) -> Iterator[tuple[int, float]]:
    """Start or join Ray, unless the program already has.

    Gives the number of workers to use, and each one's share of a GPU.
    """
    if importlib.util.find_spec("ray") is None:
        raise InputError('Ray is not installed; in metaopt\'s folder, run pip install ".[ray]"')
    with contextlib.ExitStack() as cleanup:
        is_joined = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        if not is_joined and address == "local":
            _start_here(workers or usable_cores(), gpu_jobs > 0, cleanup)
        elif not is_joined:
            _join(address)
        import ray

        if not is_joined:
            cleanup.callback(ray.shutdown)
        if not (count := workers or int(ray.cluster_resources().get("CPU", 0))):
            raise InputError(f"the Ray cluster at {address} has no CPUs; name workers to wait for")
        share = 0.0
        if gpu_jobs:
            if not (gpus := ray.cluster_resources().get("GPU", 0)):
                raise InputError(f"device is cuda, but the Ray cluster at {address} has no GPUs")
            # Ray counts in ten thousandths, and a share must not be rounded up.
            share = 10_000 // math.ceil(min(count, gpu_jobs) / gpus) / 10_000
        yield count, share


def _start_here(cpus: int, uses_gpus: bool, cleanup: contextlib.ExitStack) -> None:
    # Even with usage statistics off, Ray asks the clouds' metadata services where it runs,
    # unless its home holds this file. With clusters off, it does not look up its public address.
    home = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="metaopt-ray-"))
    (Path(home) / "ray_bootstrap_config.yaml").write_text("{}", encoding="utf-8")
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    homes = {"HOME": home, _HOME: str(Path.home()), "PYTHONUSERBASE": site.getuserbase()}
    paths = {"PYTHONPATH": os.pathsep.join(os.path.realpath(each) for each in sys.path)}
    with _environment(quiet | homes | paths | _token_settings()):
        import ray

        ray.init(
            "local", num_cpus=cpus, num_gpus=None if uses_gpus else 0, include_dashboard=False,
            logging_level=logging.ERROR, _node_ip_address="127.0.0.1",
        )  # fmt: skip


def _token_settings() -> dict[str, str]:
    """Ray reads its token once in a process, so the token must not lie in a passing home."""
    if {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        return {}
    if (file := Path.home() / ".ray/auth_token").is_file():
        return {"RAY_AUTH_TOKEN_PATH": str(file)}
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    return {}


@contextlib.contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(before)


def _join(address: str) -> None:
    if address != "auto":
        _check_reachable(address)
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR)
    except Exception as error:  # a missing token and another version are of different kinds
        ray.shutdown()
        raise InputError(f"cannot join the Ray cluster at {address}: {one_line(error)}") from None


def _check_reachable(address: str) -> None:
    """Ray itself would retry for minutes. Its servers answer HTTP/2's opening with settings."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(f"ray must be local, auto, HOST:PORT or ray://HOST:PORT, not {address!r}")
    try:
        with socket.create_connection((host, port), _CONNECT_SECONDS) as connection:
            if os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true"):
                return
            connection.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
            if connection.recv(9)[3:4] != b"\4":
                raise OSError("another kind of server is there")
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"no Ray cluster answers at {address}: {cause}") from None
