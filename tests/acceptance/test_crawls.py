"""Each way in, and the upkeep of what came in, through the `ndr` command."""

import base64
import hashlib
import io
import json
import os
import signal
from contextlib import closing

import pytest
from kafka import KafkaProducer
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from ndr_core.files import MAX_BYTES
from tests.harness.patience import eventually
from tests.harness.site import answer, serve
from tests.harness.system import Ndr
from workers.samples import photo
from workers.text import file_url

NAMES = [
    "no suffix",
    "wrong.png",
    "wrong.txt",
    "-=cmd|' é日本\n%41?#.JPG",
    os.fsdecode(b"caf\xe9.jpg"),
    "n" * 251 + ".jpg",
]
NO_PICTURES = {
    "SVG": b'<?xml version="1.0"?><svg xmlns="http://www.w3.org/2000/svg"/>',
    "HTML": b"<!DOCTYPE html><title>404</title>",
    "empty": b"",
    "tracking pixel": base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"),
}


@pytest.fixture(scope="module")
def monitor(tmp_path_factory, kafka, samples):
    ndr = Ndr(tmp_path_factory.mktemp("crawls"), workers=1, fetch_networks="127.0.0.1", **kafka.settings())
    with ndr.up():
        ndr("register", samples.works / "chelsea.png", "--owner", "studio", "--wait")
        yield ndr


def fill(folder, picture):
    """A folder with the picture under every odd name, and with all that is no picture."""
    for number, name in enumerate(NAMES):
        (folder / name).write_bytes(picture + bytes(number))
    for number, data in enumerate(NO_PICTURES.values()):
        (folder / f"{number}.jpg").write_bytes(data)
    (folder / "notes.txt").write_text("A stray file.")
    (folder / "huge.jpg").touch()
    os.truncate(folder / "huge.jpg", 100 * MAX_BYTES)  # It is sparse.
    return folder


@pytest.fixture
def crawl(tmp_path, samples):
    return fill(tmp_path, (samples.crawl / "cat-grey.jpg").read_bytes())


def alerted(ndr, prefix):
    return sorted(alert["url"] for alert in ndr.json("alerts") if alert["url"].startswith(prefix))


def unnamed(text):
    return [kind for kind in NO_PICTURES if kind not in text]


@pytest.mark.parametrize("command", ["ingest", "publish"])
def test_a_folder(monitor, crawl, command):
    assert "huge.jpg: the file is over the limit" in monitor(command, crawl, "--wait").stderr
    assert alerted(monitor, file_url(crawl)) == sorted(file_url(crawl / name) for name in NAMES)
    assert unnamed(" ".join(each["problem"] for each in monitor.json("failures") if str(crawl) in each["source"])) == []


def test_works(monitor, tmp_path):
    file = io.BytesIO()
    photo("coffee.png").save(file, "JPEG")
    said = monitor("register", fill(tmp_path, file.getvalue()), "--owner", "odd", "--wait").stderr
    assert (unnamed(said), "over the limit" in said, f"Watching {len(NAMES)} works" in said) == ([], True, True)


def test_a_warc_file_beside_a_damaged_one(monitor, crawl):
    urls = {f"https://warc.example/{number}": crawl / name for number, name in enumerate(NAMES)}
    others = {f"https://warc.example/{number}.jpg": crawl / f"{number}.jpg" for number in range(len(NO_PICTURES))}
    with (crawl / "whole.warc.gz").open("wb") as file:
        writer = WARCWriter(file)
        for url, path in (others | urls).items():
            data, headers = path.read_bytes(), StatusAndHeaders("200 OK", [], "HTTP/1.1")
            writer.write_record(
                writer.create_warc_record(url, "response", io.BytesIO(data), len(data), http_headers=headers)
            )
    (crawl / "cut.warc.gz").write_bytes((crawl / "whole.warc.gz").read_bytes()[:-1000])
    result = monitor.attempt("ingest", crawl / "cut.warc.gz", crawl / "whole.warc.gz", "--wait")
    assert (result.returncode, "cut.warc.gz: it is damaged" in result.stderr, unnamed(result.stderr)) == (1, True, [])
    assert alerted(monitor, "https://warc.example/") == sorted(urls)


def test_a_list_of_urls_and_a_message_with_only_a_url(monitor, crawl, kafka):
    with serve() as site:
        copy = answer((crawl / NAMES[0]).read_bytes() + b"new bytes")
        urls = [site.add(path, copy) for path in ("/a", "/b.txt?c=d,e", "/from-kafka")]
        others = [site.add(f"/{number}.jpg", answer(data)) for number, data in enumerate(NO_PICTURES.values())]
        (crawl / "urls.txt").write_text("\n".join([site.url("/gone"), *others, *urls[:2]]))
        said = monitor("ingest", crawl / "urls.txt", "--wait").stderr
        assert (unnamed(said), "/gone: the server answered 404" in said, "have 2 alerts" in said) == ([], True, True)

        with closing(KafkaProducer(**kafka.options())) as producer:
            producer.send(monitor.environment["NDR_CRAWL_TOPIC"], json.dumps({"url": urls[2]}).encode()).get(60)
        monitor("status", "--wait")
        assert alerted(monitor, site.url("")) == urls
        assert site.url("/gone") in monitor("failures").stdout


def test_a_watched_folder(monitor, samples, tmp_path):
    copy = (samples.crawl / "cat-grey.jpg").read_bytes()
    (tmp_path / "there.jpg").write_bytes(copy)
    with monitor.started("ingest", tmp_path, "--watch") as watching:
        eventually(lambda: alerted(monitor, file_url(tmp_path)))
        (tmp_path / "later").mkdir()
        fill(tmp_path / "later", copy)
        eventually(lambda: len(alerted(monitor, file_url(tmp_path))) == 1 + len(NAMES))
        watching.send_signal(signal.SIGINT)
        assert watching.wait() == 0


def test_backup_prune_and_restore(monitor, samples, tmp_path):
    innocent = (samples.crawl / "coins.jpg").read_bytes()
    monitor("ingest", samples.crawl / "coins.jpg", samples.crawl / "cat-captioned.jpg", "--wait")
    alerts, images = monitor.json("alerts"), monitor.json("status")["images"]
    monitor("backup", tmp_path / "backup")

    assert "write a number and a unit" in monitor.error("prune", "--older-than", "3m")
    assert "Deleted 0 images" in monitor("prune", "--older-than", "90 days").stderr
    preview = monitor("prune", "--older-than", "0d", "--dry-run").stderr
    assert monitor("prune", "--older-than", "0d").stderr == preview.replace("Would delete", "Deleted")
    stored = {path.name for path in (monitor.data / "blobs").rglob("*")}
    assert {alert["image"]["sha256"] for alert in alerts} <= stored
    assert hashlib.sha256(innocent).hexdigest() not in stored
    assert monitor.json("alerts") == alerts

    assert "already running" in monitor.error("restore", tmp_path / "backup")
    restored = Ndr(tmp_path, workers=1)
    restored("restore", "backup")
    with restored.up():
        assert (restored.json("alerts"), restored.json("status")["images"]) == (alerts, images)
        (tmp_path / "coins").write_bytes(innocent)
        assert "with 1 alert" in restored("register", "coins", "--owner", "mint", "--wait").stderr
