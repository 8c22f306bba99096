import pytest
from alembic.script import ScriptDirectory

from ndr_core.errors import NdrError
from workers.settings import Settings
from workers.store.database import open_database
from workers.store.migrate import alembic_config, migrate
from workers.store.schema import REVISION, metadata

CATALOG = """
    SELECT concat_ws(' ', table_name, column_name, udt_name, is_nullable, column_default, identity_generation)
    FROM information_schema.columns WHERE table_schema = 'public'
    UNION SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
    UNION SELECT concat_ws(' ', conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE connamespace = 'public'::regnamespace
"""


def catalog(engine):
    with engine.connect() as connection:
        return {line for line in connection.exec_driver_sql(CATALOG).scalars() if "ndr_revision" not in line}


def test_the_migrations_give_the_declared_schema(engine, new_database):
    with new_database() as declared:
        metadata.create_all(declared)
        assert catalog(engine) == catalog(declared)
    assert ScriptDirectory.from_config(alembic_config()).get_heads() == [REVISION]


def test_migrating_again_changes_nothing(engine):
    before = catalog(engine)
    migrate(engine, with_queue=True)
    migrate(engine, with_queue=True)
    assert catalog(engine) == before


def test_a_database_of_a_later_version_is_left_alone(engine):
    with engine.begin() as connection:
        connection.exec_driver_sql("UPDATE ndr_revision SET version_num = '9999'")
    with pytest.raises(NdrError, match="upgrade ndr"):
        migrate(engine, with_queue=False)


def test_an_empty_database_asks_for_migration(new_database):
    with new_database() as empty:
        settings = Settings(database_url=empty.url.render_as_string(hide_password=False))
        with pytest.raises(NdrError, match="ndr migrate"), open_database(settings):
            pass
