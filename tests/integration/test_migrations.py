import pytest
from alembic import command
from alembic.script import ScriptDirectory

from ndr_core.errors import NdrError
from tests.harness.pipeline import Pipeline
from workers.blobs import BlobStore
from workers.settings import Settings
from workers.store.database import open_database, run
from workers.store.migrate import alembic_config, migrate, upgrade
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
    with engine.connect() as connection:
        (config := alembic_config()).attributes["connection"] = connection
        command.check(config)  # Or the draft of the next revision would hold changes that nobody made.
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


FIRST_ROWS = """
    UPDATE ledger SET model = 'an earlier model', watchlist_version = 3, archive_version = 1;
    INSERT INTO owners (name) VALUES ('studio'), ('another');
    INSERT INTO works (owner_id, name, source, sha256, width, height, state, duplicate_of, problem) VALUES
        (1, 'cat', 'file:///cat', :cat, 451, 300, 'active', NULL, NULL),
        (1, 'twin', 'file:///twin', :cat, 451, 300, 'removed', 1, NULL),
        (2, 'page', 'file:///page', :page, NULL, NULL, 'unreadable', NULL, 'no picture');
    INSERT INTO work_fingerprints (position, model, data, work_id, removed)
        VALUES (1, 'an earlier model', 'old', 1, false), (2, 'an earlier model', '', 2, true);
    INSERT INTO images (sha256, size, width, height, state, problem) VALUES
        (:copy, 1, 451, 300, 'indexed', NULL), (:pending, 1, NULL, NULL, 'pending', NULL),
        (:page, 1, NULL, NULL, 'unreadable', 'no picture');
    INSERT INTO image_fingerprints (position, model, data, image_id, watchlist_version)
        VALUES (1, 'an earlier model', 'old', 1, 3);
    INSERT INTO sightings (image_id, url, page, url_key, page_key)
        SELECT image, url, NULL, sha256(convert_to(url, 'UTF8')), sha256('')
        FROM (VALUES (1, 'known'), (2, 'pending'), (3, 'page')) AS seen (image, url);
    INSERT INTO matches (work_id, image_id, model, score, channels, outline, work_share, image_share, mirrored, changes)
        VALUES (1, 1, 'an earlier model', 0.99, '{local}', '[[0, 0], [9, 0], [9, 9], [0, 9]]', 1, 1, false, '{}');
    INSERT INTO alerts (match_id, sighting_id, url_key) VALUES (1, 1, sha256('known'));
    INSERT INTO outbox (alert_id, destination) SELECT id, 'kafka' FROM alerts;
    INSERT INTO jobs (kind, subject) VALUES ('check', 2);
    INSERT INTO dead_letters (origin, reason) VALUES ('ndr.crawl/0/7', 'not JSON')
"""
# Fingerprints and jobs may be made anew. These rows are the users', and each of their first values must stay.
KEPT = ("owners", "works", "images", "sightings", "matches", "alerts", "outbox", "dead_letters")


def kept_rows(engine):
    with engine.connect() as connection:
        return {
            table: [dict(row) for row in run(connection, f"SELECT * FROM {table} ORDER BY 1").mappings()]
            for table in KEPT
        }


def test_a_database_of_the_first_revision_migrates_whole_and_carries_on(
    new_database, tmp_path, samples, default_matcher
):
    blobs = BlobStore(tmp_path / "blobs")
    blobs.create()
    files = {"cat": samples.works / "chelsea.png", "copy": samples.crawl / "cat-grey.jpg"}
    files["pending"] = samples.crawl / "cat-captioned.jpg"
    digests = blobs.put([*(path.read_bytes() for path in files.values()), b"<html>"])
    with new_database() as engine:
        with engine.begin() as connection:
            upgrade(connection, "0001")
            run(connection, FIRST_ROWS, **dict(zip([*files, "page"], digests, strict=True)))
        before = kept_rows(engine)
        migrate(engine, with_queue=False)
        for table, rows in kept_rows(engine).items():
            assert [{name: row[name] for name in before[table][0]} for row in rows] == before[table]

        pipeline = Pipeline(engine, tmp_path, default_matcher, samples)
        pipeline.see("cat-grey.jpg", "new")
        pipeline.drain()
        assert pipeline.alerts() == [("known", "cat"), ("new", "cat"), ("pending", "cat")]
        assert pipeline.sql("SELECT id FROM alerts ORDER BY number LIMIT 1") == [(before["alerts"][0]["id"],)]
        assert pipeline.sql("SELECT count(*) FROM outbox") == [(3,)]
