import time

# Only a failing test waits this long.
DEADLINE_SECONDS = 120


def eventually(condition):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result
