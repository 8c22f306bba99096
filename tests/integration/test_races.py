"""Each test forces one interleaving: either in the middle of matching, or while a transaction is about to commit."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event

from tests.harness.patience import eventually

CAT, COPY = "chelsea.png", "cat-grey.jpg"


def overlap(pipeline, first, second):
    """Start `second` when `first` has written under the ledger's lock but not committed, and commit only once
    `second` has either finished or is waiting for that lock."""
    started = []
    blocked = "SELECT 1 FROM pg_locks WHERE NOT granted"
    holds_lock = "SELECT 1 FROM pg_locks WHERE pid = pg_backend_pid() AND relation = 'ledger'::regclass"
    wrote = "SELECT pg_current_xact_id_if_assigned()"

    def before_commit(connection):
        if not started and all(connection.exec_driver_sql(sql).scalar() for sql in (holds_lock, wrote)):
            started.append(None)
            started.append(pool.submit(second))
            eventually(lambda: started[1].done() or pipeline.sql(blocked))

    with ThreadPoolExecutor(1) as pool:
        event.listen(pipeline.engine, "commit", before_commit)
        first()
        started[1].result()


def run_all(pipeline, *kinds):
    for kind in kinds:
        pipeline.run(pipeline.queue(kind))
        if kind == "search" and (batch := pipeline.queue(kind, shard=1)):
            pipeline.run(batch)


def test_a_work_joins_and_searches_while_the_image_is_being_matched(pipeline):
    pipeline.see(COPY)
    pipeline.register(CAT)
    pipeline.matcher.once_after("check", lambda: run_all(pipeline, "describe", "search"))
    run_all(pipeline, "check")
    assert pipeline.alerts() == []
    pipeline.drain()
    assert pipeline.alerts() == [(COPY, CAT)]


def test_an_image_is_not_checked_twice_for_a_work_that_has_yet_to_search(pipeline):
    pipeline.see(COPY)
    pipeline.register(CAT)
    pipeline.matcher.once_after("check", lambda: run_all(pipeline, "describe"))
    run_all(pipeline, "check")
    assert pipeline.sql("SELECT kind FROM jobs") == [("search",)]
    pipeline.drain()
    assert pipeline.alerts() == [(COPY, CAT)]


@pytest.mark.parametrize("method", ["describe", "duplicates", "suspects"])
def test_an_image_passes_while_the_work_is_being_described_or_searched(pipeline, method):
    pipeline.see("coins.jpg")
    pipeline.drain()
    pipeline.register(CAT)
    pipeline.matcher.once_after(method, lambda: (pipeline.see(COPY), run_all(pipeline, "check")))
    pipeline.drain()
    assert pipeline.alerts() == [(COPY, CAT)]


@pytest.mark.parametrize("order", [1, -1], ids=["image commits first", "work commits first"])
def test_a_work_and_an_image_commit_together(pipeline, order):
    pipeline.see(COPY)
    pipeline.register(CAT)
    sides = [lambda: run_all(pipeline, "check"), lambda: run_all(pipeline, "describe", "search")]
    overlap(pipeline, *sides[::order])
    pipeline.drain()
    assert pipeline.alerts() == [(COPY, CAT)]


def test_an_image_is_pruned_while_it_is_being_matched(pipeline):
    pipeline.register(CAT)
    pipeline.drain()
    pipeline.see(COPY)
    pipeline.matcher.once_after("check", lambda: pipeline.sql("DELETE FROM sightings; DELETE FROM images"))
    pipeline.drain()
    assert pipeline.sql("SELECT 1 FROM jobs UNION ALL SELECT 1 FROM image_fingerprints") == []


def test_a_work_joins_while_its_copy_is_being_rechecked_for_another(pipeline, samples):
    pipeline.see(COPY)
    pipeline.drain()
    pipeline.register(CAT)
    run_all(pipeline, "describe", "search")
    pipeline.register("late.png", data=(samples.works / CAT).read_bytes())
    pipeline.matcher.once_after("check", lambda: run_all(pipeline, "describe", "search"))
    pipeline.drain()
    assert pipeline.alerts() == [(COPY, CAT), (COPY, "late.png")]


@pytest.mark.parametrize("order", [1, -1], ids=["match commits first", "sighting commits first"])
def test_a_sighting_and_a_match_commit_together(pipeline, order):
    pipeline.register(CAT)
    pipeline.drain()
    pipeline.see(COPY, "a")
    overlap(pipeline, *[lambda: run_all(pipeline, "check"), lambda: pipeline.see(COPY, "b")][::order])
    assert pipeline.alerts() == [("a", CAT), ("b", CAT)]


def test_a_work_is_removed_while_its_copy_is_being_matched(pipeline):
    work = pipeline.register(CAT)
    pipeline.drain()
    pipeline.see(COPY)
    pipeline.matcher.once_after("check", lambda: pipeline.remove(work))
    pipeline.drain()
    assert pipeline.alerts() == []


def test_a_removal_and_a_match_commit_together(pipeline):
    work = pipeline.register(CAT)
    pipeline.drain()
    pipeline.see(COPY)
    overlap(pipeline, lambda: pipeline.remove(work), lambda: run_all(pipeline, "check"))
    assert pipeline.sql("SELECT state FROM images") == [("indexed",)]
    assert pipeline.alerts() == []


def test_a_work_is_removed_while_it_is_being_described(pipeline):
    work = pipeline.register(CAT)
    pipeline.see(COPY)
    pipeline.matcher.once_after("describe", lambda: pipeline.remove(work))
    pipeline.drain()
    assert pipeline.sql("SELECT state FROM works") == [("removed",)]
    assert pipeline.alerts() == []


def test_a_work_comes_back_while_its_first_job_is_starting(pipeline):
    work = pipeline.register(CAT)
    batch = pipeline.queue("describe")
    pipeline.remove(work)
    overlap(pipeline, lambda: pipeline.register(CAT), lambda: pipeline.run(batch))
    pipeline.drain()
    assert pipeline.sql("SELECT state FROM works") == [("active",)]
