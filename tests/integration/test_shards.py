"""Searches of an archive in several shards, for new works and for uploaded pictures."""

import io

import pytest

from ndr_core import UnreadablePicture
from tests.harness.pipeline import Inline
from workers.matching import batches, runner
from workers.matching.dispatcher import dispatch
from workers.matching.indexer import Indexer
from workers.matching.lookup import NoAnswer, search_archive
from workers.samples import photo
from workers.settings.matching import Part
from workers.store.presence import Role, announce
from workers.store.reports import holdup

CAT = "chelsea.png"
FIRST, SECOND = Part(number=1, of=2), Part(number=2, of=2)


@pytest.fixture
def sharded(pipeline, samples):
    """The 14 images of the crawl, in four shards."""
    pipeline.sql("UPDATE ledger SET shard_size = 4")
    for path in sorted(samples.crawl.iterdir()):
        pipeline.see(path.name)
    pipeline.drain()
    return pipeline


def found_urls(pipeline, found):
    urls = dict(pipeline.sql("SELECT image_id, url FROM sightings"))
    return sorted(urls[hit.image_id] for hit in found.hits)


def test_new_works_are_found_in_every_shard(sharded, samples):
    sharded.index()
    for path in samples.works.iterdir():
        sharded.register(path.name)
    sharded.drain()
    assert sharded.alerts() == sorted(samples.copies.items())


def test_a_machine_keeps_only_its_shards(sharded):
    root = sharded.folder / "index"
    sharded.index()
    assert sorted(path.name for path in (root / "archive").iterdir()) == ["1", "2", "3", "4"]
    Indexer(sharded.engine, root, sharded.matcher.model.id, SECOND, Inline()).step()
    assert sorted(path.name for path in (root / "archive").iterdir()) == ["2", "4"]


def test_a_shard_goes_to_its_holders_and_waits_visibly_if_there_are_none(sharded):
    sharded.register(CAT)
    for kind in ("describe", "search"):
        sharded.run(sharded.queue(kind))
    sent = {}
    dispatch(sharded.engine, sent.__setitem__, 9, {SECOND: 9})
    queued = sharded.sql("SELECT shard, batch FROM jobs WHERE state = 'queued' ORDER BY shard")
    assert [(shard, sent[batch]) for shard, batch in queued] == [(2, "ndr_part_2_of_2"), (4, "ndr_part_2_of_2")]
    with announce(sharded.engine, Role.WORKER, part=SECOND), sharded.engine.connect() as connection:
        assert "no running worker holds shard 1" in holdup(connection)
        with announce(sharded.engine, Role.WORKER, part=FIRST):
            assert holdup(connection) is None


def test_a_large_registration_shares_the_workers_with_the_stream_and_with_a_later_work(sharded, monkeypatch):
    monkeypatch.setattr(batches, "SLICE_SECONDS", 0)  # Each batch has time for one job.
    for number in range(40):
        sharded.register("coffee.png", f"owner {number}")
    sharded.step()
    sharded.register(CAT)
    sharded.see("again.jpg", data=(sharded.samples.crawl / "cat-grey.jpg").read_bytes() + b"new bytes")
    sharded.step()
    assert ("again.jpg", CAT) in sharded.alerts()
    assert sharded.sql("SELECT DISTINCT state, attempts FROM jobs") == [("waiting", [])]
    assert sharded.sql("SELECT count(*) FROM jobs WHERE kind = 'describe'") == [(39,)]


def test_an_upload_is_found_and_leaves_nothing_behind(sharded, samples):
    with sharded.working():
        found = search_archive(sharded.engine, (samples.works / CAT).read_bytes(), seconds=120)
    assert found_urls(sharded, found) == ["cat-captioned.jpg", "cat-grey.jpg"]
    assert (found.complete, found.width, found.height) == (True, 451, 300)
    assert sharded.sql("SELECT 1 FROM lookups UNION SELECT 1 FROM jobs UNION SELECT 1 FROM matches") == []


def test_an_upload_with_too_many_suspects_says_that_it_is_incomplete(sharded, samples, monkeypatch):
    monkeypatch.setattr(runner, "MOST_LOOKED_AT", 1)
    with sharded.working():
        assert not search_archive(sharded.engine, (samples.works / "astronaut.png").read_bytes(), seconds=120).complete


def test_an_unusable_upload_is_refused(pipeline):
    photo("cell.png").point(lambda _: 200).save(blank := io.BytesIO(), "PNG")
    with pipeline.working():
        with pytest.raises(UnreadablePicture, match="too little detail"):
            search_archive(pipeline.engine, blank.getvalue(), seconds=120)
        for data in (b"<html>", b""):
            with pytest.raises(UnreadablePicture):
                search_archive(pipeline.engine, data, seconds=120)


def test_an_upload_that_no_worker_takes_is_withdrawn(pipeline):
    with pytest.raises(NoAnswer):
        search_archive(pipeline.engine, b"anything", seconds=0)
    assert pipeline.sql("SELECT 1 FROM lookups UNION SELECT 1 FROM jobs") == []


@pytest.mark.parametrize(("waited", "searches"), [("0", 0), ("1 hour", 1)])
def test_a_search_waits_a_while_for_the_rest_of_a_registration(pipeline, waited, searches):
    pipeline.register(CAT)
    pipeline.step()
    pipeline.register("coffee.png")
    pipeline.sql(f"UPDATE jobs SET due_at = due_at - CAST('{waited}' AS interval)")
    dispatch(pipeline.engine, lambda batch, _: pipeline.run(batch), 1, {})
    assert pipeline.matcher.calls.count("duplicates") == searches
    pipeline.drain()
    assert pipeline.matcher.calls.count("duplicates") == 2
