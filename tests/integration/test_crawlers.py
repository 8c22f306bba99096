"""Real crawlers against a site on loopback, through to alerts that name their pages."""

import gzip
import re
import subprocess
import sys

import pytest

from tests.harness.fetching import fetching
from tests.harness.patience import eventually
from tests.harness.site import answer, serve
from tests.harness.tools import CHECKOUT, tool
from workers import intake, sources
from workers.records import Arrival
from workers.settings import Settings
from workers.store import alerts
from workers.stream.bridge import Bridge
from workers.stream.clients import create_topics, open_consumer, open_producer

CAT = "chelsea.png"


def html(text):
    return answer(text.encode(), Content_Type="text/html; charset=utf-8")


@pytest.fixture
def site(samples, pipeline):
    def picture(name):
        return (samples.crawl / name).read_bytes()

    pipeline.register(CAT)
    with serve() as site:
        site.add("/", html('<img src="coins.jpg"><img src="logo.svg"><img src="gone.jpg"><a href="cats/">Cats</a>'))
        site.add("/cats/", html('<img src="grey.php?id=1&amp;size=2"><img src="/large.png"><img src="error.jpg">'))
        site.add("/coins.jpg", answer(picture("coins.jpg"), Content_Type="image/jpeg"))
        site.add("/logo.svg", answer(b'<svg xmlns="http://www.w3.org/2000/svg"/>', Content_Type="image/svg+xml"))
        site.add("/cats/error.jpg", html("<!DOCTYPE html><html>Not allowed</html>"))
        zipped = gzip.compress(picture("cat-grey.jpg"))
        site.add("/cats/grey.php?id=1&size=2", answer(zipped, Content_Type="text/plain", Content_Encoding="gzip"))
        site.add("/large.png", answer(picture("cat-captioned.jpg") + bytes(2_000_000), Content_Type="image/png"))
        yield site


def check_outcome(pipeline, site):
    pipeline.drain()
    with pipeline.engine.connect() as connection:
        found = sorted((alert.url, alert.page) for alert in alerts.listed(connection))
    assert found == [(site.url(path), site.url("/cats/")) for path in ("/cats/grey.php?id=1&size=2", "/large.png")]
    sql = "SELECT problem FROM sightings JOIN images ON images.id = image_id WHERE state = 'unreadable' ORDER BY url"
    (page,), (drawing,) = pipeline.sql(sql)
    assert ("HTML" in page, "SVG" in drawing) == (True, True)


def test_a_warc_file_from_wget(pipeline, site, tmp_path):
    command = [tool("wget"), "--no-config", "--no-proxy", "--recursive", "--page-requisites", "--delete-after"]
    subprocess.run([*command, "--warc-file=shop", site.url("/")], cwd=tmp_path, capture_output=True, timeout=120)
    found = list(sources.read([tmp_path / "shop.warc.gz"], linked=False))
    assert {type(each) for each in found} == {Arrival}
    intake.admit(pipeline.engine, pipeline.blobs, found)
    check_outcome(pipeline, site)


def test_the_scrapy_pipeline_in_the_docs(pipeline, site, kafka, tmp_path):
    if kafka.api_version:
        pytest.skip("the code in the docs needs a real Kafka")
    settings = Settings(data_dir=pipeline.folder, **kafka.settings())
    create_topics(settings)
    (code,) = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/crawling.md").read_text(), re.DOTALL)
    (tmp_path / "images.py").write_text(code)
    options = [f"NDR_KAFKA={kafka.address}", f"NDR_CRAWL_TOPIC={settings.crawl_topic}", "LOG_LEVEL=WARNING"]
    options += ["TELNETCONSOLE_ENABLED=0", "REMOTE_CONTROL_ENABLED=0", "HTTPPROXY_ENABLED=0"]
    command = [sys.executable, "-m", "scrapy", "runspider", "images.py", "-a", f"site={site.url('/')}"]
    crawl = subprocess.run(
        [*command, *(f"-s{each}" for each in options)], cwd=tmp_path, capture_output=True, timeout=300
    )
    assert (crawl.returncode, crawl.stderr.decode()) == (0, "")

    with open_consumer(settings) as consumer, open_producer(settings) as producer, fetching(pipeline):
        bridge = Bridge(settings, pipeline.engine, consumer, producer)
        eventually(lambda: bridge.step() or pipeline.sql("SELECT count(*) FROM sightings") == [(5,)])
    check_outcome(pipeline, site)
