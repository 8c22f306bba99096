"""Runs one role in this process, through outages, until a signal stops it."""

import logging
import sys
import threading
from collections.abc import Callable
from importlib import import_module

from ndr_core.errors import NdrError
from workers.settings import Settings, load_settings
from workers.store.database import is_outage
from workers.system.processes import GIVE_UP, stop_on_signals
from workers.text import first_line, printable

log = logging.getLogger(__name__)

# Each has `run(settings, stop)`. Only the one needed is imported.
MODULES = {
    "bridge": "workers.stream.bridge",
    "dispatcher": "workers.matching.dispatcher",
    "relay": "workers.stream.relay",
    "web": "workers.web.server",
    "worker": "workers.matching.worker",
}
# Soon enough to resume promptly, and slow enough to spare a server that is recovering.
RETRY_SECONDS = 1


def configure_logging(name: str) -> None:
    logging.basicConfig(format=f"%(asctime)s {name}: %(message)s", datefmt="%Y-%m-%d %H:%M:%S", level=logging.WARNING)
    logging.getLogger("workers").setLevel(logging.INFO)
    # These log every failed reconnection. What the operator needs to know reaches `persist` as an error.
    for library in ("kafka", "psycopg.pool", "pgmq"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


def persist(action: Callable[[], object], stop: threading.Event, *outages: type[Exception]) -> None:
    """Call `action` until it returns or `stop` is set, starting it afresh after each outage."""
    reported = None
    while True:
        try:
            action()
            return
        except Exception as error:
            if not (is_outage(error) or isinstance(error, outages)):
                raise
            if (problem := first_line(error)) != reported and not stop.is_set():
                log.warning("Will keep trying: %s", problem)
            reported = problem
        if stop.wait(RETRY_SECONDS):
            return


def play(role: str, settings: Settings) -> None:
    configure_logging(role)
    import_module(MODULES[role]).run(settings, stop_on_signals())


if __name__ == "__main__":
    try:
        play(sys.argv[1], load_settings())
    except NdrError as fault:
        print(f"Error: {printable(str(fault))}", file=sys.stderr)
        sys.exit(GIVE_UP)
