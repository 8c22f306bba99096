"""Waiting on conditions, and work that goes on beside a test."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

# Only a failing test waits this long.
DEADLINE_SECONDS = 120


def eventually(condition, seconds=DEADLINE_SECONDS):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


@contextmanager
def in_thread(role):
    """Run `role(stop)` in a thread, and set that event when the block ends."""
    with ThreadPoolExecutor(1) as pool:
        task = pool.submit(role, stop := threading.Event())
        try:
            yield
        finally:
            stop.set()
        task.result()


def meanwhile(step, pause=0.05):
    """Call `step` again and again in a thread, for the length of a block."""

    def repeat(stop):
        while not stop.wait(pause):
            step()

    return in_thread(repeat)
