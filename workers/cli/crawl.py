"""`ndr ingest` and `ndr publish`: files as crawled images."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import click

from ndr_core.errors import NdrError
from workers.cli import options
from workers.cli.inputs import pictures_in, read_in_chunks
from workers.cli.output import remark
from workers.records import Arrival, Sighting
from workers.text import counted, file_url, location


def _arrivals(files: Sequence[Path], description: str) -> Iterator[list[Arrival]]:
    for chunk in read_in_chunks(files, description):
        now = datetime.now(UTC)
        yield [Arrival(content=data, sighting=Sighting(url=file_url(path), seen_at=now)) for path, data in chunk]


@click.command()
@options.paths
@options.wait
def ingest(paths: tuple[Path, ...], wait: bool) -> None:
    """Check files as crawled images, and keep them in the archive.

    \b
    Example:
      ndr ingest downloads/ --wait
    """
    files = pictures_in(paths)

    from workers import intake
    from workers.blobs import BlobStore
    from workers.cli.waiting import wait_until_done
    from workers.settings import load_settings
    from workers.store import reports
    from workers.store.database import open_database

    settings = load_settings()
    with open_database(settings) as engine:
        blobs = BlobStore(settings.blobs)
        ids = [image for chunk in _arrivals(files, "Storing") for image in intake.admit(engine, blobs, chunk)]
        remark(f"Stored {counted(len(ids), 'image')}.")
        if not wait:
            remark("`ndr status` shows what is pending, and `ndr alerts` what is found.")
            return
        wait_until_done(settings, engine)
        with engine.connect() as connection:
            failures, alerts = reports.image_failures(connection, ids), reports.alert_count(connection, ids)
    for failure in failures:
        remark(f"Skipped {location(failure.source)}: {failure.problem}")
    remark(f"They have {counted(alerts, 'alert')}{': see `ndr alerts`' if alerts else ''}.")
    if any(failure.state == "failed" for failure in failures):
        raise NdrError("Some images failed: mend the cause, and run `ndr failures --retry`.")


@click.command()
@options.paths
@options.kafka
@options.wait
def publish(paths: tuple[Path, ...], kafka: str | None, wait: bool) -> None:
    """Send files to Kafka, as a crawler would.

    Kafka's address defaults to that of the running `ndr up`. A picture too large for a message goes into the blob
    store, and the message refers to it.

    \b
    Example:
      ndr publish downloads/ --kafka localhost:9092
    """
    files = pictures_in(paths)

    from workers.settings import load_settings
    from workers.stream import clients, publisher
    from workers.system.instance import LAUNCH_SECONDS, with_kafka

    settings = with_kafka(load_settings(kafka=kafka), LAUNCH_SECONDS)
    clients.create_topics(settings)
    sent = large = 0
    with clients.open_producer(settings) as producer:
        for chunk in _arrivals(files, "Publishing"):
            large += publisher.publish(settings, producer, chunk)
            sent += len(chunk)
    remark(f"Published {counted(sent, 'image')} to {settings.crawl_topic}.")
    if large:
        remark(f"{counted(large, 'large image')} went by reference: the monitor must use the store {settings.blobs}")
    if wait:
        from workers.cli.waiting import wait_until_done
        from workers.store.database import open_database

        with open_database(settings) as engine:
            wait_until_done(settings, engine, for_kafka=True)
