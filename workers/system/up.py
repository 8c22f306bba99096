"""The whole system under one parent process."""

import logging
import threading
from contextlib import ExitStack

from sqlalchemy import Engine

from workers.blobs import BlobStore
from workers.matching.broker import broker_url
from workers.settings import Settings
from workers.store.database import database_url, open_engine
from workers.store.migrate import migrate
from workers.stream.clients import KafkaUnreachable, create_topics
from workers.system import instance
from workers.system.postgres import embedded_postgres
from workers.system.processes import WATCH_SECONDS, Supervisor
from workers.text import counted, printable
from workers.web import server
from workers.web.health import missing_parts

log = logging.getLogger(__name__)


def prepare(settings: Settings, engine: Engine) -> None:
    """Create or update all that the roles share: the schema, the blob store and the topics."""
    migrate(engine, with_queue=broker_url(settings) is None)
    BlobStore(settings.blobs).create()
    if settings.kafka:
        create_topics(settings)


def _prepare_to_run(settings: Settings, engine: Engine) -> None:
    """A Kafka that never answered is likely a typing error. One that did is in an outage, which the roles wait out."""
    reached = settings.private_folder("run") / "kafka"
    try:
        prepare(settings, engine)
    except KafkaUnreachable:
        if not (reached.exists() and reached.read_text() == settings.kafka):
            raise
        log.warning("Kafka does not answer at %s: starting without it, and trying on.", settings.kafka)
    else:
        if settings.kafka:
            reached.write_text(settings.kafka)


def up(settings: Settings, stop: threading.Event) -> None:
    """Run every role until `stop` is set. Parts stop in the reverse order of their start, the database last."""
    with ExitStack() as stack:
        stack.enter_context(instance.claim(settings))
        server.listen(settings).close()
        supervisors, embedded_url = [], None
        if settings.database_url is None:
            url, database = stack.enter_context(embedded_postgres(settings))
            supervisors.append(database)
            embedded_url = url.render_as_string(hide_password=False)
        else:
            url = database_url(settings)
        engine = stack.enter_context(open_engine(url))
        _prepare_to_run(settings, engine)
        found_at = instance.Instance(
            embedded_url=embedded_url, kafka=settings.kafka, dashboard_url=settings.dashboard_url
        )
        instance.advertise(settings, found_at)

        roles = stack.enter_context(Supervisor())
        supervisors.append(roles)
        roles.add_workers(settings.workers)
        for role in ("dispatcher", "fetcher", "notifier", "web", *(("bridge", "relay") if settings.kafka else ())):
            roles.add_role(role)

        ready = False
        while not stop.wait(WATCH_SECONDS):
            for supervisor in supervisors:
                supervisor.revive()
            if not ready and (ready := not missing_parts(settings, engine)):
                _greet(settings)
        log.info("Stopping.")


def _greet(settings: Settings) -> None:
    log.info("Data is kept in %s", printable(str(settings.data_dir)))
    if settings.kafka:
        log.info("Reading %s and writing %s at %s", settings.crawl_topic, settings.alerts_topic, settings.kafka)
    log.info("Dashboard: %s (`ndr link` prints a link that signs you in)", settings.dashboard_url)
    log.info("Ready, with %s. Stop with Ctrl-C.", counted(settings.workers, "worker"))
