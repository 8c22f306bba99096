"""The role that empties the endpoints' outbox, at least once. Several can run side by side.

Each endpoint takes its turns in a thread of its own, so one that hangs delays no other.
"""

import logging
import threading
import time
from datetime import timedelta
from functools import partial
from uuid import UUID

from sqlalchemy import Engine

from workers.notify import digests, webhooks
from workers.outages import is_outage, persist
from workers.settings import Settings
from workers.store import endpoints, rules
from workers.store.database import open_database
from workers.store.endpoints import Endpoint
from workers.store.presence import Channel, Role, announce
from workers.store.schema.rights import EndpointKind
from workers.text import first_line

log = logging.getLogger(__name__)

MAX_THREADS = 256
# Longer than a turn. It is how long an endpoint waits if its notifier dies.
LEASE = timedelta(seconds=30)
# New alerts wake the notifier, but no more often than the first. The second sets how soon a retry is noticed.
BUSY_SECONDS, IDLE_SECONDS = 0.1, 0.5
# How often it looks for an allow rule whose web server died while applying it.
SETTLE_SECONDS = 60


class Notifier:
    def __init__(self, settings: Settings, engine: Engine) -> None:
        self._settings, self._engine = settings, engine
        self._kinds = list(EndpointKind) if settings.smtp_url else [EndpointKind.WEBHOOK]
        self._turns: dict[UUID, threading.Thread] = {}

    def step(self) -> list[threading.Thread]:
        """Start a turn for each endpoint that is due."""
        self._turns = {id: thread for id, thread in self._turns.items() if thread.is_alive()}
        with self._engine.begin() as connection:
            due = endpoints.claim(connection, self._kinds, self._turns, MAX_THREADS - len(self._turns), LEASE)
        for endpoint in due:
            self._turns[endpoint.id] = threading.Thread(target=self._take_turn, args=(endpoint,), daemon=True)
            self._turns[endpoint.id].start()
        return [self._turns[endpoint.id] for endpoint in due]

    def _take_turn(self, endpoint: Endpoint) -> None:
        try:
            take_turn = webhooks.take_turn if endpoint.kind == EndpointKind.WEBHOOK else digests.take_turn
            take_turn(self._settings, self._engine, endpoint)
        except Exception as error:
            log.warning("A notification will be tried again: %s", first_line(error), exc_info=not is_outage(error))


def _settle_rules(settings: Settings, stop: threading.Event) -> None:
    with open_database(settings) as engine:
        while not stop.wait(SETTLE_SECONDS):
            with engine.connect() as connection:
                unsettled = rules.unsettled(connection)
            for rule in unsettled:
                rules.settle(engine, rule)


def _serve(settings: Settings, stop: threading.Event) -> None:
    with open_database(settings) as engine, announce(engine, Role.NOTIFIER, Channel.ALERTS) as presence:
        notifier = Notifier(settings, engine)
        while not stop.is_set():
            started = notifier.step()
            time.sleep(BUSY_SECONDS)
            presence.wait(0 if started else IDLE_SECONDS)


def run(settings: Settings, stop: threading.Event) -> None:
    threading.Thread(target=persist, args=(partial(_settle_rules, settings, stop), stop), daemon=True).start()
    persist(partial(_serve, settings, stop), stop)
