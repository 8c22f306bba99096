"""Every URL here names a loopback server that the test has started."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.harness.fetching import fetching
from tests.harness.patience import eventually
from tests.harness.site import answer, dripping, serve
from workers import intake
from workers.fetch import download
from workers.records import Arrival, Sighting
from workers.store import fetches

CAT, COPY = "chelsea.png", "cat-grey.jpg"
NOON = datetime(2024, 3, 5, 12, tzinfo=UTC)


@pytest.fixture
def copy(samples):
    return answer((samples.crawl / COPY).read_bytes(), Content_Type="text/plain")


def queue(pipeline, *urls, page=None):
    arrivals = [Arrival(content=None, sighting=Sighting(url=url, page=page, seen_at=NOON)) for url in urls]
    assert intake.admit(pipeline.engine, pipeline.blobs, arrivals) == []


def settle(pipeline):
    eventually(lambda: not pipeline.sql("SELECT 1 FROM fetches WHERE state <> 'failed'"))


def failures(pipeline):
    with pipeline.engine.connect() as connection:
        return {failure.source: (failure.state, failure.problem) for failure in fetches.failures(connection)}


def test_a_url_becomes_an_alert_that_names_its_page(pipeline, site, copy):
    pipeline.register(CAT)
    site.add("/caf%C3%A9%20noir", copy)
    url = site.url("/café noir")
    queue(pipeline, url, url, page="https://me:hunter2@shop.example/a?b=c")
    with fetching(pipeline):
        settle(pipeline)
    pipeline.drain()
    assert pipeline.alerts() == [(url, CAT)]
    assert pipeline.sql("SELECT page, first_seen FROM sightings") == [("https://me:hunter2@shop.example/a?b=c", NOON)]
    assert [request.headers["Referer"] for request in site.requests] == ["https://shop.example/"]


def test_one_download_serves_every_page_that_shows_the_image(pipeline, site, copy):
    for number in range(5):
        queue(pipeline, site.add("/logo", copy), site.url("/gone"), page=f"https://shop.example/{number}")
    with fetching(pipeline, fetch_per_host=1):
        settle(pipeline)
    assert pipeline.sql("SELECT count(*) FROM sightings") == [(5,)]
    assert [request.path for request in site.requests] == ["/logo", "/gone"]


def test_bad_urls_are_set_aside_with_their_reasons_and_the_rest_go_on(pipeline, site, copy):
    with serve("127.0.0.4") as inner:
        reasons = {
            site.url("/gone"): "404",
            site.add("/huge", answer(Content_Length=10**12)): "over the limit",
            inner.add("/a", copy): "NDR_FETCH_NETWORKS",
            site.add("/inward", answer(status=302, Location=inner.url("/a"))): "127.0.0.4 is a private address",
        }
        queue(pipeline, *reasons, site.add("/empty", answer()), site.add("/good", copy))
        with fetching(pipeline):
            settle(pipeline)
        assert inner.requests == []
    found = failures(pipeline)
    assert {url: (state, reasons[url] in problem) for url, (state, problem) in found.items()} == dict.fromkeys(
        reasons, ("failed", True)
    )
    pipeline.drain()
    assert pipeline.sql("SELECT state FROM images ORDER BY size") == [("unreadable",), ("indexed",)]


def test_private_addresses_are_refused_by_default(pipeline, site, copy):
    queue(pipeline, site.add("/a", copy))
    with fetching(pipeline, fetch_networks=()):
        settle(pipeline)
    assert site.requests == []
    assert "private address" in failures(pipeline)[site.url("/a")][1]


def test_a_passing_failure_is_retried_until_the_attempts_run_out(pipeline, site, copy, monkeypatch):
    monkeypatch.setattr(download, "PAUSES", [timedelta(microseconds=1)] * 2)
    answers = iter([answer(status=503), answer(b"half", Content_Length=8), copy])
    queue(pipeline, site.add("/flaky", lambda request: next(answers)(request)), site.add("/down", answer(status=500)))
    with fetching(pipeline):
        settle(pipeline)
        assert list(failures(pipeline)) == [site.url("/down")]
        assert sorted(request.path for request in site.requests) == ["/down"] * 3 + ["/flaky"] * 3
        site.add("/down", copy)
        with pipeline.engine.begin() as connection:
            assert fetches.retry_failed(connection) == 1
        settle(pipeline)
    assert pipeline.sql("SELECT count(*) FROM sightings") == [(2,)]


def test_a_host_that_asks_for_a_pause_gets_it(pipeline, site, copy):
    queue(pipeline, site.add("/first", answer(status=429, Retry_After="3000")), site.add("/second", copy))
    with fetching(pipeline, fetch_per_host=1), serve("127.0.0.2") as other:
        eventually(lambda: failures(pipeline))
        queue(pipeline, other.add("/a", copy))
        eventually(lambda: pipeline.sql("SELECT 1 FROM sightings"))
    assert [request.path for request in site.requests] == ["/first"]
    assert pipeline.sql("SELECT due_at > now() + '2000 s' FROM fetches WHERE state = 'resting'") == [(True,)]
    with pipeline.engine.connect() as connection:
        assert fetches.pending(connection, datetime.now(UTC)) == 1  # --wait does not sit through that pause.


def test_a_slow_host_holds_up_no_other_and_its_limit_holds_over_all_fetchers(pipeline, site, copy):
    queue(pipeline, *[site.add(f"/{number}", dripping) for number in range(600)])
    limits = {"fetch_per_host": 3, "fetch_seconds": 600}
    with serve("127.0.0.2") as fast, fetching(pipeline, **limits), fetching(pipeline, **limits):
        queue(pipeline, *[fast.add(f"/{number}", copy) for number in range(20)])
        eventually(lambda: pipeline.sql("SELECT count(*) FROM sightings") == [(20,)] and len(site.requests) >= 3)
        assert len(site.requests) == 3


def test_what_a_dead_fetcher_had_started_is_fetched_again(pipeline, site, copy):
    queue(pipeline, site.add("/a", copy))
    with fetches.enlist(pipeline.engine) as (connection, dying):
        with connection.begin():
            assert len(fetches.claim(connection, dying, after="", count=9, per_host=9, shunned=())) == 1
        with pipeline.engine.begin() as other:
            fetches.sweep(other, dying + 1)
        assert pipeline.sql("SELECT state FROM fetches") == [("running",)]
    with fetching(pipeline):
        settle(pipeline)
    assert pipeline.sql("SELECT url FROM sightings") == [(site.url("/a"),)]


def test_a_download_outlasts_an_outage_of_the_blob_store(pipeline, site, copy, tmp_path, caplog):
    queue(pipeline, site.add("/a", copy))
    (tmp_path / "blobs").rename(tmp_path / "unmounted")
    with fetching(pipeline):
        eventually(lambda: "No blob store" in caplog.text)
        (tmp_path / "unmounted").rename(tmp_path / "blobs")
        settle(pipeline)
    assert (len(site.requests), pipeline.sql("SELECT count(*) FROM images")) == (1, [(1,)])


def test_hosts_take_turns(pipeline):
    """No fetcher runs, so none of these is asked."""
    queue(pipeline, *[f"https://{host}.example/{number}" for host in "abc" for number in range(3)])
    with pipeline.engine.begin() as connection:
        claimed = fetches.claim(connection, 1, after="a.example", count=3, per_host=2, shunned=())
    assert [fetch.url for fetch in claimed] == ["https://b.example/0", "https://b.example/1", "https://c.example/0"]
