"""The monitor's database, for a command that needs one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlalchemy import Connection


@contextmanager
def transaction() -> Iterator["Connection"]:
    from workers.settings import load_settings
    from workers.store.database import open_database

    with open_database(load_settings()) as engine, engine.begin() as connection:
        yield connection
