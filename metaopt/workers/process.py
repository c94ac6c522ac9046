"""Workers on this machine.

Each is a fresh interpreter that talks over its standard streams. Unlike a fork it inherits no
locks, and unlike multiprocessing's spawn it does not run the user's script again. loky's executor
would do as much, but its round trip takes five times as long, and rollouts make one at every step.
"""

import atexit
import contextlib
import ctypes
import functools
import os
import queue
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import IO

from metaopt.workers.local import WORKER_ENVIRONMENT
from metaopt.workers.worker import Reply, Worker, WorkerLost, serve

_IDLE_SECONDS = 60.0  # how long a worker is kept for the next call
_AWAKE_SECONDS = 0.002
_GREETING = b"metaopt worker\n"
_PR_SET_PDEATHSIG = 1
# Ctrl-C reaches the whole process group, and is the parent's to handle.
_START = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "from metaopt.workers.process import main; main()"
)

_running: set["LocalWorker"] = set()
_resting: dict["LocalWorker", threading.Timer] = {}


class LocalWorker(Worker):
    def __init__(self) -> None:
        super().__init__()
        self._surroundings = _surroundings()
        self._due = queue.SimpleQueue[Reply | None]()
        self._lock = threading.Lock()
        started = Future[subprocess.Popen[bytes]]()
        # Linux kills the worker when the thread that started it ends, so that thread must last.
        threading.Thread(target=self._attend, args=[started], daemon=True).start()
        self.process = started.result()
        _running.add(self)
        threading.Thread(target=self._listen, daemon=True).start()

    @classmethod
    def hire(cls) -> "LocalWorker":
        """One that an earlier call left, or else a new one."""
        for worker in list(_resting):
            if timer := _resting.pop(worker, None):
                timer.cancel()
                if not worker.is_lost and worker._surroundings == _surroundings():
                    return worker
                worker.stop()
        return cls()

    def rest(self) -> None:
        """Stay for a while, so that the next call need not wait for a start."""
        self.forget()
        timer = threading.Timer(_IDLE_SECONDS, self._retire)
        timer.daemon, _resting[self] = True, timer
        timer.start()

    def stop(self) -> None:
        self.is_lost = True
        self.process.kill()
        self.process.wait()
        _running.discard(self)

    def _retire(self) -> None:
        if _resting.pop(self, None):
            self.stop()

    def _send(self, request: bytes, is_urgent: bool) -> Reply:
        if isinstance(self._latest, _UrgentReply):  # an exception may have left it unread
            with contextlib.suppress(WorkerLost):
                self._latest.result()
        reply = _UrgentReply(self._receive) if is_urgent and self.is_idle else Reply()
        with self._lock:
            assert self.process.stdin
            if self.process.stdin.closed:
                self._fail(reply)
                return reply
            if not isinstance(reply, _UrgentReply):
                self._due.put(reply)
            try:
                _write(self.process.stdin, request)
            except OSError:
                pass  # reading the reply will show the loss
            except BaseException:  # such as Ctrl-C, which leaves half a message
                self.stop()
                raise
        return reply

    def _receive(self, reply: Reply, is_urgent: bool = False) -> None:
        assert self.process.stdout
        try:
            reply.set_result(_read(self.process.stdout, is_urgent))
        except (EOFError, OSError, ValueError):
            self._fail(reply)
        except BaseException:
            self._fail(reply)
            raise

    def _fail(self, reply: Reply) -> None:
        self.stop()
        code = self.process.returncode
        ending = f"{'signal' if code < 0 else 'status'} {abs(code)}"
        reply.set_exception(WorkerLost(f"a worker ended with {ending}"))

    def _attend(self, started: Future[subprocess.Popen[bytes]]) -> None:
        command = [sys.executable, "-u", "-c", _START, *map(str, sys.path)]
        try:
            process = subprocess.Popen(
                command, 0, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                env=os.environ | WORKER_ENVIRONMENT,
            )  # fmt: skip
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(process)
        process.wait()
        self.is_lost = True
        with self._lock:
            assert process.stdin
            process.stdin.close()
            self._due.put(None)

    def _listen(self) -> None:
        assert self.process.stdout
        with self.process.stdout as stream:
            any(line.endswith(_GREETING) for line in stream)  # Python's start-up files may print
            while reply := self._due.get():
                self._receive(reply)


class _UrgentReply(Reply):
    """Is read by the thread that wants it, since a second thread would have to be woken."""

    def __init__(self, receive: Callable[[Reply, bool], None]) -> None:
        super().__init__()
        self._receive = receive

    def result(self, timeout: float | None = None) -> bytes:
        if not self.done():
            self._receive(self, True)
        return super().result()


def _surroundings() -> tuple[object, ...]:
    return Path.cwd(), [*sys.path], {**os.environ}


@atexit.register
def stop_all() -> None:
    for worker in list(_running):
        worker.stop()


def _disown() -> None:
    """A forked child must neither use its parent's workers nor keep their pipes open."""
    for worker in _running:
        assert worker.process.stdin
        worker.process.stdin.close()
    _running.clear()
    _resting.clear()


def main() -> None:
    """The worker's process."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb", 0), os.fdopen(os.dup(1), "wb", 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what a user's function prints goes to standard error
    # Linux can kill it with its parent, even while a C function holds the GIL.
    is_tied = sys.platform == "linux" and not ctypes.CDLL(None).prctl(
        _PR_SET_PDEATHSIG, signal.SIGKILL
    )
    next_request = functools.partial(_read, incoming, True) if is_tied else _watched(incoming)
    with contextlib.suppress(BrokenPipeError, EOFError):
        outgoing.write(_GREETING)
        while True:
            _write(outgoing, serve(next_request()))
    os._exit(0)


def _watched(incoming: IO[bytes]) -> Callable[[], bytes]:
    """Reads requests in a thread, which ends the process as soon as the parent has gone."""
    requests = queue.SimpleQueue[bytes]()

    def listen() -> None:
        try:
            while True:
                requests.put(_read(incoming))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    return requests.get


def _write(stream: IO[bytes], message: bytes) -> None:
    rest = memoryview(len(message).to_bytes(8) + message)
    while rest:
        rest = rest[stream.write(rest) :]


def _read(stream: IO[bytes], is_urgent: bool = False) -> bytes:
    """Waking a process can take longer than a step of the environments, so if `is_urgent` it
    stays awake for a moment."""
    if is_urgent and sys.platform == "linux":
        poller, deadline = select.poll(), time.perf_counter() + _AWAKE_SECONDS
        poller.register(stream, select.POLLIN)
        while not poller.poll(0) and time.perf_counter() < deadline:
            os.sched_yield()
    return _read_exactly(stream, int.from_bytes(_read_exactly(stream, 8)))


def _read_exactly(stream: IO[bytes], size: int) -> bytes:
    parts = []
    while size:
        if not (part := stream.read(min(size, 2**16))):
            raise EOFError
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)
