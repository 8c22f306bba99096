import hashlib

import pytest

from ndr_core.errors import NdrError
from tests.harness.pipeline import Pipeline
from workers import backups
from workers.blobs import BlobStore
from workers.store.database import schema_revision
from workers.store.migrate import migrate
from workers.store.schema import REVISION

CAT, COPY = "chelsea.png", "cat-grey.jpg"
TABLES = """
    SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
    WHERE schemaname NOT IN ('pg_catalog', 'information_schema')
"""


def contents(engine):
    """Every row of every table, whether the backup knows of it or not."""
    with engine.connect() as connection:
        rows = connection.execution_options(no_parameters=True).exec_driver_sql
        return {table: sorted(rows(f"SELECT md5(t::text) FROM {table} t")) for table in rows(TABLES).scalars().all()}


def quietly(*_):
    pass


@pytest.fixture
def empty(new_database):
    with new_database() as engine:
        yield engine


@pytest.fixture
def back_up(pipeline, tmp_path):
    pipeline.register(CAT)
    pipeline.see(COPY, "a\tb\\n 'é'", "https://a.example/")
    pipeline.see("coffee-tilted.jpg", "archived")
    pipeline.see("no picture", data=b"<html>")
    pipeline.drain()
    pipeline.see("cat-captioned.jpg", "pending")
    return lambda progress=quietly: backups.back_up(pipeline.engine, pipeline.blobs, tmp_path / "backup", progress)


@pytest.fixture
def restore(empty, tmp_path):
    return lambda: backups.restore(
        empty, BlobStore(tmp_path / "new/blobs"), backups.newest_dump(tmp_path / "backup"), quietly
    )


def test_a_restored_monitor_has_every_row_and_carries_on(pipeline, back_up, restore, empty, tmp_path, default_matcher):
    back_up()
    pipeline.see("coins.jpg")
    before = contents(pipeline.engine)
    assert back_up(lambda *_: pipeline.see(COPY, "during the backup")).pictures == 6
    assert restore().lost == []
    assert contents(empty) == before

    restored = Pipeline(empty, tmp_path / "new", default_matcher, pipeline.samples)
    restored.register("coffee.png", owner="another")
    restored.drain()
    assert restored.alerts() == [("a\tb\\n 'é'", CAT), ("archived", "coffee.png"), ("pending", CAT)]
    assert {path.stat().st_mode & 0o077 for path in (tmp_path / "backup").rglob("*")} == {0}


def test_a_database_that_was_only_migrated_counts_as_empty_but_one_with_data_is_left_alone(back_up, restore, empty):
    back_up()
    migrate(empty, with_queue=False)
    restore()
    with pytest.raises(NdrError, match="in use already"):
        restore()


def test_an_interrupted_backup_is_not_taken_for_a_whole_one(back_up, restore, tmp_path):
    with pytest.raises(ZeroDivisionError):
        back_up(lambda *_: 1 / 0)
    assert [path.name for path in (tmp_path / "backup").iterdir()] == ["blobs"]
    with pytest.raises(NdrError, match="no finished backup"):
        restore()


@pytest.mark.parametrize("damage", [lambda data: data[:-100], lambda data: data.replace(b"archived", b"Archived")])
def test_a_damaged_backup_restores_nothing(back_up, restore, empty, damage):
    dump = back_up().dump
    dump.write_bytes(damage(dump.read_bytes()))
    with pytest.raises(NdrError, match="damaged"):
        restore()
    assert contents(empty) == {}


def test_a_missing_picture_is_named_and_the_rest_is_saved(pipeline, back_up, restore, empty):
    digest = hashlib.sha256(b"<html>").hexdigest()
    pipeline.blobs.erase([digest])
    for outcome in (back_up(), restore()):
        assert [digest in reason for reason in outcome.lost] == [True]
    with empty.connect() as connection:
        assert schema_revision(connection) == REVISION
