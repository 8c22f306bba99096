import hashlib

import pytest

from tests.harness.patience import eventually
from workers.store import catalog, jobs

CAT, COPY, OTHER = "chelsea.png", "cat-grey.jpg", "cat-captioned.jpg"
BOTH = [(OTHER, CAT), (COPY, CAT)]
ATTEMPTS = "SELECT state, cardinality(attempts) FROM jobs"


class Death(BaseException):
    """Leaves the runner as a crash would, with no chance to give its jobs back."""


@pytest.fixture
def loaded(pipeline):
    pipeline.register(CAT)
    pipeline.drain()
    pipeline.see(COPY)
    pipeline.see(OTHER)
    return pipeline


def retry(pipeline):
    with pipeline.engine.begin() as connection:
        assert jobs.retry_failed(connection) == 1
    pipeline.drain()


@pytest.mark.parametrize(("error", "problem"), [(Death, "its worker crashed or hung"), (KeyError, "KeyError: 7")])
def test_a_harmful_image_fails_alone(loaded, samples, error, problem):
    def hook(data):
        if data == (samples.crawl / COPY).read_bytes():
            raise error(7)

    loaded.matcher.after["check"] = hook
    for _ in range(2 * jobs.MAX_ATTEMPTS):
        try:
            loaded.step()
        except Death:
            continue
    assert loaded.alerts() == [(OTHER, CAT)]
    assert loaded.sql("SELECT state, cardinality(attempts), problem FROM jobs") == [("failed", 4, problem)]
    loaded.matcher.after.clear()
    retry(loaded)
    assert loaded.alerts() == BOTH


def test_a_missing_disk_uses_no_attempts(loaded):
    (loaded.folder / "blobs").rename(loaded.folder / "away")
    for _ in range(jobs.MAX_ATTEMPTS + 1):
        assert loaded.step()
    assert loaded.sql(ATTEMPTS) == [("waiting", 0)] * 2
    (loaded.folder / "away").rename(loaded.folder / "blobs")
    loaded.drain()
    assert loaded.alerts() == BOTH


@pytest.mark.parametrize("swept_meanwhile", [False, True])
def test_a_lost_database_uses_no_attempts(loaded, swept_meanwhile):
    def cut_off():
        loaded.sql("""
            SELECT pg_terminate_backend(pid, 60000) FROM pg_locks
            WHERE locktype = 'advisory' AND objsubid = 1
              AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        """)
        if swept_meanwhile:
            with loaded.engine.begin() as connection:
                jobs.sweep(connection)

    for _ in range(jobs.MAX_ATTEMPTS + 1):
        loaded.matcher.once_after("check", cut_off)
        assert loaded.step()
    assert loaded.sql(ATTEMPTS) == [("waiting", 0)] * 2
    loaded.drain()
    assert loaded.alerts() == BOTH


def test_the_sweep_leaves_a_living_worker_alone(loaded):
    seen = []
    loaded.matcher.once_after("check", lambda: seen.extend([loaded.step(), loaded.sql(ATTEMPTS)]))
    loaded.drain()
    assert seen == [False, [("running", 1)] * 2]


def test_a_frozen_worker_loses_its_jobs_and_doubles_nothing_when_it_thaws(loaded):
    def meanwhile():
        loaded.sql("UPDATE jobs SET due_at = now()")
        loaded.drain()
        assert loaded.alerts() == BOTH

    loaded.matcher.once_after("check", meanwhile)
    loaded.drain()
    assert loaded.matcher.calls.count("check") == 4
    assert loaded.alerts() == BOTH
    assert loaded.sql(ATTEMPTS) == []


def test_a_lost_task_is_sent_again(loaded):
    lost = loaded.queue("check")
    assert not loaded.step()
    loaded.sql("UPDATE jobs SET due_at = now()")
    eventually(loaded.step)
    loaded.run(lost)
    assert loaded.alerts() == BOTH
    assert loaded.matcher.calls.count("check") == 2


def test_a_lost_blob_fails_visibly_and_can_be_sent_again(loaded, samples):
    loaded.blobs.erase([hashlib.sha256((samples.crawl / COPY).read_bytes()).hexdigest()])
    loaded.drain()
    assert loaded.sql(ATTEMPTS) == [("failed", jobs.MAX_ATTEMPTS)]
    loaded.see(COPY)
    retry(loaded)
    assert loaded.alerts() == BOTH


def works_states(pipeline):
    with pipeline.engine.connect() as connection:
        return [work.state for work in catalog.listed(connection)]


def test_a_failed_work_that_is_removed_and_registered_again_has_not_failed(pipeline):
    work = pipeline.register(CAT)
    pipeline.matcher.after["describe"] = lambda _: 1 / 0
    pipeline.drain()
    assert works_states(pipeline) == ["failed"]
    pipeline.remove(work)
    pipeline.matcher.after.clear()
    pipeline.register(CAT)
    pipeline.drain()
    assert (works_states(pipeline), pipeline.sql(ATTEMPTS)) == (["active"], [])


def test_a_work_that_a_new_model_fails_on_is_not_shown_as_watched(loaded, default_matcher):
    loaded.sql("UPDATE ledger SET model = 'earlier'")
    loaded.restart(default_matcher)
    loaded.matcher.after["describe"] = lambda _: 1 / 0
    loaded.drain()
    assert works_states(loaded) == ["failed"]
