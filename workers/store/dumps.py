"""Copies all tables out of one snapshot, and into an empty database.

It uses COPY, because pg_dump and pg_restore must suit the server's version, and ndr runs on whichever it is given.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import IO

from sqlalchemy import Connection, Engine

from workers.store.database import run
from workers.store.schema import metadata
from workers.store.schema.matching import lookups

_UNHURRIED = "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0"


@contextmanager
def long_transaction(engine: Engine, *, snapshot: bool = False) -> Iterator[Connection]:
    level = "REPEATABLE READ" if snapshot else "READ COMMITTED"
    with engine.connect().execution_options(isolation_level=level) as connection, connection.begin():
        run(connection, _UNHURRIED)
        yield connection


def tables() -> dict[str, list[str]]:
    """Each table's stored columns. A table comes after those that it refers to."""
    kept = [table for table in metadata.sorted_tables if table is not lookups]  # A search's upload is never kept.
    return {table.name: [each.name for each in table.columns if not each.computed] for table in kept}


def _quoted(connection: Connection, *names: str) -> str:
    return ", ".join(map(connection.dialect.identifier_preparer.quote_identifier, names))


def _copy(connection: Connection, statement: str, file: IO[bytes]) -> None:
    with closing(connection.connection.cursor()) as cursor:
        cursor.copy_expert(statement, file, 1 << 20)


def write_table(connection: Connection, table: str, columns: Sequence[str], file: IO[bytes]) -> None:
    _copy(connection, f"COPY {_quoted(connection, table)} ({_quoted(connection, *columns)}) TO STDOUT BINARY", file)


def write_digests(connection: Connection, file: IO[bytes]) -> int:
    """The SHA-256 of every blob in use, one a line. Returns how many."""
    used = "(SELECT sha256 FROM works UNION SELECT sha256 FROM images)"
    _copy(connection, f"COPY {used} TO STDOUT", file)
    return int(run(connection, f"SELECT count(*) FROM {used} AS used").scalar_one())


def sequences(connection: Connection) -> dict[str, int]:
    sql = "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = current_schema() AND last_value > 0"
    return {row.sequencename: row.last_value for row in run(connection, sql)}


def holds_data(connection: Connection) -> bool:
    sql = "SELECT EXISTS (SELECT FROM owners) OR EXISTS (SELECT FROM images)"
    return bool(run(connection, sql).scalar())


def clear(connection: Connection, names: Sequence[str]) -> None:
    """Drop the rows that the migrations have put in."""
    run(connection, f"TRUNCATE {_quoted(connection, *names)}")


def read_table(connection: Connection, table: str, columns: Sequence[str], file: IO[bytes]) -> None:
    name = _quoted(connection, table)
    run(connection, f"ALTER TABLE {name} DISABLE TRIGGER USER")  # What they once wrote is in the dump too.
    _copy(connection, f"COPY {name} ({_quoted(connection, *columns)}) FROM STDIN BINARY", file)
    run(connection, f"ALTER TABLE {name} ENABLE TRIGGER USER; ANALYZE {name}")


def set_sequences(connection: Connection, values: Mapping[str, int]) -> None:
    for name, value in values.items():
        run(connection, "SELECT setval(quote_ident(:name), :value)", name=name, value=value)
