"""The relay from the outbox to the alerts topic. It delivers at least once, and a repeat has the same id."""

import threading
from functools import partial

from kafka import KafkaProducer
from sqlalchemy import Engine

from workers.outages import persist
from workers.settings import Settings
from workers.store import alerts
from workers.store.database import open_database
from workers.store.presence import Channel, Role, announce
from workers.stream.alert_messages import encode_alert
from workers.stream.clients import KAFKA_OUTAGES, confirm, open_producer

# Alerts sent with one transaction, and so the most that a crash can repeat.
BATCH = 500
# New alerts wake the relay. This only sets how soon it notices a stop, or what a dead relay left.
IDLE_SECONDS = 0.5


def relay(engine: Engine, producer: KafkaProducer, topic: str) -> int:
    """Send one batch, and return its size. The alerts leave the outbox only once Kafka has confirmed them all."""
    with engine.begin() as connection:
        batch = alerts.take_from_outbox(connection, BATCH)
        wanted = [alert for alert in batch if not alert.silenced]
        confirm([producer.send(topic, encode_alert(alert), key=str(alert.id).encode()) for alert in wanted])
    return len(batch)


def _serve(settings: Settings, stop: threading.Event) -> None:
    with (
        open_database(settings) as engine,
        open_producer(settings) as producer,
        announce(engine, Role.RELAY, Channel.ALERTS) as presence,
    ):
        while not stop.is_set():
            more = relay(engine, producer, settings.alerts_topic) == BATCH
            presence.wait(0 if more else IDLE_SECONDS)


def run(settings: Settings, stop: threading.Event) -> None:
    persist(partial(_serve, settings, stop), stop, *KAFKA_OUTAGES)
