"""How a worker with a new model takes over the database."""

import logging
import threading
import time

from sqlalchemy import Engine

from workers.store import ledger, reindexing
from workers.store.presence import Role, running

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
# Workers of another model count as gone after this long, and not while they merely reconnect or restart.
VACANCY_SECONDS = 10


def adopt_model(engine: Engine, model: str, *, may_switch: bool = True) -> bool:
    """Make this the database's model, which starts a re-indexing, unless running workers use another."""
    with engine.begin() as connection:
        stored = ledger.lock(connection).model
        if stored == model:
            return True
        if stored is not None:
            if not may_switch or running(connection)[Role.WORKER]:
                return False
            log.info("The model has changed from %s to %s: describing all works and images again.", stored, model)
        reindexing.switch_model(connection, model)
    return True


class Succession:
    """Waits for the workers of another model to go, as in a rolling upgrade."""

    def __init__(self, model: str) -> None:
        self._model, self._contested = model, False

    def await_turn(self, engine: Engine, stop: threading.Event) -> None:
        vacant_since = time.monotonic()
        while not stop.is_set():
            may_switch = not self._contested or time.monotonic() - vacant_since >= VACANCY_SECONDS
            if adopt_model(engine, self._model, may_switch=may_switch):
                return
            if not self._contested:
                self._contested = True
                log.warning("Running workers use another model: waiting until they stop. Is NDR_MODEL as you meant?")
            with engine.connect() as connection:
                if running(connection)[Role.WORKER]:
                    vacant_since = time.monotonic()
            stop.wait(POLL_SECONDS)
