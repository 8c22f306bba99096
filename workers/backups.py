"""Backups of a running monitor, and restoring them.

A backup folder holds one blob store, which each backup adds to, and one ZIP file of the database for each backup. That
file gets its name last, so a backup that was interrupted is never taken for a whole one.
"""

import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from tempfile import NamedTemporaryFile

from pydantic import BaseModel, ValidationError
from sqlalchemy import Connection, Engine

from ndr_core.errors import NdrError
from workers.blobs import BadBlob, BlobStore
from workers.chunks import CHUNK_ITEMS, chunked
from workers.descriptors import sync
from workers.store import discards, dumps, presence
from workers.store.database import schema_revision
from workers.store.migrate import upgrade
from workers.store.schema import REVISION

# It is told how many pictures are done, and of how many.
Progress = Callable[[int, int], object]

_MANIFEST, _DIGESTS = "manifest.json", "blobs.txt"


class _Manifest(BaseModel):
    revision: str
    tables: dict[str, list[str]]
    sequences: dict[str, int]
    pictures: int


@dataclass(frozen=True, kw_only=True)
class Outcome:
    dump: Path
    pictures: int
    lost: list[str]  # why, for each picture that could not be copied


def back_up(engine: Engine, blobs: BlobStore, folder: Path, progress: Progress) -> Outcome:
    copies = BlobStore(folder / "blobs")
    copies.create()
    dump = folder / f"database-{datetime.now(UTC):%Y%m%dT%H%M%S.%fZ}.zip"
    with NamedTemporaryFile(dir=folder, prefix=".draft-", delete=False) as draft:
        try:
            with dumps.long_transaction(engine) as guard:
                discards.hold_for_backup(guard)  # Before the snapshot, so that every blob that it names stays.
                with dumps.long_transaction(engine, snapshot=True) as snapshot, zipfile.ZipFile(draft, "w") as archive:
                    manifest = _write_database(snapshot, archive)
                with zipfile.ZipFile(draft) as archive:
                    lost = _copy_blobs(archive, manifest, blobs, copies, progress)
            draft.flush()
            os.fsync(draft.fileno())
            os.replace(draft.name, dump)
        finally:
            Path(draft.name).unlink(missing_ok=True)
    sync(folder)
    return Outcome(dump=dump, pictures=manifest.pictures, lost=lost)


def _write_database(snapshot: Connection, archive: zipfile.ZipFile) -> _Manifest:
    tables = dumps.tables()
    for table, columns in tables.items():
        with archive.open(f"{table}.copy", "w", force_zip64=True) as file:
            dumps.write_table(snapshot, table, columns, file)
    with archive.open(_DIGESTS, "w", force_zip64=True) as file:
        pictures = dumps.write_digests(snapshot, file)
    manifest = _Manifest(revision=REVISION, tables=tables, sequences=dumps.sequences(snapshot), pictures=pictures)
    archive.writestr(_MANIFEST, manifest.model_dump_json(indent=2))
    return manifest


def _copy_blobs(
    archive: zipfile.ZipFile, manifest: _Manifest, source: BlobStore, target: BlobStore, progress: Progress
) -> list[str]:
    """Copy those that the target lacks. Each is checked against its SHA-256 on the way."""
    lost: list[str] = []

    def lacking() -> Iterator[str]:
        with archive.open(_DIGESTS) as file:
            done = 0
            while digests := [line.decode().strip() for line in islice(file, CHUNK_ITEMS)]:
                yield from target.lacking(digests)
                progress(done := done + len(digests), manifest.pictures)

    def contents() -> Iterator[bytes]:
        for found in source.get_many(lacking()):
            if isinstance(found, BadBlob):
                lost.append(str(found))
            elif isinstance(found, Exception):
                raise found
            else:
                yield found

    for chunk in chunked(contents(), len):
        target.put(chunk)
    return lost


def newest_dump(path: Path) -> Path:
    """The database file that a path means: itself, or the newest in a backup folder."""
    if path.is_file():
        return path
    with suppress(ValueError):
        return max(path.glob("database-*.zip"))
    raise NdrError(f"There is no finished backup in {path}: give a folder that `ndr backup` has written.")


def restore(engine: Engine, blobs: BlobStore, dump: Path, progress: Progress) -> Outcome:
    """Fill an empty database, all or nothing. Its schema is then the backup's, and may need migrating."""
    with _opened(dump) as (archive, manifest), dumps.long_transaction(engine) as connection:
        if manifest.revision > REVISION:
            raise NdrError("The backup was written by a later version of ndr: upgrade ndr.")
        revision = schema_revision(connection)
        if revision and (revision > manifest.revision or dumps.holds_data(connection)):
            raise NdrError("The database is in use already: restore into a new NDR_DATA_DIR, or an empty database.")
        if presence.running(connection):
            raise NdrError("Roles of ndr are running on this database: stop them, and restore again.")
        blobs.create()
        lost = _copy_blobs(archive, manifest, BlobStore(dump.parent / "blobs"), blobs, progress)
        upgrade(connection, manifest.revision)
        dumps.clear(connection, list(manifest.tables))
        for table, columns in manifest.tables.items():
            with archive.open(f"{table}.copy") as file:
                dumps.read_table(connection, table, columns, file)
        dumps.set_sequences(connection, manifest.sequences)
    return Outcome(dump=dump, pictures=manifest.pictures, lost=lost)


@contextmanager
def _opened(dump: Path) -> Iterator[tuple[zipfile.ZipFile, _Manifest]]:
    if not (dump.parent / "blobs").is_dir():
        raise NdrError(f"The folder blobs is missing beside {dump}: a backup needs both.")
    try:
        with zipfile.ZipFile(dump) as archive:
            if archive.testzip() or _MANIFEST not in archive.namelist():
                raise zipfile.BadZipFile
            yield archive, _Manifest.model_validate_json(archive.read(_MANIFEST))
    except (zipfile.BadZipFile, ValidationError):
        raise NdrError(f"{dump} is damaged, or no backup of ndr: give an earlier one.") from None
