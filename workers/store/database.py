"""Connecting to PostgreSQL."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import URL, Connection, CursorResult, Engine, create_engine, event, exc, make_url, text

from ndr_core.errors import NdrError
from workers.settings import Settings
from workers.store.schema import REVISION
from workers.system import instance

CONNECTION_OPTIONS = {
    "application_name": "ndr",
    "client_encoding": "utf8",
    # Notice a server that has vanished within about a minute, where TCP alone would take hours.
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}
# The same from the server's side, which frees the locks, and so the jobs, of a machine that has vanished.
SESSION_OPTIONS = "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
# Begins a transaction that need not wait for the disk, because a crash may forget it at no cost.
NO_FLUSH = "SET LOCAL synchronous_commit = off;"


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        url = instance.embedded_url(settings)
    else:
        advice = "NDR_DATABASE_URL is not valid: write postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
        try:
            url = make_url(settings.database_url.get_secret_value())
        except (exc.ArgumentError, ValueError):
            raise NdrError(f"{advice}.") from None
        if url.get_backend_name() not in ("postgresql", "postgres"):
            raise NdrError(f"{advice}.")
        if "@" in (url.host or ""):  # The rest of a password, which a connection error would print.
            raise NdrError(f"{advice}, with %40 for an @ in the password.")
    return url.set(drivername="postgresql+psycopg2", query={**CONNECTION_OPTIONS, **url.query})


def _set_up_session(driver: Any, _: object) -> None:
    with driver, driver.cursor() as cursor:
        cursor.execute(SESSION_OPTIONS)


@contextmanager
def open_engine(url: URL) -> Iterator[Engine]:
    # The ledger's lock is only correct if each statement sees what was committed before it, whatever the server's
    # default isolation level.
    engine = create_engine(url, hide_parameters=True, isolation_level="READ COMMITTED")
    event.listen(engine, "connect", _set_up_session)
    try:
        yield engine
    finally:
        engine.dispose()


@contextmanager
def open_database(settings: Settings) -> Iterator[Engine]:
    """An engine for a database whose schema is this version's."""
    with open_engine(database_url(settings)) as engine:
        with engine.connect() as connection:
            if schema_revision(connection) != REVISION:
                raise NdrError("The database's schema is missing or out of date: run `ndr migrate`.")
        yield engine


def schema_revision(connection: Connection) -> str | None:
    """The schema's revision, or None in an empty database. Refuses a database that a later version has written."""
    if run(connection, "SELECT to_regclass('ndr_revision')").scalar() is None:
        return None
    revision: str | None = run(connection, "SELECT version_num FROM ndr_revision").scalar()
    if revision is not None and revision > REVISION:
        raise NdrError("The database was written by a later version of ndr: upgrade ndr.")
    return revision


def run(connection: Connection, sql: str, **parameters: object) -> CursorResult[*tuple[Any, ...]]:
    return connection.execute(text(sql), parameters)
