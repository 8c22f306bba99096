"""The dashboard in Chromium. Any script error, blocked load or request to another host fails a test."""

import shutil
import zipfile

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness.patience import DEADLINE_SECONDS
from workers.web import server
from workers.web.probe import free_port

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")

QUIET = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
MARKUP = "\"'><h6 id=injected>{{7+7}}"
PICTURES_SHOWN = """() => [...document.images].every(
    image => image.naturalWidth || !image.checkVisibility() || image.getBoundingClientRect().top > innerHeight)"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=DEADLINE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*QUIET.split(), "--disable-sync"]
        )


@pytest.fixture
def page(web, browser):
    settings, faults = web.settings.model_copy(update={"port": free_port()}), []
    home = settings.dashboard_url
    with (
        server.listen(settings) as listener,
        server.serving(settings, web.pipeline.engine, listener),
        browser.new_context(base_url=home) as context,
    ):
        context.set_default_timeout(DEADLINE_SECONDS * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith((home, "data:", "blob:")) or faults.append(sent.url))
        yield page
    assert faults == []


def sign_in(page, client, path="/"):
    page.goto(path)
    page.get_by_label("Your key").fill(client.key)
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(path)


def drop(page, *paths):
    """As from a file manager, which a script's own event cannot imitate for a folder."""
    tools = page.context.new_cdp_session(page)
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        tools.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 400, "data": data})


def test_a_photographer_registers_reviews_and_drafts_a_notice(web, page, tmp_path):
    rows, toast = page.locator("[data-row]"), page.locator("#toast")
    sign_in(page, web.studio)
    page.get_by_role("link", name="Add works").click()
    page.wait_for_url("/works")
    (tmp_path / "shoot" / "day 1").mkdir(parents=True)
    files = [web.work_file(called="shoot/day 1/chelsea.png"), web.work_file("coffee.png"), ("shoot/.DS_Store", b"?")]
    for name, data in [*files, ("shoot/list.csv", b"File;Title\nchelsea.png;Cat\ngone.png;X")]:
        (tmp_path / name).write_bytes(data)
    drop(page, tmp_path / "shoot", tmp_path / "coffee.png")
    expect(page.locator(".upload")).to_contain_text("Added 2 works, 1 labelled from the CSV.")
    expect(page.locator(".upload")).to_contain_text("Line 3: there is no picture gone.png")
    assert page.locator("progress").evaluate("bar => bar.position") == pytest.approx(1)
    web.pipeline.drain()
    expect(page.locator(".gallery img")).to_have_count(2)

    page.goto("/inbox")
    expect(page.get_by_text("No copies found yet")).to_be_visible()
    for url in ("shop.example/1", "shop.example/2", "shop.example/3", "blog.example/1", "blog.example/2"):
        web.see(f"https://{url}")
    expect(page.locator("#nav b")).to_have_text("5")
    expect(rows).to_have_count(2)

    for key in "jje":
        page.keyboard.press(key)
    expect(page.locator("#ask")).to_contain_text("Mark 2 alerts as ignored?")
    web.see("https://blog.example/unseen")
    page.keyboard.press("Enter")
    expect(toast).to_contain_text("2 alerts marked as ignored.")
    assert web.studio.states()["https://blog.example/unseen"] == "new"

    page.keyboard.press("k")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    for key in "jxjxl":
        page.keyboard.press(key)
    expect(toast).to_contain_text("2 alerts marked as licensed.")
    expect(rows).to_have_count(1)
    page.keyboard.press("z")
    expect(rows).to_have_count(3)

    with page.expect_navigation():
        rows.first.locator("a").click()
    page.get_by_label("Overlay").check()
    page.get_by_role("slider").fill("20")
    expect(page.locator(".wipe img").last).to_have_css("clip-path", "inset(0px 80% 0px 0px)")
    page.wait_for_function(PICTURES_SHOWN)
    with page.expect_download() as download:
        page.get_by_role("link", name="Evidence pack").click()
    assert zipfile.is_zipfile(download.value.path())
    page.keyboard.press("c")
    page.keyboard.type("is selling prints")
    page.keyboard.press("Escape")
    with page.expect_navigation():
        page.keyboard.press("i")
    expect(page.locator(".where")).to_contain_text("shop.example/2")

    page.get_by_role("link", name="Draft a notice for 1 use").click()
    page.wait_for_url("/takedown*")
    assert "shop.example/3" in page.get_by_label("The notice").input_value()
    with page.expect_navigation():
        page.get_by_role("button", name="I have sent it").click()
    page.get_by_role("button", name="Allow this site").click()
    page.get_by_role("button", name="Add the rule").click()
    expect(toast).to_contain_text("2 past alerts licensed.")
    (sent,) = web.studio.alerts(state="notice_sent")
    history = web.studio("GET", f"alerts/{sent['id']}")["history"]
    assert [each["state"] for each in history] == ["licensed", "new", "infringing", "notice_sent"]
    assert history[2]["note"] == "is selling prints"

    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("/signin")
    page.goto("/inbox")
    expect(page.get_by_label("Your key")).to_be_visible()


def test_all_pages_of_a_list_are_reviewed_at_once_and_the_forms_save(web, page, monkeypatch):
    monkeypatch.setattr("workers.web.pages.inbox.ALERTS_SHOWN", 2)
    work, toast = web.register(), page.locator("#toast")
    for number in range(5):
        web.see(f"https://shop.example/{number}")
    sign_in(page, web.studio, "/inbox?site=shop.example")
    page.keyboard.press("a")
    page.get_by_role("button", name="Select all 5").click()
    page.get_by_role("button", name="Not a match").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_text("All caught up")).to_be_visible()
    assert list(web.studio.states().values()) == ["not_a_match"] * 5

    page.goto("/settings")
    page.get_by_label("URL", exact=True).fill("https://hooks.example/ndr")
    page.get_by_role("button", name="Add the webhook").click()
    expect(page.locator("#secret")).to_contain_text("whsec_")
    page.get_by_label("Address", exact=True).fill("me@studio.example")
    page.get_by_role("button", name="Add the digest").click()
    expect(page.locator("#endpoints")).to_contain_text("Digest, at most once in 1 day")

    page.goto(f"/works/{work['id']}")
    page.get_by_label("Tags, with commas").fill("pets, close-up")
    page.get_by_role("button", name="Save").click()
    expect(toast).to_contain_text("Saved.")
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    assert web.studio("GET", "works?state=paused")["items"][0]["tags"] == ["pets", "close-up"]
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_text("No works yet")).to_be_visible()


def test_every_page_keeps_text_as_text_and_fits_a_phone(web, page):
    owner, long = web.client("owner", MARKUP), "w" * 150
    work = web.register(by=owner, called=f"{MARKUP}.png", title=MARKUP + long, reference=MARKUP, tags=MARKUP)
    web.see(f"javascript:{MARKUP}", f"https://{MARKUP}{long}.example/{MARKUP}")
    (alert,) = owner.alerts()
    owner.review(alert, "infringing", MARKUP + long)
    owner.allow(f"a.example/{MARKUP}{long}", note=MARKUP, work=work["id"], expires_at="2020-01-01")
    hook = owner("POST", "notifications", json={"kind": "webhook", "address": f"https://a.example/{MARKUP}{long}"})
    owner("POST", f"notifications/{hook['id']}/test")
    owner("PUT", "contact", json={"name": f"</textarea>{MARKUP}"})

    def check():
        page.wait_for_function(PICTURES_SHOWN)
        assert MARKUP.lower() in page.locator("main").text_content().lower(), page.url
        assert page.locator("#injected, [href^=javascript]").count() == 0, page.url
        assert page.evaluate("document.documentElement.scrollWidth") == 360, page.url

    page.set_viewport_size({"width": 360, "height": 740})
    sign_in(page, web.client("operator"), "/system")
    check()
    with page.expect_navigation():
        page.get_by_role("link", name=MARKUP).click()
    query = page.url.partition("?")[2]
    inboxes = [f"/inbox?state=all&by={by}&" for by in ("site", "work", "alert")]
    for path in (
        "/?",
        *inboxes,
        "/works?",
        f"/works/{work['id']}?",
        "/rules?",
        "/settings?",
        f"/alerts/{alert['id']}?",
    ):
        page.goto(path + query)
        check()
    with page.expect_navigation():
        page.get_by_role("link", name="Draft a notice").click()
    check()
    page.goto("/search")
    with web.pipeline.working():
        page.get_by_label("Your picture").set_input_files(web.pipeline.samples.works / "chelsea.png")
        expect(page.locator("#results")).to_contain_text("Found in 1 image")
    check()
