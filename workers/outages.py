"""Telling an outage from a fault, and waiting it out."""

import logging
import threading
import time
from collections.abc import Callable

import psycopg2
from sqlalchemy import exc

from workers.text import first_line

log = logging.getLogger(__name__)

# Soon enough to resume promptly, and slow enough to spare a server that is recovering.
RETRY_SECONDS = 1
# One and the same problem is logged no more often than this.
REMIND_SECONDS = 60


def is_outage(error: BaseException) -> bool:
    """Whether the error comes from a disk, the network or the database being unwell, and not from the data."""
    if isinstance(error, exc.DBAPIError) and error.orig is not None:
        error = error.orig
    if isinstance(error, psycopg2.DataError | psycopg2.IntegrityError | psycopg2.ProgrammingError):
        return False
    return isinstance(error, psycopg2.Error | OSError)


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
