"""Every block of the pages, read from the page itself, and run against one `ndr up`."""

import base64
import json
import shlex
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from kafka import KafkaProducer
from PIL import Image
from standardwebhooks import WebhookVerificationError

from tests.docs.pages import PAGES, Example, Page, quoted
from tests.docs.reader import POSTERS_WORK, Reader
from tests.harness.patience import DEADLINE_SECONDS, eventually
from tests.harness.site import answer, serve
from tests.harness.system import Ndr, pairs
from tests.harness.tools import BUCKET, start_s3, tool
from workers.settings import Settings
from workers.store.database import open_database, run
from workers.text import file_url

PAGES_WITH_THEIR_OWN_TESTS = ("docs/methods.md", "docs/evaluating.md")
NOT_RUN = {
    Example("README.md", "make demo"): "It would run these very tests. tests/acceptance installs, and runs the demo.",
    Example("docs/architecture.md", "─► dispatcher"): "A diagram.",
    Example("docs/matcher.md", "decode ─"): "A diagram.",
    Example(
        "docs/deployment.md", "docker build"
    ): "It needs a container engine. test_installed follows the Dockerfile.",
    Example("docs/deployment.md", "docker compose"): "It needs a container engine. tests/deploy runs the commands.",
    Example("docs/deployment.md", "kubectl"): "It needs a cluster. tests/deploy runs the pods' commands.",
    Example("docs/faults.md", "benchmarks.faults"): "It takes many minutes. test_faults is the same run, smaller.",
}
UP, QUICKSTART = Example("README.md", "ndr up"), Example("README.md", "ndr register")
API = Example("docs/api.md", "api()")
RUN = {UP, QUICKSTART}
POSTER_URL, POSTER_PAGE = "https://shop.example/img/poster.jpg", "https://shop.example/posters"


def runs(**examples):
    """Gives the test these examples, and notes that they are run."""
    RUN.update(examples.values())
    return pytest.mark.parametrize(list(examples), [list(examples.values())], ids=[next(iter(examples.values())).page])


def test_every_block_is_run_or_has_a_reason():
    claimed = Counter((example.page, example.code) for example in (*RUN, *NOT_RUN))
    pages = [page for page in PAGES if page.name not in PAGES_WITH_THEIR_OWN_TESTS]
    written = Counter((page.name, block) for page in pages for block in page.blocks())
    assert not written - claimed, "write a test for each of these blocks, or add it to NOT_RUN"
    assert not claimed - written, "these blocks are claimed twice"


def test_shell_blocks_are_valid_even_if_they_are_not_run():
    for block in (block for page in PAGES for block in page.blocks("sh")):
        assert subprocess.run(["bash", "-n"], input=block, text=True).returncode == 0, block


@pytest.fixture(scope="module")
def monitor(tmp_path_factory, kafka, samples):
    """A monitor on which the README was followed, with the default topics that the examples name."""
    folder = tmp_path_factory.mktemp("docs")
    loopback = {"fetch_networks": "127.0.0.1", "webhook_networks": "127.0.0.1"}
    ndr = Ndr(folder, workers=1, kafka=kafka.address, kafka_api_version=kafka.api_version, **loopback)
    program, command, *arguments = shlex.split(UP.code, comments=True)
    assert (program, command) == ("ndr", "up")
    with ndr.up(*arguments):
        quickstart = Reader(folder, samples, ndr).shell(QUICKSTART.code)
        headers = {"Authorization": f"Bearer {ndr('keys', 'create', '--role', 'operator').stdout.strip()}"}
        with browser(base_url=f"http://127.0.0.1:{ndr.port}/api/v1/", headers=headers) as api:
            yield SimpleNamespace(ndr=ndr, api=api, quickstart=quickstart)


@pytest.fixture
def reader(monitor, samples, tmp_path):
    return Reader(tmp_path, samples, monitor.ndr, monitor.api)


@pytest.fixture
def real_kafka(kafka):
    if kafka.api_version:
        pytest.skip("the code in the docs needs a real Kafka")


@pytest.fixture
def shop(reader):
    """Stands for https://shop.example."""
    with serve() as site:
        site.add("/", answer(b'<a href="posters">Posters</a>', Content_Type="text/html"))
        site.add("/posters", answer(b'<img src="img/poster.jpg">', Content_Type="text/html"))
        site.add("/img/poster.jpg", answer(reader.poster, Content_Type="image/jpeg"))
        yield site


def browser(**options):
    return httpx2.Client(follow_redirects=True, trust_env=False, timeout=DEADLINE_SECONDS, **options)


def signed_in_page(link):
    with browser() as client:
        return client.get(link).raise_for_status().text


def test_the_quickstart(monitor, samples):
    _, *rows, link = monitor.quickstart.stdout.splitlines()
    assert sorted((Path(row.split()[2]).name, row.split()[1]) for row in rows) == sorted(samples.copies.items())
    assert "studio" in (page := signed_in_page(link))
    assert "Alerts over time" in page


@runs(example=Example("README.md", "ndr scan"))
def test_comparing_without_services(reader, samples, example):
    matches, verdict, _ = reader.shell(example.code).stdout.partition("Copy: screenshot.png")
    assert (pairs(matches), bool(verdict)) == (sorted(samples.copies.items()), True)
    report = (reader.folder / "matches.html").read_text()
    assert [name for name in samples.copies if name not in report] == []
    with Image.open(reader.folder / "why.png") as drawing:
        assert drawing.width > drawing.height


@runs(example=Example("docs/library.md", "Monitor()"))
def test_the_library(reader, example):
    name, score, changes = reader.python(example.code).stdout.split(maxsplit=2)
    assert (name, float(score) >= 0.9, "of the image" in changes) == ("work.jpg", True, True)


@runs(example=Example("docs/dashboard.md", "ndr link"))
def test_the_sign_in_link(reader, example):
    assert "Alerts over time" in signed_in_page(reader.shell(example.code).stdout.strip())


@runs(sheet=Example("docs/dashboard.md", "file,title"), example=Example("docs/dashboard.md", "ndr import"))
def test_the_manifest(reader, sheet, example):
    (reader.folder / "manifest.csv").write_text(sheet.code, encoding="utf-8")
    (reader.folder / "shoots").mkdir()
    (reader.folder / "sunset.jpg").rename(reader.folder / "shoots/sunset.jpg")
    reader.shell(example.code)
    (work,) = reader.get("works", reference="ST-101")["items"]
    assert (work["title"], work["tags"], work["state"]) == ("Sunset, Málaga", ["sea", "travel"], "active")


@runs(example=API)
def test_the_api(reader, example):
    tool("curl")
    reader.submit_poster(url := "https://shop.example/to-review.jpg")
    reader.poster_seen()
    works, alerts, review = map(json.loads, reader.shell(example.code).stdout.splitlines())
    assert [(work["title"], work["tags"]) for work in works["items"]] == [("Sunset", ["sea", "travel"])]
    assert (url, "new") in [(alert["url"], alert["state"]) for alert in alerts["items"]]
    assert review["changed"] >= 1
    assert {alert["state"] for alert in reader.alerts() if alert["site"] == "shop.example"} == {"infringing"}


@runs(example=Example("docs/api.md", "api notifications"), receiver=Example("docs/api.md", "Webhook(secret)"))
def test_a_webhook(reader, example, receiver):
    tool("curl")
    definitions, _, _ = API.code.partition("\n\n")
    with serve() as site:
        hook = {"https://studio.example/hook": site.add("/hook", answer())}
        endpoint = json.loads(reader.shell(f"{definitions}\n{example.code}", hook).stdout)
        reader.submit_poster(url := "https://hooked.example/poster.jpg")
        request = eventually(lambda: next((each for each in site.requests if url.encode() in each.body), None))
        reader.api.delete(f"notifications/{endpoint['id']}").raise_for_status()

    names = {"secret": endpoint["secret"], "request_body": request.body, "request_headers": dict(request.headers)}
    exec(receiver.code, names)
    assert (names["event"]["type"], names["event"]["data"]["url"]) == ("alert.raised", url)
    assert [quoted(row[0])[0] for row in Page(example.page).rows("Field")] == list(names["event"])
    with pytest.raises(WebhookVerificationError):
        exec(receiver.code, names | {"request_body": request.body + b" "})


@runs(example=Example("docs/crawling.md", "ndr publish"))
def test_publishing(reader, samples, example):
    reader.shell(example.code)
    ours = [alert for alert in reader.alerts() if alert["url"].startswith(f"{file_url(reader.folder)}/")]
    assert {Path(alert["url"]).name: alert["work"]["name"] for alert in ours} == samples.copies


@runs(example=Example("docs/crawling.md", "--role crawler"))
def test_submitting_over_http(reader, example):
    tool("curl")
    assert json.loads(reader.shell(example.code).stdout) == {"url": POSTER_URL}
    assert reader.poster_seen() == [(POSTER_URL, POSTER_PAGE)]


@runs(example=Example("docs/crawling.md", "wget"))
def test_a_warc_file(reader, shop, example):
    tool("wget")
    reader.shell(example.code, {"https://shop.example": shop.url("")})
    assert reader.poster_seen() == [(shop.url("/img/poster.jpg"), shop.url("/posters"))]


@runs(example=Example("docs/crawling.md", "img/mug.jpg"))
def test_a_list_of_urls(reader, shop, example):
    mug = shop.add("/img/mug.jpg", answer(reader.poster))
    (reader.folder / "urls.txt").write_text(reader.local(example.code, {"https://shop.example": shop.url("")}))
    reader.shell("ndr ingest urls.txt")
    assert reader.poster_seen(2) == [(mug, None), (shop.url("/img/poster.jpg"), shop.url("/posters"))]


@runs(example=Example("docs/crawling.md", "scrapy runspider"), spider=Example("docs/crawling.md", "class NdrPipeline"))
def test_scrapy(reader, shop, real_kafka, example, spider):
    (reader.folder / "images.py").write_text(spider.code)
    without_consoles = "runspider -s TELNETCONSOLE_ENABLED=0 -s REMOTE_CONTROL_ENABLED=0"
    reader.shell(example.code, {"https://shop.example": shop.url(""), "runspider": without_consoles})
    assert reader.poster_seen() == [(shop.url("/img/poster.jpg"), shop.url("/posters"))]


@runs(example=Example("docs/messages.md", '"image": "/9j/'))
def test_the_crawl_message(reader, kafka, example):
    message = json.loads(example.code)
    value = reader.local(example.code, {message["image"]: base64.b64encode(reader.poster).decode()})
    with closing(KafkaProducer(**kafka.options())) as producer:
        producer.send("ndr.crawl", value.encode()).get(DEADLINE_SECONDS)
    assert reader.poster_seen() == [(message["url"], message["page"])]
    assert message["seen_at"] in [alert["seen_at"] for alert in reader.alerts()]


@runs(example=Example("docs/messages.md", "KafkaProducer"))
def test_the_producer(reader, real_kafka, example):
    reader.python(example.code)
    assert reader.poster_seen() == [(POSTER_URL, None)]


def shape(value):
    if isinstance(value, dict):
        return {name: shape(each) for name, each in value.items()}
    # The fields that may be null are text.
    return str if value is None else type(value)


@runs(example=Example("docs/messages.md", '"raised_at"'))
def test_the_alert_message(monitor, kafka, example):
    sent = json.loads(eventually(lambda: kafka.read("ndr.alerts"))[0].value)
    assert shape(sent) == shape(json.loads(example.code))


@runs(example=Example("docs/messages.md", "KafkaConsumer"))
def test_the_consumer(reader, real_kafka, example):
    reader.submit_poster(url := "https://followed.example/poster.jpg")
    printed = reader.folder / "printed.txt"
    with reader.running_python(example.code, printed) as consumer:
        line = f"{POSTERS_WORK} is at {url}\n"
        eventually(lambda: consumer.poll() is not None or line in printed.read_text())
        assert line in printed.read_text()


@runs(example=Example("docs/sql.md", "psql"), query=Example("docs/sql.md", "interval"))
def test_sql(reader, example, query):
    tool("psql")
    reader.submit_poster(url := "https://counted.example/poster.jpg")
    reader.poster_seen()

    def rows(code):
        return [[cell.strip() for cell in line.split("|")] for line in reader.shell(code).stdout.splitlines()]

    assert ["counted.example", "1", "1"] in rows(example.code)
    psql, _, _ = example.code.partition(" -c ")
    assert [POSTERS_WORK, "counted.example", url] in rows(f"{psql} -c {shlex.quote(query.code)}")


@runs(example=Example("docs/faults.md", "ndr failures"))
def test_listing_and_retrying_failures(reader, shop, example):
    """With a URL, which fails sooner than a picture that crashes its worker. test_recovery has that."""
    reader.api.post("images", data={"url": (url := shop.url("/late.jpg"))}).raise_for_status()
    eventually(lambda: url in reader.ndr("failures").stdout)
    shop.add("/late.jpg", answer(reader.poster))
    assert url in reader.shell(example.code).stdout
    assert reader.poster_seen() == [(url, None)]


@runs(example=Example("docs/operations.md", "NDR_BLOB_URL"))
def test_the_settings_for_a_bucket(reader, example):
    with start_s3(reader.folder / "s3") as (aws, _):
        ours = {"my-bucket": BUCKET, "https://s3.example": aws.pop("AWS_ENDPOINT_URL")}
        ours |= {f"{name}=...": f"{name}={value}" for name, value in aws.items()}
        reader.shell(f"{example.code}ndr migrate", ours)
        assert any((reader.folder / "s3/data" / BUCKET / "ndr").iterdir())


@runs(example=Example("docs/operations.md", "ndr prune"))
def test_pruning(reader, example):
    with open_database(Settings(data_dir=reader.ndr.data)) as engine, engine.begin() as connection:
        sql = """
            WITH aged AS (
                UPDATE sightings SET first_seen = now() - interval '91 days', last_seen = now() - interval '91 days'
                WHERE url LIKE '%/coins.jpg' OR url LIKE '%/cat-grey.jpg' RETURNING image_id
            )
            UPDATE images SET received_at = now() - interval '91 days' WHERE id IN (SELECT image_id FROM aged)
        """
        assert run(connection, sql).rowcount == 2
    assert "Deleted 1 image" in reader.shell(example.code).stderr  # The other is evidence.


@runs(example=Example("docs/operations.md", "ndr restore"))
def test_backup_and_restore(reader, example):
    assert "Restored" in reader.shell(example.code).stderr
    restored = {path.name for path in (reader.folder / "ndr-new/blobs").rglob("*")}
    assert {work["sha256"] for work in reader.get("works")["items"]} <= restored
