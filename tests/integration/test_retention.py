import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from tests.harness.patience import eventually
from workers import retention
from workers.store import discards, expiry
from workers.store.expiry import Pruned

CAT, COPY, OTHER_COPY, INNOCENT = "chelsea.png", "cat-grey.jpg", "coffee-tilted.jpg", "coins.jpg"


def cutoff():
    return datetime.now(UTC) - timedelta(days=90)


def age(pipeline):
    """Let a year pass."""
    pipeline.sql("""
        UPDATE images SET received_at = received_at - interval '1 year';
        UPDATE sightings SET last_seen = last_seen - interval '1 year';
        UPDATE dead_letters SET received_at = received_at - interval '1 year'
    """)
    for path in (pipeline.folder / "blobs").rglob("*"):
        os.utime(path, (0, 0))


def prune(pipeline):
    return retention.prune(pipeline.engine, pipeline.blobs, cutoff(), lambda _: None)


def urls(pipeline):
    return [url for (url,) in pipeline.sql("SELECT url FROM sightings ORDER BY url")]


def has_blob(pipeline, name):
    return not pipeline.blobs.lacking([hashlib.sha256((pipeline.samples.crawl / name).read_bytes()).hexdigest()])


def someone_waits(pipeline):
    eventually(lambda: pipeline.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"))


@pytest.fixture
def old_image(pipeline):
    pipeline.see(INNOCENT)
    pipeline.drain()
    age(pipeline)


def test_only_what_is_old_and_no_evidence_goes(pipeline, samples, monkeypatch):
    monkeypatch.setattr(retention, "STEP", 2)
    work = pipeline.register(CAT)
    pipeline.see(COPY, "evidence", page="one page")
    pipeline.see(COPY, "evidence", page="another page")
    for name in (INNOCENT, "brick.jpg", "grass.jpg"):
        pipeline.see(name)
    pipeline.see("ihc.jpg", "once")
    pipeline.see("no picture", data=b"<html>")
    pipeline.drain()
    pipeline.remove(work)  # Its alerts stay, and so does their evidence.
    pipeline.see(OTHER_COPY, "unchecked")
    pipeline.sql("INSERT INTO dead_letters (origin, reason) VALUES ('a', 'b')")
    age(pipeline)
    pipeline.see("ihc.jpg", "still")

    size = sum((samples.crawl / name).stat().st_size for name in (INNOCENT, "brick.jpg", "grass.jpg")) + len(b"<html>")
    with pipeline.engine.connect() as connection:
        preview = expiry.preview(connection, cutoff())
    assert preview == prune(pipeline) == Pruned(images=4, size=size, sightings=1, failures=1)
    assert urls(pipeline) == ["evidence", "evidence", "still", "unchecked"]
    assert [has_blob(pipeline, name) for name in (COPY, "ihc.jpg", OTHER_COPY, INNOCENT)] == [True, True, True, False]
    assert pipeline.alerts() == [("evidence", CAT)]
    assert prune(pipeline) == Pruned()
    assert pipeline.sql("SELECT * FROM discards") == []


def test_an_old_sighting_that_was_just_received_stays(pipeline):
    pipeline.see(INNOCENT)
    pipeline.drain()
    pipeline.sql("UPDATE sightings SET first_seen = '2001-01-01', last_seen = '2001-01-01'")
    assert prune(pipeline) == Pruned()


def test_the_archive_forgets_a_pruned_image_and_takes_it_again(pipeline):
    pipeline.see(COPY, "pruned")
    pipeline.register("rocket.jpg")  # Its search brings the archive into the local index.
    pipeline.drain()
    age(pipeline)
    pipeline.see("cat-captioned.jpg", "kept")
    assert prune(pipeline).images == 1
    pipeline.register(CAT)
    pipeline.drain()
    assert pipeline.alerts() == [("kept", CAT)]
    pipeline.see(COPY, "again")
    pipeline.drain()
    assert pipeline.alerts() == [("again", CAT), ("kept", CAT)]


def test_a_blob_that_is_also_a_work_stays(pipeline, samples, old_image):
    pipeline.register("coins", data=(samples.crawl / INNOCENT).read_bytes())
    assert (prune(pipeline).images, has_blob(pipeline, INNOCENT)) == (1, True)


def test_a_blob_that_a_message_may_refer_to_waits_for_a_later_run(pipeline, samples, old_image):
    pipeline.sql("INSERT INTO offsets VALUES ('ndr', 'ndr.crawl', 0, 0)")
    pipeline.blobs.put([(samples.crawl / INNOCENT).read_bytes()], renew=True)
    assert (prune(pipeline).spared, urls(pipeline), has_blob(pipeline, INNOCENT)) == (1, [], True)
    age(pipeline)
    assert (prune(pipeline).images, has_blob(pipeline, INNOCENT)) == (0, False)


def test_an_image_that_is_seen_again_after_it_was_chosen_stays(pipeline, old_image):
    with pipeline.engine.begin() as connection:
        chosen = expiry.expired_images(connection, cutoff(), 0, 10)
        pipeline.see(INNOCENT)
        assert (len(chosen), expiry.delete_images(connection, cutoff(), chosen)) == (1, [])


def test_a_blob_stays_that_the_intake_has_just_found_in_place(pipeline, old_image, monkeypatch):
    put, pruning = pipeline.blobs.put, []

    def put_and_be_overtaken(contents, **options):
        digests = put(contents, **options)
        pruning.append(thread.submit(prune, pipeline))
        someone_waits(pipeline)
        return digests

    monkeypatch.setattr(pipeline.blobs, "put", put_and_be_overtaken)
    with ThreadPoolExecutor(1) as thread:
        pipeline.see(INNOCENT, "again")
    assert (pruning[0].result().images, urls(pipeline), has_blob(pipeline, INNOCENT)) == (1, ["again"], True)


def test_pruning_waits_for_a_backup_and_the_intake_does_not(pipeline, old_image):
    with ThreadPoolExecutor(1) as thread, pipeline.engine.begin() as backup:
        discards.hold_for_backup(backup)
        pruning = thread.submit(prune, pipeline)
        someone_waits(pipeline)
        pipeline.see(COPY)
        assert has_blob(pipeline, INNOCENT)
    assert (pruning.result().images, has_blob(pipeline, INNOCENT)) == (1, False)
