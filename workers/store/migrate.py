"""Brings a database's schema up to date."""

from alembic import command
from alembic.config import Config
from pgmq.install import get_embedded_install_sql
from sqlalchemy import Connection, Engine

from workers.store.database import run, schema_revision

# An arbitrary pair of advisory-lock keys that makes concurrent migrations take turns.
MIGRATION_LOCK = (0x6E6472, 0)


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", "ndr_migrations:.")
    return config


def upgrade(connection: Connection, revision: str) -> None:
    config = alembic_config()
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


def migrate(engine: Engine, *, with_queue: bool) -> None:
    """Apply the missing revisions in one transaction. `with_queue` also installs PGMQ, the default Celery broker."""
    with engine.begin() as connection:
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(%s, %s)", MIGRATION_LOCK)
        schema_revision(connection)
        upgrade(connection, "head")
        if with_queue and run(connection, "SELECT to_regclass('pgmq.meta')").scalar() is None:
            connection.exec_driver_sql(get_embedded_install_sql(), execution_options={"no_parameters": True})
