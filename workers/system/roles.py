"""Runs one role in this process, through outages, until a signal stops it."""

import logging
import sys
import threading
import time
from collections.abc import Callable
from importlib import import_module

from ndr_core.errors import NdrError
from workers import logs
from workers.settings import Settings, load_settings
from workers.store.database import is_outage
from workers.system.processes import GIVE_UP, stop_on_signals
from workers.text import first_line, printable

log = logging.getLogger(__name__)

# Each has `run(settings, stop)`. Only the one needed is imported.
MODULES = {
    "bridge": "workers.stream.bridge",
    "dispatcher": "workers.matching.dispatcher",
    "fetcher": "workers.fetch.fetcher",
    "indexer": "workers.matching.indexer",
    "notifier": "workers.notify.notifier",
    "relay": "workers.stream.relay",
    "web": "workers.web.server",
    "worker": "workers.matching.worker",
}
# Soon enough to resume promptly, and slow enough to spare a server that is recovering.
RETRY_SECONDS = 1
# One and the same problem is logged no more often than this.
REMIND_SECONDS = 60


def persist(action: Callable[[], object], stop: threading.Event, *outages: type[Exception]) -> None:
    """Call `action` until it returns or `stop` is set, starting it afresh after each outage."""
    reported, reported_at = None, 0.0
    while True:
        try:
            action()
            return
        except Exception as error:
            if not (is_outage(error) or isinstance(error, outages)):
                raise
            problem, now = first_line(error), time.monotonic()
            if (problem != reported or now - reported_at > REMIND_SECONDS) and not stop.is_set():
                log.warning("Will keep trying: %s", problem)
                reported, reported_at = problem, now
        if stop.wait(RETRY_SECONDS):
            return


def play(role: str, settings: Settings) -> None:
    logs.configure(role, settings)
    import_module(MODULES[role]).run(settings, stop_on_signals())


if __name__ == "__main__":
    try:
        play(sys.argv[1], load_settings())
    except NdrError as fault:
        print(f"Error: {printable(str(fault))}", file=sys.stderr)
        sys.exit(GIVE_UP)
