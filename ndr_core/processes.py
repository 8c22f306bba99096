"""What any pool of processes needs. It imports nothing heavy, so that settings and the web server may use it."""

import multiprocessing
import os
import signal
import threading


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def leave_with_parent() -> None:
    """For a spawned process: it leaves Ctrl-C to its parent, and ends when the parent does, even by a kill."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_await_parent, daemon=True).start()


def _await_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
