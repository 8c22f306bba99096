"""`ndr ingest` and `ndr publish`: files as a crawl."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ndr_core.errors import NdrError
from workers.chunks import chunked
from workers.cli import options
from workers.cli.output import progress, remark
from workers.records import Arrival, Skipped
from workers.text import counted, location

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from workers.settings import Settings

# More reasons than these would bury the summary.
MAX_REASONS = 100

linked = click.option("--linked", is_flag=True, help="Also fetch the images that a WARC file's pages show.")


class _Crawl:
    """Reads files under a progress bar, reports what it leaves out, and counts the rest."""

    def __init__(self, files: Sequence[Path], linked: bool) -> None:
        self._files, self._linked = files, linked
        self.images = self.urls = self._skipped = self._grave = 0

    def chunks(self, description: str) -> Iterator[list[Arrival]]:
        return chunked(
            self._arrivals(description), lambda each: len(each.content) if isinstance(each.content, bytes) else 0
        )

    def _arrivals(self, description: str) -> Iterator[Arrival]:
        from workers import sources

        with progress(description, len(self._files), "images") as bar:
            for found in sources.read(self._files, linked=self._linked):
                if bar.total and bar.n >= bar.total:  # Some file holds many.
                    bar.total = None
                bar.update()
                if isinstance(found, Skipped):
                    self._skipped += 1
                    self._grave += found.grave
                    if found.grave or self._skipped <= MAX_REASONS:
                        remark(f"{'Stopped reading' if found.grave else 'Skipped'} {found.source}: {found.reason}")
                else:
                    self.urls += found.content is None
                    self.images += found.content is not None
                    yield found
        if self._skipped > MAX_REASONS:
            remark(f"Skipped {self._skipped:,} in all.")

    def require_some(self) -> None:
        if not (self.images or self.urls):
            raise NdrError("None of the files could be read, for the reasons above.")

    def require_whole(self) -> None:
        if self._grave:
            raise NdrError(f"{counted(self._grave, 'file')} could not be read to the end, for the reasons above.")

    def __str__(self) -> str:
        images = [counted(self.images, "image")] if self.images or not self.urls else []
        return " and ".join(images + ([f"{counted(self.urls, 'URL')} to fetch"] if self.urls else []))


@click.command()
@options.paths
@options.wait
@linked
@click.option("--watch", is_flag=True, help="Go on taking the files that appear in the folders, until Ctrl-C.")
def ingest(paths: tuple[Path, ...], wait: bool, linked: bool, watch: bool) -> None:
    """Check a crawl's images, and keep them in the archive.

    Give pictures, folders, WARC files, or lists of URLs. A list is a text or CSV file, or - for standard input.

    \b
    Example:
      ndr ingest downloads/ crawl.warc.gz urls.txt --wait
      ndr ingest downloads/ --watch
    """
    if watch and (wait or not all(path.is_dir() for path in paths)):
        raise click.UsageError("--watch takes folders that exist, and no --wait.")

    from workers import sources

    files = [] if watch else sources.find(paths)

    from workers import intake
    from workers.blobs import BlobStore
    from workers.settings import load_settings
    from workers.store.database import open_database

    settings = load_settings()
    with open_database(settings) as engine:
        blobs = BlobStore(settings.blobs)
        if watch:
            _watch(settings, paths, linked, lambda chunk: intake.admit(engine, blobs, chunk))
            return
        crawl = _Crawl(files, linked)
        ids: set[int] = set()
        urls: list[str] = []
        for chunk in crawl.chunks("Storing"):
            stored = intake.admit(engine, blobs, chunk)
            if wait:
                ids.update(stored)
                urls += [arrival.sighting.url for arrival in chunk if arrival.content is None]
        crawl.require_some()
        remark(f"Stored {crawl}.")
        if wait:
            _await_outcome(settings, engine, ids, urls)
        else:
            remark("`ndr status` shows what is pending, and `ndr alerts` what is found.")
    crawl.require_whole()


def _await_outcome(settings: "Settings", engine: "Engine", ids: set[int], urls: Sequence[str]) -> None:
    from workers.cli.waiting import wait_until_done
    from workers.store import fetches, reports

    wait_until_done(settings, engine)
    with engine.connect() as connection:
        ids = ids.union(fetches.images_at(connection, urls))
        unfetched, unchecked = fetches.failures(connection, urls), reports.image_failures(connection, ids)
        alerts = reports.alert_count(connection, ids)
    failures = unfetched + unchecked
    for failure in failures[:MAX_REASONS]:
        outcome = "Will retry" if failure.state == "retrying" else "Skipped"
        remark(f"{outcome} {location(failure.source)}: {failure.problem}")
    if len(failures) > MAX_REASONS:
        remark(f"`ndr failures` lists these and {len(failures) - MAX_REASONS:,} more.")
    if not ids:
        raise NdrError("None of the URLs could be fetched, for the reasons above.")
    remark(f"They have {counted(alerts, 'alert')}{': see `ndr alerts`' if alerts else ''}.")
    if any(failure.state == "failed" for failure in unchecked):
        raise NdrError("Some images failed: mend the cause, and run `ndr failures --retry`.")


def _watch(
    settings: "Settings", folders: Sequence[Path], linked: bool, admit: Callable[[list[Arrival]], object]
) -> None:
    """Waits out any outage. After a restart all files are read again, which changes nothing."""
    from workers import logs
    from workers.outages import persist
    from workers.sources.watching import watch
    from workers.system.processes import stop_on_signals

    logs.configure("ingest", settings)
    stop = stop_on_signals()
    for files in watch(folders, stop):
        crawl = _Crawl(files, linked)
        for chunk in crawl.chunks("Storing"):
            persist(partial(admit, chunk), stop)
            if stop.is_set():
                return
        remark(f"Stored {crawl}.")


@click.command()
@options.paths
@options.kafka
@options.wait
@linked
def publish(paths: tuple[Path, ...], kafka: str | None, wait: bool, linked: bool) -> None:
    """Send files to Kafka, as a crawler would.

    It reads what `ndr ingest` reads. Kafka's address defaults to that of the running `ndr up`. A picture too large for
    a message goes into the blob store, and the message refers to it.

    \b
    Example:
      ndr publish downloads/ --kafka localhost:9092
    """
    from workers import sources

    crawl = _Crawl(sources.find(paths), linked)

    from workers.settings import load_settings
    from workers.stream import clients, publisher
    from workers.system.instance import LAUNCH_SECONDS, with_kafka

    settings = with_kafka(load_settings(kafka=kafka), LAUNCH_SECONDS)
    clients.create_topics(settings)
    with clients.open_producer(settings) as producer:
        large = sum(publisher.publish(settings, producer, chunk) for chunk in crawl.chunks("Publishing"))
    crawl.require_some()
    remark(f"Published {crawl} to {settings.crawl_topic}.")
    if large:
        remark(f"{counted(large, 'large image')} went by reference: the monitor must use the store {settings.blobs}")
    if wait:
        from workers.cli.waiting import wait_until_done
        from workers.store.database import open_database

        with open_database(settings) as engine:
            wait_until_done(settings, engine, for_kafka=True)
    crawl.require_whole()
