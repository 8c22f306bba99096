import base64
import csv
import hashlib
import io
import json
import re
import zipfile

import numpy as np
from PIL import Image

from workers.samples import photo


def test_works_are_registered_listed_and_changed(web):
    studio, names = web.studio, ["chelsea.png", "coffee.png", "rocket.jpg"]
    files = [("file", web.work_file(name)) for name in names] + [("file", ("page.jpg", b"<html>"))]
    data = {"title": ["Cat", "Coffee", "", ""], "reference": "R-1", "tags": ["a, b", "c"]}
    first = studio("POST", "works", 201, files=files, data=data)["items"]
    assert [(w["name"], w["title"], w["state"], w["created"]) for w in first[1:3]] == [
        ("coffee.png", "Coffee", "pending", True),
        ("rocket.jpg", None, "pending", True),
    ]
    again = web.register()
    assert (again["id"], again["created"], again["title"], again["tags"]) == (first[0]["id"], False, "Cat", list("abc"))

    page = studio("GET", "works?limit=3")
    assert [w["state"] for w in page["items"]] == ["unreadable", "active", "active"]
    studio("DELETE", f"works/{page['items'][-1]['id']}", 204)
    rest = studio("GET", "works", params={"cursor": page["next"]})
    assert ([w["name"] for w in rest["items"]], rest["next"]) == (["chelsea.png"], None)

    changed = studio("PATCH", f"works/{again['id']}", json={"reference": "", "tags": ["pets"]})
    assert (changed["title"], changed["reference"], changed["tags"]) == ("Cat", None, ["pets"])
    for query, found in {"tag=pets": 1, "q=CAT": 1, "q=%25": 0, "reference=R-1": 2, "state=unreadable": 1}.items():
        assert len(studio("GET", f"works?{query}")["items"]) == found, query


def test_a_paused_work_raises_the_alerts_of_the_meantime_when_it_resumes(web):
    work = f"works/{web.register()['id']}"
    assert web.studio("PATCH", work, json={"paused": True})["state"] == "paused"
    web.see("https://a.example/1")
    assert web.studio.alerts() == []
    web.studio("PATCH", work, json={"paused": False})
    web.pipeline.drain()
    assert web.studio("GET", work)["alerts"]["new"] == 1


def test_alerts_are_filtered_and_paged_while_others_arrive(web):
    cat, _ = web.register(), web.register("coffee.png")
    for number in range(5):
        web.see(f"https://cdn.example/{number}", f"https://WWW.Site{number % 2}.example:443/p")
    web.see("https://cdn.example/coffee", copy="coffee-tilted.jpg")
    everything = web.studio.alerts()
    web.studio.review(everything[0], "ignored")

    def numbers(**filters):
        return "".join(alert["url"].rpartition("/")[2][0] for alert in web.studio.alerts(**filters))

    assert numbers(site="site0.example") == "024"
    assert numbers(site="cdn.example", until="9999-12-31T23:59:59-23:00") == "c"
    assert numbers(work=cat["id"], site="site0.example", state="new") == "24"
    assert numbers(state=["ignored", "new", "new"], order="newest") == "c43210"
    assert numbers(since=everything[1]["raised_at"], until=everything[3]["raised_at"]) == "123"

    listed, cursor = [], ""
    while cursor is not None:
        page = web.studio("GET", "alerts", params={"limit": 2, "cursor": cursor})
        listed, cursor = listed + page["items"], page["next"]
        web.see(f"https://late.example/{len(listed)}")
    assert [alert["id"] for alert in listed] == [alert["id"] for alert in reversed(everything)]


def test_bad_requests_get_one_line_that_names_the_fault(web):
    work, operator = web.register(), web.client("operator")
    two = [("file", web.work_file())] * 2
    for client, method, path, options, words in [
        (web.studio, "GET", "alerts?cursor=x", {}, "cursor"),
        (web.studio, "GET", "alerts?state=open", {}, "state"),
        (web.studio, "GET", "alerts?limit=100000", {}, "limit"),
        (web.studio, "POST", "works", {}, "file"),
        (web.studio, "POST", "works", {"files": two, "data": {"title": list("abc")}}, "once for each"),
        (web.studio, "PATCH", f"works/{work['id']}", {"json": {"pause": True}}, "pause"),
        (web.studio, "POST", "alerts/review", {"json": {"state": "ignored"}}, "ids or a filter"),
        (web.studio, "POST", "alerts/review", {"json": {"state": "ignored", "filter": {"sight": "a"}}}, "sight"),
        (web.studio, "POST", "rules", {"data": {'{"pattern": "a.example"}': ""}}, "Content-Type"),
        (web.studio, "POST", "rules", {"json": {"pattern": "com"}}, "domain"),
        (web.studio, "POST", "rules", {"json": {"pattern": "a.example", "expires_at": "01/02/2030"}}, "expires_at"),
        (web.studio, "POST", "notifications", {"json": {"kind": "digest", "address": "a@b\nBcc: c@d"}}, "email"),
        (web.studio, "GET", "takedown?site=a.example", {}, "infringing"),
        (operator, "POST", "works", {"files": two}, "?owner="),
        (web.crawler, "POST", "images", {"data": {"url": "file:///a.jpg"}}, "http"),
        (web.crawler, "POST", "images", {"data": {"url": "a", "seen_at": "soon"}}, "seen_at"),
    ]:
        assert words in client(method, path, 422, **options)["detail"]
    assert web.studio.send("POST", "rules", content=b" " * 2**21).status_code == 413
    assert web.studio("GET", "works?q=%00&tag=%00&reference=%00")["items"] == web.studio.alerts(site="\0") == []


def test_the_export_is_safe_in_a_spreadsheet(web):
    web.register(called="=1+1.png", title="@SUM(A1) é", reference="a;=cmd|x")
    web.see("-2+3", "+page")
    text = web.studio("GET", "alerts.csv").content.decode()
    (row,) = csv.DictReader(io.StringIO(text.removeprefix("\N{BYTE ORDER MARK}"), newline=""))
    cells = [row[name] for name in ("image", "page", "work", "work_title", "work_reference", "state")]
    assert cells == ["'-2+3", "'+page", "'=1+1.png", "'@SUM(A1) é", "a;'=cmd|x", "new"]
    assert text[0] == "\N{BYTE ORDER MARK}"


def levels(picture):
    return np.asarray(picture.convert("L").resize((100, 100)), float).ravel()


def grey(response):
    with Image.open(io.BytesIO(response.content)) as picture:
        assert (picture.format, response.headers["content-type"]) == ("JPEG", "image/jpeg")
        return levels(picture)


def test_the_overlay_lines_up_and_the_evidence_pack_holds_the_very_bytes(web):
    work = web.register("coffee.png", title="<i>Coffee</i>")
    web.register("camera.png")
    for page in ("https://a.example/1", "https://b.example/<b>"):
        web.see("https://a.example/x.html", page, "coffee-tilted.jpg")
    web.see("https://a.example/y", copy="camera-mirrored.jpg")
    for alert in web.studio.alerts():
        original = grey(web.studio("GET", f"works/{alert['work']['id']}/picture?size=large"))
        assert np.corrcoef(original, grey(web.studio("GET", f"alerts/{alert['id']}/overlay")))[0, 1] > 0.98
        assert np.corrcoef(original, grey(web.studio("GET", f"alerts/{alert['id']}/picture")))[0, 1] < 0.8

    web.register()
    web.register("rocket.jpg")
    for copy in ("cat-grey.jpg", "cat-captioned.jpg", "rocket-brightened.jpg"):
        web.see(copy, copy=copy)
    tones = [web.studio("GET", f"/alerts/{alert['id']}/tones").text for alert in web.studio.alerts()]
    assert tones == ["", "", "Made black and white", "", "Brightened"]

    (alert,) = web.studio.alerts(work=work["id"])
    web.studio.review(alert, note="a private thought")
    with zipfile.ZipFile(io.BytesIO(web.studio("GET", f"alerts/{alert['id']}/evidence.zip").content)) as pack:
        files = {name: pack.read(name) for name in pack.namelist()}
    sums = {name: sha256 for sha256, name in map(str.split, files.pop("SHA256SUMS").decode().splitlines())}
    assert sums == {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    assert sums["copy.jpg"] == hashlib.sha256(web.copy_file("coffee-tilted.jpg")[1]).hexdigest()
    assert sums["original.png"] == work["sha256"]
    record, report = json.loads(files["evidence.json"])["alert"], files["report.html"].decode()
    assert [seen["page"] for seen in record["sightings"]] == ["https://a.example/1", "https://b.example/<b>"]
    assert all(fact in report for fact in (alert["model"], alert["url"], sums["copy.jpg"], "&lt;i&gt;Coffee"))
    assert "overlay.jpg" in files and "<b>" not in report and not any(b"private" in data for data in files.values())


def test_a_takedown_draft_covers_the_confirmed_alerts_of_one_site(web):
    web.register(title="Cat")
    for url in ("https://a.example/stolen", "https://a.example/unsure", "https://b.example/other"):
        web.see(url)
    stolen, _, other = web.studio.alerts()
    web.studio("POST", "alerts/review", json={"ids": [stolen["id"], other["id"]], "state": "infringing"})
    web.studio("PUT", "contact", json={"email": "legal@studio.example"})
    draft = web.studio("GET", "takedown?site=a.example")
    elements = ["Signature", '"Cat"', stolen["url"], "legal@studio.example", "good faith belief", "penalty of perjury"]
    assert [element for element in elements if element not in draft["text"]] == []
    assert "unsure" not in draft["text"] and "b.example" not in draft["text"]
    assert (draft["alerts"], "fair use" in draft["reminder"]) == ([stolen["id"]], True)
    assert web.studio.states()[stolen["url"]] == "infringing"


def test_a_search_shows_the_frame_of_an_animation_that_holds_the_copy(web):
    cat, animation = photo("chelsea.png"), io.BytesIO()
    photo("coffee.png").resize(cat.size).save(animation, "WEBP", save_all=True, append_images=[cat], duration=500)
    web.pipeline.see("https://a.example/two.webp", data=animation.getvalue())
    with web.pipeline.working():
        page = web.studio("POST", "/search/archive", files={"file": web.work_file()}).text
    shown = Image.open(io.BytesIO(base64.b64decode(re.search(r'base64,([^"]+)', page)[1])))
    assert np.corrcoef(levels(shown), levels(cat))[0, 1] > 0.9


def test_search_and_compare_store_nothing(web):
    web.see("https://a.example/cat", "https://a.example/")
    web.see("https://a.example/coffee", copy="coffee-tilted.jpg")
    with web.pipeline.working():
        found = web.studio("POST", "search", files={"file": web.work_file()})
        web.studio("POST", "search", 422, files={"file": ("a.jpg", b"<html>")})
    assert [hit["sightings"][0]["url"] for hit in found["items"]] == ["https://a.example/cat"]

    def compare(image, expect=200):
        return web.studio("POST", "compare?draw=true", expect, files={"work": web.work_file(), "image": image})

    verdict = compare(web.copy_file())
    assert verdict["is_copy"] and base64.b64decode(verdict["drawing"]).startswith(b"\xff\xd8")
    assert not compare(web.copy_file("coffee-tilted.jpg"))["is_copy"]
    assert compare(("a.jpg", b""), 422)["detail"].startswith("The image:")
    assert web.pipeline.sql("SELECT (SELECT count(*) FROM works), (SELECT count(*) FROM images)") == [(0, 2)]
