"""`ndr prune`, `ndr backup` and `ndr restore`: looking after the stored data."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ndr_core.errors import NdrError
from workers.cli import options
from workers.cli.output import progress, remark
from workers.text import counted

if TYPE_CHECKING:
    from workers.backups import Outcome, Progress

# An "m" could mean minutes or months, and a wrong guess would delete.
DAYS_IN = {"h": 1 / 24, "hour": 1 / 24, "d": 1, "day": 1, "w": 7, "week": 7, "month": 31, "y": 366, "year": 366}
# Longer than the Web has existed, and short enough for any calendar.
MAX_DAYS = 100 * 366


def _age(_: click.Context, __: click.Parameter, text: str) -> timedelta:
    found = re.fullmatch(rf"(\d{{1,9}}) ?({'|'.join(DAYS_IN)})?(?:(?<=[a-z]{{3}})s)?", text.strip().lower())
    if not found or (not found[2] and int(found[1])):
        raise click.BadParameter("write a number and a unit, such as 12h, 90d, 6w, 3months or 2y.")
    return timedelta(days=min(int(found[1]) * DAYS_IN[found[2] or "d"], MAX_DAYS))


@click.command()
@click.option("--older-than", "age", required=True, metavar="AGE", callback=_age, help="Such as 12h, 90d, 6w or 2y.")
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
def prune(age: timedelta, dry_run: bool) -> None:
    """Delete crawled images that were not seen for a while.

    An image that matches a work is evidence, and stays with all its sightings. A work that is registered later will
    not be found in what was deleted. It is safe beside a running monitor.

    \b
    Example:
      ndr prune --older-than 90d
    """
    from tqdm import tqdm

    from workers import retention
    from workers.blobs import BlobStore
    from workers.cli.waiting import wait_until_done
    from workers.settings import load_settings
    from workers.store import expiry, reports
    from workers.store.database import open_database

    settings = load_settings()
    with open_database(settings) as engine:
        with engine.connect() as connection:
            cutoff, searching = reports.clock(connection) - age, expiry.searches_are_pending(connection)
            pruned = expiry.preview(connection, cutoff) if dry_run else None
        if pruned is None:
            if searching:
                remark("Waiting for new works to search the archive, which may hold evidence for them.")
                wait_until_done(settings, engine)
            with progress("Pruning", None, "images") as bar:
                pruned = retention.prune(engine, BlobStore(settings.blobs), cutoff, bar.update)
    images = f"{counted(pruned.images, 'image')} ({tqdm.format_sizeof(pruned.size, 'B') if pruned.size else '0B'})"
    others = f"{counted(pruned.sightings, 'old sighting')} of other images, and {counted(pruned.failures, 'failure')}"
    remark(f"{'Would delete' if dry_run else 'Deleted'} {images}, {others}.")
    if pruned.spared:
        remark(f"A later run erases {counted(pruned.spared, 'file')} written lately, which a message may refer to.")


@contextmanager
def _copying() -> Iterator["Progress"]:
    with progress("Copying", None, "pictures") as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield advance


def _report(outcome: "Outcome", summary: str) -> None:
    for reason in outcome.lost:
        remark(f"Left out: {reason}")
    remark(summary)
    if outcome.lost:
        raise NdrError(f"{counted(len(outcome.lost), 'picture')} could not be copied. All else is whole.")


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False))
def backup(folder: Path) -> None:
    """Copy the database and all pictures to a folder.

    The monitor may be running. Use the same folder each time: only new pictures are copied, and earlier backups stay.

    \b
    Example:
      ndr backup /mnt/backups/ndr
    """
    from workers import backups
    from workers.blobs import BlobStore
    from workers.settings import load_settings
    from workers.store.database import open_database

    settings = load_settings()
    if isinstance(settings.blobs, Path) and (folder / "blobs").resolve() == settings.blobs.resolve():
        raise NdrError(f"{folder} holds the monitor's own data: choose another folder, best on another disk.")
    with open_database(settings) as engine, _copying() as advance:
        outcome = backups.back_up(engine, BlobStore(settings.blobs), folder, advance)
    _report(outcome, f"Saved {outcome.dump}, with {counted(outcome.pictures - len(outcome.lost), 'picture')}.")


@click.command()
@click.argument("source", metavar="BACKUP", type=options.PATH)
def restore(source: Path) -> None:
    """Fill a new monitor from a backup.

    Give the backup's folder for the newest, or one of the database files in it. Nothing is overwritten: use a new
    NDR_DATA_DIR, or an empty database.

    \b
    Example:
      NDR_DATA_DIR=/srv/ndr-new ndr restore /mnt/backups/ndr
    """
    from workers import backups
    from workers.blobs import BlobStore
    from workers.matching.broker import broker_url
    from workers.settings import load_settings
    from workers.store.database import database_url, open_engine
    from workers.store.migrate import migrate
    from workers.system import instance
    from workers.system.postgres import embedded_postgres

    dump, settings = backups.newest_dump(source), load_settings()
    with ExitStack() as stack:
        if settings.database_url is None:
            stack.enter_context(instance.claim(settings))
            url, _ = stack.enter_context(embedded_postgres(settings))
        else:
            url = database_url(settings)
        engine = stack.enter_context(open_engine(url))
        with _copying() as advance:
            outcome = backups.restore(engine, BlobStore(settings.blobs), dump, advance)
        migrate(engine, with_queue=broker_url(settings) is None)
    pictures = counted(outcome.pictures - len(outcome.lost), "picture")
    _report(outcome, f"Restored {dump}, with {pictures}. The monitor can be started.")
