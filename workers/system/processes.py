"""Child processes that are restarted when they die, and that never outlive their parent."""

import ctypes
import logging
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

from ndr_core.errors import NdrError

log = logging.getLogger(__name__)

# Time for a worker to finish its batch. One that is killed loses nothing: its jobs wait again.
STOP_SECONDS = 8
# How soon a dead child is noticed.
WATCH_SECONDS = 0.2
# Keeps a child that dies at once from taking a whole core.
RESTART_SECONDS = 1
# The exit status by which a child says that its settings are wrong, so that restarting it is pointless.
GIVE_UP = 78
# Linux's request to be sent a signal when the parent ends.
PR_SET_PDEATHSIG = 1

# -P keeps a folder called "workers" in the current directory from being imported.
_RUN_MODULE = (sys.executable, "-P", "-m")
NDR_COMMAND = (*_RUN_MODULE, "workers")


def stop_on_signals() -> threading.Event:
    """An event that is set by Ctrl-C, SIGTERM, or the closing of the terminal unless `nohup` is in use."""
    stop = threading.Event()
    hangup = [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]
    for number in (signal.SIGINT, signal.SIGTERM, *hangup):
        # From another thread, because the interrupted one may hold the event's own lock.
        signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def spawn(command: Sequence[str], stop_signal: signal.Signals, **options: Any) -> subprocess.Popen[bytes]:
    """Start a process that Ctrl-C does not reach, so that its parent chooses the order of stopping.

    On Linux it gets `stop_signal` when the calling thread ends, even by SIGKILL.
    """
    # Looked up before the fork: a child that has become another user may be unable to import anything.
    tie = partial(ctypes.CDLL(None).prctl, PR_SET_PDEATHSIG, stop_signal) if sys.platform == "linux" else None
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=tie, **options)


class Child:
    def __init__(self, name: str, start: Callable[[], subprocess.Popen[bytes]], stop_signal: signal.Signals) -> None:
        self.name = name
        self.stop_signal = stop_signal
        self._start = start
        self.process = start()
        self._started = time.monotonic()

    def revive(self) -> None:
        status = self.process.poll()
        if status == GIVE_UP:
            raise NdrError(f"The {self.name} cannot run, for the reason above.")
        if status is not None and time.monotonic() - self._started >= RESTART_SECONDS:
            log.warning("The %s ended with status %s: starting it again.", self.name, status)
            self._started = time.monotonic()
            self.process = self._start()


class Supervisor:
    """Owns children, which it stops together when its `with` block ends."""

    def __init__(self, stop_seconds: float = STOP_SECONDS) -> None:
        self._stop_seconds = stop_seconds
        self._children: list[Child] = []

    def add(self, child: Child) -> None:
        self._children.append(child)

    def add_role(self, role: str, count: int = 1) -> None:
        command = [*_RUN_MODULE, "workers.system.roles", role]
        for _ in range(count):
            self.add(Child(role, partial(spawn, command, signal.SIGTERM), signal.SIGTERM))

    def add_workers(self, count: int) -> None:
        """A machine's worker processes, and the indexer that serves them."""
        self.add_role("worker", count)
        self.add_role("indexer")

    def revive(self) -> None:
        for child in self._children:
            child.revive()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.process.send_signal(child.stop_signal)
        deadline = time.monotonic() + self._stop_seconds
        for child in self._children:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(0, deadline - time.monotonic()))
            child.process.kill()
            child.process.wait()


def run_workers(count: int, stop: threading.Event) -> None:
    """Run this machine's workers, and no other role."""
    with Supervisor() as supervisor:
        supervisor.add_workers(count)
        while not stop.wait(WATCH_SECONDS):
            supervisor.revive()
