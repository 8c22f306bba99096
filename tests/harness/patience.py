import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

# Only a failing test waits this long.
DEADLINE_SECONDS = 120


def eventually(condition):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


@contextmanager
def meanwhile(step, pause=0.05):
    """Call `step` again and again in a thread."""
    stop = threading.Event()

    def repeat():
        while not stop.wait(pause):
            step()

    with ThreadPoolExecutor(1) as pool:
        task = pool.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        task.result()
