"""These tests walk the application's own routes, so a new route is covered, or fails them, without being listed."""

import re
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from fastapi.routing import iter_route_contexts

OPEN = {"/readyz", "/healthz", "/metrics", "/openapi.json", "/signin", "/signout", "/static"}
OPERATORS = {"/system", "/system/kafka"}
CRAWLERS = {"/api/v1/images"}
DRAWN = re.compile("/(picture|overlay|tones|evidence)")
SECRETS = ("rival", "secret")


def routes(web):
    found = iter_route_contexts(web.http.app.routes)
    return sorted((method, each.path) for each in found if each.path not in OPEN for method in each.methods)


def furnish(web, client, word):
    """Give an owner one of everything. Returns the ids, by the word before each in a path."""
    work = web.register(by=client, called=f"{word}.png", title=word, tags=word, reference=word)
    rule = client.allow(f"{word}.example", note=word)["rule"]
    hook = client("POST", "notifications", json={"kind": "webhook", "address": f"https://{word}.example/"})
    client("PUT", "contact", json={"name": word})
    web.see("https://both.example/cat.jpg", at=datetime(2020, 1, 1, tzinfo=UTC))
    (alert,) = client.alerts()
    client.review(alert, "infringing", word)
    return {"works": work["id"], "rules": rule["id"], "notifications": hook["id"], "alerts": alert["id"]}


def filled(path, ids):
    return re.sub(r"(\w+)/\{id\}", lambda found: f"{found[1]}/{ids[found[1]]}", path)


def test_every_route_needs_a_key_of_its_role(web):
    revoked = web.client("operator")
    web.ndr("keys", "revoke", revoked.key)
    assert len(routes(web)) > 40
    described = web.http.get("/openapi.json").json()["paths"]
    for method, path in routes(web):
        assert not path.startswith("/api/") or described[path][method.lower()]["security"], path
        url = path.replace("{id}", str(uuid4()))
        refusal = 401 if path.startswith("/api/") else 303
        assert web.http.request(method, url).status_code == revoked.send(method, url).status_code == refusal, path
        assert (web.crawler.send(method, url).status_code == 403) == (path not in CRAWLERS), path
        assert (web.studio.send(method, url).status_code == 403) == (path in CRAWLERS | OPERATORS), path
    assert web.studio.key not in str(web.pipeline.sql("SELECT *, encode(digest, 'escape') FROM keys"))


def test_another_owners_id_gets_the_answer_of_an_unknown_one(web):
    rival = web.client("owner", "rival")
    theirs = furnish(web, rival, "secret")
    unknown = {kind: str(uuid4()) for kind in theirs}
    tables = ("works", "alerts", "history", "rules", "endpoints", "deliveries")
    before = [web.pipeline.sql(f"TABLE {table}") for table in tables]

    def answers(ids):
        verdict = {"state": "ignored"}
        calls = [
            (method, filled(path, ids), verdict if "review" in path else {"paused": True})
            for method, path in routes(web)
            if "{id}" in path
        ]
        calls += [
            ("POST", "alerts/review", verdict | {"ids": [ids["alerts"]]}),
            ("POST", "rules", {"pattern": "both.example", "work": ids["works"]}),
            ("GET", f"/inbox?work={ids['works']}", None),
        ]
        refused = [web.studio.send(method, url, json=body) for method, url, body in calls]
        assert {response.status_code for response in refused} == {404}
        for chosen in ({}, {"work": ids["works"]}, {"site": "both.example"}):
            assert web.studio("POST", "alerts/review", json=verdict | {"filter": chosen}) == {"changed": 0}
            assert web.studio.alerts(**chosen) == []
        return [response.text for response in refused]

    assert answers(theirs) == answers(unknown)
    assert [web.pipeline.sql(f"TABLE {table}") for table in tables] == before
    for method, path in routes(web):
        named = [web.studio.send(method, filled(path, theirs), params={"owner": name}) for name in ("rival", "nobody")]
        assert [(each.status_code, each.text) for each in named] == [(403, named[0].text)] * 2, path


def test_nothing_that_an_owner_reads_changes_when_another_arrives(web):
    own = furnish(web, web.studio, "mine")
    web.see("https://elsewhere.example/coffee.jpg", copy="coffee-tilted.jpg")
    paths = [filled(path, own) for method, path in routes(web) if method == "GET" and path not in OPERATORS]
    queries = ["site=both.example&state=infringing", "by=work&state=all", "by=site&state=all", "q=secret", "limit=1"]

    def view():
        seen = {}
        for path in paths:
            for query in queries[:1] if DRAWN.search(path) else queries:
                response = web.studio.send("GET", f"{path}?{query}")
                text = "" if path.endswith(".zip") else response.text  # It holds the time at which it was made.
                seen[path, query] = response.status_code, re.sub(r">[^<>]*</time>|Date: \S+", "", text)
            assert 200 in {status for (at, _), (status, _) in seen.items() if at == path}, path
        with web.pipeline.working():
            return seen | {"search": web.studio("POST", "search", files={"file": web.work_file("coffee.png")})}

    alone, rival = view(), web.client("owner", "rival")
    furnish(web, rival, "secret")
    web.register("coffee.png", by=rival)
    together = view()
    assert [key for key in alone if alone[key] != together[key]] == []

    # Nor does having the same bytes, under the same name, show in any way.
    twin = web.register("coffee.png")
    assert (twin["created"], web.studio("GET", f"works/{twin['id']}")["duplicate_of"]) == (True, None)
    manifest = web.studio("POST", "works/manifest", files={"file": ("m.csv", b"file,title\nsecret.png,x")})
    assert manifest == {"updated": 0, "problems": ["Line 2: there is no picture secret.png."]}


def test_no_serial_id_reaches_an_owner(web):
    for table, column in [("owners", "id"), ("works", "id"), ("images", "id"), ("matches", "id"), ("alerts", "number")]:
        web.pipeline.sql(f"ALTER TABLE {table} ALTER {column} RESTART WITH 987654321")
    client = web.client("owner", "late")
    own = furnish(web, client, "mine")
    for method, path in routes(web):
        if method == "GET" and not DRAWN.search(path):
            assert "98765432" not in client.send("GET", f"{filled(path, own)}?site=both.example&limit=1").text, path


def test_an_operator_sees_all_owners_or_the_one_named(web):
    furnish(web, web.studio, "mine")
    theirs = furnish(web, web.client("owner", "rival"), "secret")
    operator = web.client("operator")
    assert sorted(alert["owner"] for alert in operator.alerts()) == ["rival", "studio"]
    assert [alert["id"] for alert in operator.alerts(owner="rival")] == [theirs["alerts"]]
    for method, path in routes(web):
        if method == "GET" and not path.startswith("/api/"):
            operator("GET", f"{filled(path, theirs)}?owner=rival&site=both.example")
            assert operator.send("GET", filled(path, theirs)).is_success or path == "/takedown"


@pytest.mark.parametrize("way", ["key", "link"])
def test_a_session_ends_with_its_key_and_obeys_only_the_dashboard(web, way):
    if way == "key":
        key = web.ndr("keys", "create", "--owner", "studio", "--label", "laptop").stdout.strip()
        entered = web.http.post("/signin", data={"key": f" {key}\n", "next": "//elsewhere.example"})
    else:
        path = web.ndr("link", "--owner", "studio").stdout.strip().removeprefix(web.settings.dashboard_url)
        entered = web.http.get(path)
        assert web.http.get("/api/v1/works", headers={"Authorization": f"Bearer {path[13:]}"}).status_code == 401
    assert entered.headers["location"] == "/" and "httponly" in entered.headers["set-cookie"].lower()
    assert web.http.get("/").status_code == 200
    assert web.http.put("/api/v1/contact", json={}).status_code == 403
    assert web.http.put("/api/v1/contact", json={}, headers={"X-Requested-With": "ndr"}).status_code == 200
    assert web.http.post("/signout", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403

    newest = web.ndr("keys", "list", "--format", "csv").stdout.splitlines()[-1].split(",")[0]
    assert web.ndr("keys", "revoke", newest).exit_code == 0
    assert web.http.get("/").status_code == 303


def test_a_crawlers_key_or_an_old_link_does_not_sign_in(web):
    assert web.http.post("/signin", data={"key": web.crawler.key}).status_code == 401
    link = web.ndr("link").stdout.strip().removeprefix(web.settings.dashboard_url)
    web.pipeline.sql("UPDATE keys SET expires_at = now() WHERE kind = 'link'")
    assert "expired" in web.http.get(link).text


def test_deleting_an_owner_leaves_nothing_of_theirs_and_all_of_the_others(web):
    own, rival = furnish(web, web.studio, "mine"), web.client("owner", "rival")
    furnish(web, rival, "secret")
    private = web.register("coffee.png", by=rival)
    web.see("https://elsewhere.example/coffee.jpg", copy="coffee-tilted.jpg")
    rival("GET", f"works/{private['id']}/picture")
    web.studio("GET", f"works/{own['works']}/picture")
    login = web.ndr("logins", "create", "--owner", "rival").stdout.split("/")[2].partition(":")[0]

    assert web.ndr("owners", "delete", "rival", input="n\n").exit_code == 1
    assert "2 works and 2 alerts" in web.ndr("owners", "delete", "rival", "--yes").stderr

    rival("GET", "works", 401)
    for (table,) in web.pipeline.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
        rows = str(web.pipeline.sql(f"TABLE {table}"))
        assert not any(word in rows for word in (*SECRETS, private["sha256"], login)), table
    for table in ("owners", "works", "work_fingerprints", "matches", "alerts", "outbox", "site_counts", "thumbnails"):
        assert web.pipeline.sql(f"SELECT count(*) FROM {table}") == [(1,)], table
    assert not web.pipeline.sql(f"SELECT FROM pg_roles WHERE rolname = '{login}'")
    assert not list(web.pipeline.folder.rglob(private["sha256"]))
    web.studio("GET", f"alerts/{own['alerts']}/evidence.zip")  # It needs the bytes that both had registered.
    web.see("https://later.example/coffee.jpg", copy="coffee-thumbnail.jpg")
    assert web.pipeline.sql("SELECT count(*) FROM matches") == [(1,)]
