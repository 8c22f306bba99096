"""The Celery application, and its broker: PGMQ in the same PostgreSQL, unless the settings name Redis or RabbitMQ."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import psycopg
from celery import Celery
from kombu import Connection
from kombu.exceptions import OperationalError
from kombu.transport import pgmq as kombu_pgmq
from pgmq import PGMQueue
from pgmq.base import PGMQConfig
from psycopg.conninfo import make_conninfo
from psycopg_pool import ConnectionPool
from sqlalchemy import URL

from ndr_core.errors import NdrError
from workers.settings import Settings
from workers.settings.matching import Part
from workers.store.database import database_url

TASK = "ndr.run_batch"
QUEUE = "ndr"
# Fail fast when the database is away, so that the process can still be stopped promptly.
POOL_TIMEOUT_SECONDS = 2
# Workers are woken by NOTIFY. This only bounds the wait when a notification is missed.
POLL_SECONDS = 0.5
# Celery waits ever longer between tries. After these a worker ends instead, so that it no longer counts as ready,
# and its successor tries every second.
RECONNECTIONS = 2
# How an absent broker shows.
BROKER_OUTAGES = (OperationalError, psycopg.Error)


class _WholeConfig(PGMQConfig):
    """PGMQ's own class keeps five fields of a connection string, unquoted, and so drops sslmode and the like."""

    def __init__(self, dsn: str) -> None:
        super().__init__(conn_string=None)
        self._dsn = dsn

    @property
    def dsn(self) -> str:
        return self._dsn


class _Channel(kombu_pgmq.Channel):  # type: ignore[misc]
    def _maybe_enable_notify(self, queue: str, queue_name: str | None = None) -> None:
        # PGMQ drops and recreates its trigger here, on which workers that start together would deadlock.
        with self.pgmq.pool.connection() as connection:
            connection.execute("SELECT pgmq.acquire_queue_lock(%s)", [f"{QUEUE}_notify"])
            super()._maybe_enable_notify(queue, queue_name)

    # As with Redis below, reading a task takes it out of the queue, and acknowledging it cannot fail.
    def _receive_messages(self, queue: str, qty: int = 1, **_: object) -> Any:
        return super()._receive_messages(queue, qty, no_ack=True)

    def basic_ack(self, delivery_tag: str, multiple: bool = False) -> None:
        self.qos.ack(delivery_tag)


class Transport(kombu_pgmq.Transport):  # type: ignore[misc]
    Channel = _Channel

    def _create_pgmq_client(self) -> PGMQueue:
        dsn = self.client.transport_options["dsn"]
        # A crash may forget tasks, since the sweep sends them again: they need not wait for the disk.
        pool = ConnectionPool(dsn, min_size=1, max_size=2, timeout=POOL_TIMEOUT_SECONDS, configure=_no_flush, open=True)
        client = PGMQueue(pool=pool, conn_string=None, init_extension=False)
        client.config, client._own_pool = _WholeConfig(dsn), True
        return client


def _connection_string(url: URL) -> str:
    query = {name: ",".join(values) for name, values in url.normalized_query.items()}
    return make_conninfo(**url.translate_connect_args(username="user", database="dbname") | query)


def _no_flush(connection: Any) -> None:
    connection.execute("SET synchronous_commit = off")
    connection.commit()


def queue_of(part: Part | None) -> str:
    """The queue of the workers that hold a part of the archive, or that of all workers."""
    return f"{QUEUE}_part_{part.number}_of_{part.of}" if part else QUEUE


def broker_url(settings: Settings) -> str | None:
    """The outside broker's URL, if there is one."""
    if settings.broker_url is None:
        return None
    url = settings.broker_url.get_secret_value()
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("redis", "rediss", "amqp", "amqps") and parts.port != 0 and "@" not in parts.path
    except ValueError:
        valid = False
    if not valid:
        raise NdrError(
            "NDR_BROKER_URL is not valid: write redis://HOST:PORT/0 or amqp://USER:PASSWORD@HOST:PORT/VHOST."
        )
    return url


@contextmanager
def celery_app(settings: Settings, *, consuming: bool) -> Iterator[Celery]:
    with Celery("ndr", set_as_current=consuming) as app:
        app.conf.update(
            task_default_queue=QUEUE,
            task_ignore_result=True,
            task_publish_retry=False,
            broker_connection_max_retries=RECONNECTIONS,
            broker_connection_retry_on_startup=True,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
        )
        # These two settings outrank a CELERY_BROKER_URL that the environment may hold for another program.
        url = broker_url(settings)
        app.conf.broker_read_url = app.conf.broker_write_url = url or "pgmq://database"
        if url is None:
            app.conf.broker_transport = f"{__name__}:Transport"
            app.conf.broker_transport_options = {
                "dsn": _connection_string(database_url(settings)),
                "use_notify": consuming,
                "notify_throttle_interval_ms": 0,
                "wait_time_seconds": 0,
                "polling_interval": POLL_SECONDS,
            }
        elif url.startswith("redis"):
            # Celery only logs an acknowledgement that fails in an outage. Its task would then fill the worker's one
            # place for good, and the worker would take no more. The sweep sends lost tasks again, so none is needed.
            app.conf.broker_transport_options = {"ack_emulation": False}
        yield app


@contextmanager
def broker_connection(app: Celery) -> Iterator[Connection]:
    """A live connection, or one of BROKER_OUTAGES at once."""
    with app.connection_for_write() as connection:
        try:
            connection.ensure_connection(max_retries=0)
        except OperationalError as error:
            raise OperationalError(f"the Celery broker does not answer: {error}") from None
        yield connection
