import random
from datetime import UTC, datetime, timedelta

import pytest

from workers import patterns
from workers.store import ledger, rules
from workers.store.migrate import migrate, upgrade
from workers.store.schema.rights import AlertState

URL = "https://a.example/cat.jpg"
DAY = timedelta(days=1)


def sent_to_kafka(web):
    return web.pipeline.sql("SELECT count(*) FROM outbox")[0][0]


def test_a_verdict_survives_a_recrawl_a_reindex_and_other_bytes(web):
    web.register()
    verdicts = {f"{URL}?{state}": state for state in AlertState if state != "resolved"}
    for url in verdicts:
        web.see(url)
    for alert in web.studio.alerts():
        web.studio.review(alert, verdicts[alert["url"]])
    for url in verdicts:
        web.see(url, "https://a.example/another-page")
    with web.pipeline.engine.begin() as connection:
        ledger.lock(connection)
        connection.exec_driver_sql("UPDATE ledger SET model = 'earlier'")
    web.pipeline.restart(web.pipeline.matcher._matcher)
    calls = web.pipeline.matcher.calls
    web.pipeline.drain()
    assert {"describe", "check"} <= set(calls)
    assert (web.studio.states(), sent_to_kafka(web)) == (verdicts, len(verdicts))

    for url in verdicts:
        web.see(url, copy="cat-captioned.jpg")
    assert web.studio.states() == verdicts | {f"{URL}?not_a_match": "new"}
    assert sent_to_kafka(web) == len(verdicts) + 2


@pytest.mark.parametrize("clock", [-DAY, DAY])
def test_a_resolved_alert_reopens_when_seen_again_but_not_on_a_replay(web, clock):
    web.register()
    web.see(URL, at=(first := datetime.now(UTC) + clock))
    (alert,) = web.studio.alerts()
    web.studio.review(alert, "resolved", "Taken down.\nThey apologised.")
    web.see(URL, at=first)
    assert web.studio.states() == {URL: "resolved"}
    web.see(URL, "https://b.example/", at=max(first + DAY / 2, datetime.now(UTC)))
    reopened = web.studio.review(alert, note="Again!")
    assert [(each["state"], each["actor"]) for each in reopened["history"]] == [
        ("resolved", "studio"),
        ("new", None),
        (None, "studio"),
    ]
    assert (reopened["state"], reopened["site"], sent_to_kafka(web)) == ("new", "b.example", 2)
    assert reopened["history"][0]["note"] == "Taken down.\nThey apologised."


def test_a_bulk_review_by_filter_spares_later_alerts(web, monkeypatch):
    monkeypatch.setattr("workers.store.inbox.STEP", 2)
    web.register()
    for number in range(6):
        web.see(f"{URL}?{number}")
    chosen = {"site": "a.example", "state": ["new"], "until": web.studio.alerts()[4]["raised_at"]}
    assert web.studio("POST", "alerts/review", json={"filter": chosen, "state": "ignored"}) == {"changed": 5}
    assert list(web.studio.states().values()) == ["ignored"] * 5 + ["new"]


COVERED = {
    "Client.example": {
        "https://client.example/a": True,
        "HTTP://Shop.CLIENT.example.:8080/a": True,
        "//www.client.example": True,
        "https://notclient.example/a": False,
        "https://client.example.evil.example/a": False,
        "https://client-example/a": False,
        "https://client.example@evil.example/a": False,
        "https://client.example:x@evil.example/a": False,
        "https://evil.example\\@client.example/a": False,
        "https://evil.example\\.client.example/a": False,
        "https://evil.example?.client.example": False,
        "https://evil.example/https://client.example/": False,
        "https://\N{CYRILLIC SMALL LETTER ES}lient.example/a": False,
        "file:///client.example/a": False,
    },
    "bücher.example": {"https://xn--bcher-kva.example/": True, "https://bücher.example/": True},
    "https://www.social.example/me": {
        "http://social.example/me": True,
        "https://social.example/me/1.jpg": True,
        "https://www.social.example/me?page=2": True,
        "https://social.example/mean": False,
        "https://social.example/me-fake/1.jpg": False,
        "https://social.example/me/../you": False,
        "https://sub.social.example/me": False,
    },
    "files.example/caf%C3%A9/": {"https://files.example/café/a": True, "https://files.example/caf%C3%A9/a": True},
}


@pytest.mark.parametrize("rules_first", [True, False])
def test_rules_cover_subdomains_and_prefixes_but_no_lookalike(web, rules_first):
    expected = {url: "licensed" if covered else "new" for urls in COVERED.values() for url, covered in urls.items()}
    web.register()
    steps = [(web.studio.allow, COVERED), (web.see, expected)]
    for action, values in steps if rules_first else reversed(steps):
        for value in values:
            action(value)
    assert web.studio.states() == expected
    assert sent_to_kafka(web) == (list(expected.values()).count("new") if rules_first else len(expected))


def test_a_rule_follows_the_page_and_leaves_verdicts_and_other_works_alone(web):
    cat, _ = web.register(), web.register("coffee.png")
    web.see("https://cdn.example/judged", "https://client.example/")
    web.studio.review(web.studio.alerts()[0], "infringing")
    web.see("https://cdn.example/shown", "https://client.example/")
    web.see("https://client.example/hotlinked", "https://thief.example/")
    web.see("https://cdn.example/coffee", "https://client.example/", "coffee-tilted.jpg")
    added = web.studio.allow("client.example", work=cat["id"])
    assert (added["changed"], list(web.studio.states().values())) == (1, ["infringing", "licensed", "new", "new"])

    spare = web.studio.allow("https://cdn.example/shown")["rule"]
    assert web.studio("DELETE", f"rules/{added['rule']['id']}") == {"changed": 0}
    assert web.studio("DELETE", f"rules/{spare['id']}") == {"changed": 1}
    assert web.pipeline.sql("TABLE rules") == []

    web.studio.allow("client.example")
    web.see("https://cdn.example/shown", "https://thief.example/")
    assert [(alert["state"], alert["site"]) for alert in web.studio.alerts()][1] == ("new", "thief.example")


def test_a_use_is_allowed_until_it_is_seen_after_the_expiry(web):
    web.register()
    last_day = datetime.now(UTC).replace(hour=12) - 2 * DAY
    web.studio.allow("a.example", expires_at=str(last_day.date()))
    web.see(URL, at=last_day)
    web.see(URL, at=last_day)
    assert (web.studio.states(), sent_to_kafka(web)) == ({URL: "licensed"}, 0)
    web.see(URL)
    assert (web.studio.states(), sent_to_kafka(web)) == ({URL: "new"}, 1)


def test_a_rule_whose_server_died_is_found_and_settled(web):
    web.register()
    web.see(URL)
    with web.pipeline.engine.begin() as connection:
        rule = rules.add(connection, 1, patterns.parse("a.example"), None, None, None)
        connection.exec_driver_sql("UPDATE rules SET created_at = 'epoch'")
    for expected in ([rule], []):
        with web.pipeline.engine.connect() as connection:
            assert rules.unsettled(connection) == expected
        rules.settle(web.pipeline.engine, rule)
    assert web.studio.states() == {URL: "licensed"}


def miscounts(connection):
    """The counts that differ from counting the alerts."""
    counted = ", ".join(f"count(*) FILTER (WHERE state = '{state}')" for state in AlertState)
    keys = {"site_counts": "site", "work_counts": "work_id", "daily_counts": "day"}
    for table, key in keys.items():
        kept = f"SELECT owner_id, {key}, {', '.join(AlertState)}, total FROM {table} WHERE total <> 0"
        true = f"SELECT owner_id, {key}, {counted}, count(*) FROM alerts, date(raised_at) AS day GROUP BY 1, 2"
        yield from set(connection.exec_driver_sql(kept)) ^ set(connection.exec_driver_sql(true))


def test_the_counts_stay_exact_through_random_work(web):
    choose, studio = random.Random(5).choice, web.studio
    works = [web.register(called=f"{number}.png")["id"] for number in range(4)]
    sites = ["a.example", "x.a.example", "b.example"]

    def see():
        web.see(f"https://cdn.example/{choose(range(6))}", f"https://{choose(sites)}/")

    def review():
        studio("POST", "alerts/review", json={"filter": {"work": choose(works)}, "state": choose(list(AlertState))})

    def toggle_rule():
        known = studio("GET", "rules")["items"]
        studio("DELETE", f"rules/{known[0]['id']}") if known else studio.allow(choose(sites))

    for step in range(60):
        choose([see, see, review, toggle_rule])() if step != 40 else studio("DELETE", f"works/{works.pop()}")
        with web.pipeline.engine.connect() as connection:
            assert list(miscounts(connection)) == []
    assert len({alert["state"] for alert in studio.alerts()}) > 1


def test_alerts_of_the_first_schema_get_their_site_and_counts(new_database):
    with new_database() as engine:
        with engine.begin() as connection:
            upgrade(connection, "0001")
            connection.exec_driver_sql("""
                INSERT INTO owners (name) VALUES ('studio');
                INSERT INTO works (owner_id, name, source, sha256) VALUES (1, 'a', 'a', 'a'), (1, 'b', 'b', 'b');
                INSERT INTO images (sha256, size) VALUES ('c', 1);
                INSERT INTO sightings (image_id, url, url_key, page_key) VALUES (1, 'https://www.a.example/', '', '');
                INSERT INTO matches VALUES (1, 2, 1, 'm', 1, '{}', '[]', 1, 1, false, '{}');
                INSERT INTO alerts (match_id, sighting_id, url_key) VALUES (1, 1, '');
                INSERT INTO outbox (alert_id, destination) SELECT id, 'kafka' FROM alerts
            """)
        migrate(engine, with_queue=False)
        with engine.connect() as connection:
            shown = connection.exec_driver_sql("SELECT owner, work_name, site, state FROM reporting.alerts").all()
            assert (shown, list(miscounts(connection))) == ([("studio", "b", "a.example", "new")], [])
