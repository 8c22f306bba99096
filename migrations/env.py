"""Alembic's entry point. `ndr migrate` passes a connection; the `alembic` command uses the settings."""

from alembic import context
from sqlalchemy import Connection

from workers.settings import load_settings
from workers.store.database import database_url, open_engine
from workers.store.schema import metadata


def migrate(connection: Connection) -> None:
    context.configure(
        connection=connection, target_metadata=metadata, version_table="ndr_revision", compare_server_default=True
    )
    with context.begin_transaction():
        context.run_migrations()


if "connection" in context.config.attributes:
    migrate(context.config.attributes["connection"])
else:
    with open_engine(database_url(load_settings())) as engine, engine.begin() as connection:
        migrate(connection)
