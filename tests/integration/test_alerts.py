import io
import secrets

import pytest
from PIL import Image

from workers.matching import runner
from workers.store import catalog, raising, reports, works

CAT, COPY = "chelsea.png", "cat-grey.jpg"


@pytest.mark.parametrize("works_first", [True, False])
def test_every_copy_alerts_and_nothing_else(pipeline, samples, works_first):
    steps = [(pipeline.register, samples.works), (pipeline.see, samples.crawl)]
    for action, folder in steps if works_first else reversed(steps):
        for path in folder.iterdir():
            action(path.name)
        pipeline.drain()
    assert pipeline.alerts() == sorted(samples.copies.items())
    assert pipeline.sql("SELECT count(*) FROM outbox") == [(len(samples.copies),)]
    assert pipeline.sql("SELECT * FROM jobs") == []


def test_known_bytes_alert_at_a_new_url_without_a_second_check(pipeline):
    pipeline.register(CAT)
    pipeline.drain()
    long_url = secrets.token_hex(100_000)
    for url, page in [("a", None), ("a", None), ("a", "another page"), (long_url, long_url)]:
        pipeline.see(COPY, url, page)
        pipeline.drain()
    assert pipeline.alerts() == sorted([("a", CAT), (long_url, CAT)])
    assert pipeline.sql("SELECT count(*) FROM sightings") == [(3,)]
    assert pipeline.matcher.calls.count("check") == 1


def test_a_task_that_is_delivered_twice_runs_once(pipeline):
    pipeline.see(COPY)
    batch = pipeline.queue("check")
    pipeline.run(batch)
    pipeline.run(batch)
    assert pipeline.matcher.calls == ["check"]


def test_each_owner_of_a_picture_gets_an_alert(pipeline):
    owners = [f"owner {number}" for number in range(6)]
    ids = {pipeline.register(CAT, owner) for owner in owners * 2}
    pipeline.drain()
    pipeline.see(COPY)
    pipeline.drain()
    assert len(ids) == len(owners)
    assert pipeline.alerts() == [(COPY, CAT)] * len(owners)
    assert pipeline.sql("SELECT * FROM works WHERE duplicate_of IS NOT NULL") == []


def test_registration_reports_what_it_cannot_protect_and_duplicates(pipeline, samples):
    blank = io.BytesIO()
    Image.new("RGB", (300, 200), "white").save(blank, "PNG")
    pipeline.register(CAT)
    pipeline.register("twin.png", data=(samples.works / CAT).read_bytes())
    pipeline.register("blank.png", data=blank.getvalue())
    pipeline.register("page.jpg", data=b"<html>")
    pipeline.see(COPY)
    pipeline.drain()
    with pipeline.engine.connect() as connection:
        listed = catalog.listed(connection)
        assert [(work.name, work.state, work.duplicate_name, work.alerts["total"]) for work in listed] == [
            (CAT, "active", None, 1),
            ("twin.png", "active", CAT, 1),
            ("blank.png", "too_plain", None, 0),
            ("page.jpg", "unreadable", None, 0),
        ]


def test_an_unreadable_image_is_set_aside_and_its_batch_goes_on(pipeline):
    pipeline.register(CAT)
    pipeline.see("404.jpg", data=b"<html>Not found</html>")
    pipeline.see(COPY)
    pipeline.drain()
    assert pipeline.alerts() == [(COPY, CAT)]
    with pipeline.engine.connect() as connection:
        assert [(each.source, each.state) for each in reports.image_failures(connection)] == [("404.jpg", "unreadable")]


def test_a_removed_work_is_silent_until_it_comes_back(pipeline):
    work = pipeline.register(CAT)
    pipeline.see(COPY, "before")
    pipeline.drain()
    pipeline.remove(work)
    pipeline.see(COPY, "known bytes")
    pipeline.see("cat-captioned.jpg", "new bytes")
    pipeline.drain()
    assert pipeline.alerts() == [("before", CAT)]
    assert pipeline.register(CAT) == work
    pipeline.drain()
    assert pipeline.alerts() == [("before", CAT), ("known bytes", CAT), ("new bytes", CAT)]


def test_a_resumed_work_catches_up_in_steps_and_after_a_crash(pipeline, monkeypatch):
    def set_paused(paused):
        with pipeline.engine.begin() as connection:
            works.set_paused(connection, work, paused)

    def crash_in_the_second_step(connection, sightings):
        if pipeline.alerts():
            monkeypatch.undo()
            raise OSError
        raise_for_sightings(connection, sightings)

    work, raise_for_sightings = pipeline.register(CAT), raising.raise_for_sightings
    pipeline.drain()
    set_paused(True)
    for url, page in [("a", "one"), ("b", None), ("a", "two"), ("c", None)]:
        pipeline.see(COPY, url, page)
    pipeline.drain()
    set_paused(False)
    monkeypatch.setattr(runner, "USES_STEP", 2)
    monkeypatch.setattr(raising, "raise_for_sightings", crash_in_the_second_step)
    pipeline.step()
    assert pipeline.alerts() == [("a", CAT), ("b", CAT)]
    pipeline.drain()
    assert pipeline.alerts() == [("a", CAT), ("b", CAT), ("c", CAT)]
    assert pipeline.sql("SELECT count(*) FROM outbox") == [(3,)]
