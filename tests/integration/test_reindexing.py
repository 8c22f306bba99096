"""A change of model, while images and works keep coming."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ndr_core import Matcher, Model
from tests.harness.patience import eventually
from workers.matching import dispatcher, succession
from workers.matching.succession import adopt_model
from workers.store import ledger, reindexing
from workers.store.presence import Role, announce

CAT, COPY = "chelsea.png", "cat-grey.jpg"
MODELS = "SELECT model FROM work_fingerprints UNION ALL SELECT model FROM image_fingerprints"


@pytest.fixture(scope="module")
def other_matcher():
    """The default model under another name."""
    model = Model.load()
    vars(model)["id"] = "f" * len(model.id)
    return Matcher(model)


def test_it_keeps_alerts_and_verdicts_through_restarts_and_new_input(pipeline, other_matcher, samples, monkeypatch):
    early, late = sorted(path.name for path in samples.works.iterdir())[1:], "astronaut.png"
    crawl = sorted(path.name for path in samples.crawl.iterdir())
    for name in early:
        pipeline.register(name)
    for name in crawl[::2]:
        pipeline.see(name)
    pipeline.drain()
    pipeline.index()
    pipeline.sql("UPDATE alerts SET state = 'ignored', reviewed_at = now()")
    before = pipeline.sql("SELECT * FROM alerts JOIN matches ON matches.id = match_id")

    monkeypatch.setattr(dispatcher, "REINDEXING_ROOM", 1)
    pipeline.restart(other_matcher)
    with pipeline.engine.connect() as connection:
        assert reindexing.remaining(connection) == len(early) + len(crawl[::2])
    for number, name in enumerate(crawl[1::2]):
        pipeline.see(name)
        if number == 5:
            pipeline.register(late)
        pipeline.step()
        pipeline.index()
        assert pipeline.sql("SELECT * FROM jobs WHERE kind = 'check' OR problem IS NOT NULL") == []
        pipeline.restart(other_matcher)
    pipeline.drain()

    after = pipeline.sql("SELECT * FROM alerts JOIN matches ON matches.id = match_id")
    assert before
    assert all(row in after for row in before)
    assert pipeline.alerts() == sorted(samples.copies.items())
    assert pipeline.sql(MODELS) == [(other_matcher.model.id,)] * (len(early) + 1 + len(crawl))


def test_an_image_that_comes_before_its_work_is_back_does_not_depend_on_the_shortlist(pipeline, other_matcher):
    pipeline.register(CAT)
    pipeline.drain()
    pipeline.restart(other_matcher)
    pipeline.see(COPY)
    pipeline.run(pipeline.queue("check"))
    pipeline.matcher.suspects = lambda *_: []
    pipeline.drain()
    assert pipeline.alerts() == [(COPY, CAT)]


def test_the_model_can_be_changed_back_halfway(pipeline, default_matcher, other_matcher):
    pipeline.register(CAT)
    pipeline.see("camera-mirrored.jpg")
    pipeline.drain()
    pipeline.restart(other_matcher)
    pipeline.step()
    pipeline.restart(default_matcher)
    pipeline.see(COPY)
    pipeline.register("camera.png")
    pipeline.drain()
    assert pipeline.alerts() == [("camera-mirrored.jpg", "camera.png"), (COPY, CAT)]
    assert pipeline.sql(MODELS) == [(default_matcher.model.id,)] * 4


def test_a_worker_with_the_old_model_stores_nothing(pipeline):
    pipeline.see(COPY)
    pipeline.matcher.once_after("check", lambda: adopt_model(pipeline.engine, "another"))
    with pytest.raises(ledger.ModelChanged):
        pipeline.step()
    assert pipeline.sql("SELECT * FROM image_fingerprints") == []
    assert pipeline.sql("SELECT state, attempts FROM jobs") == [("waiting", [])]


def test_a_new_model_waits_for_the_workers_of_the_old(pipeline, monkeypatch, caplog):
    monkeypatch.setattr(succession, "VACANCY_SECONDS", 0)
    with ThreadPoolExecutor(1) as pool:
        with announce(pipeline.engine, Role.WORKER):
            waiting = pool.submit(succession.Succession("another").await_turn, pipeline.engine, threading.Event())
            eventually(lambda: "waiting until they stop" in caplog.text)
            assert pipeline.sql("SELECT model FROM ledger") == [(pipeline.matcher.model.id,)]
        waiting.result()
    assert pipeline.sql("SELECT model FROM ledger") == [("another",)]
