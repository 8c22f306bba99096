"""One `ndr up`, with its embedded PostgreSQL, Celery workers and a Kafka. Each test has an owner of its own."""

import json
import os
import shutil

import psutil
import pytest

from tests.harness.system import Ndr, pairs
from workers.samples import photo

ODD = ["a b", "été 日本", os.fsdecode(b"caf\xe9"), "100%25#?", "=1+1", 'a,"b"', "\x1b[31m"]


@pytest.fixture(scope="module")
def ndr(tmp_path_factory, kafka):
    folder = tmp_path_factory.mktemp("monitor")
    folder.chmod(0o700)
    ndr = Ndr(folder, **{**kafka.settings(), "kafka": None})
    with ndr.up("--kafka", kafka.address, "--workers", "2") as process:
        ndr.process = psutil.Process(process.pid)
        yield ndr
    assert "Traceback" not in ndr.log()


def test_published_images_give_the_alerts_of_a_scan_whenever_the_works_came(ndr, kafka, samples):
    ndr("register", samples.works, "--owner", "early", "--wait")
    ndr("publish", samples.crawl, "--wait")
    ndr("register", samples.works, "--owner", "late", "--wait")
    ndr("publish", samples.crawl, "--wait")  # A replay.

    ndr("scan", samples.works, samples.crawl, "--output", "scan.csv")
    scanned = (ndr.folder / "scan.csv").read_text()
    assert scanned.startswith("image,work,score,")
    assert ndr.alerts("--owner", "early") == ndr.alerts("--owner", "late") == pairs(scanned)
    assert pairs(scanned) == sorted(samples.copies.items())

    sent = [json.loads(record.value) for record in kafka.read(ndr.environment["NDR_ALERTS_TOPIC"])]
    assert sorted(sent, key=str) == sorted(ndr.json("alerts"), key=str)
    status = ndr.json("status")
    assert (status["pending"], status["unsent_alerts"], status["kafka_lag"], status["failed"]) == (0, 0, 0, 0)


def test_odd_names_twins_and_unusable_files(ndr):
    works, crawl = ndr.folder / "-works", ndr.folder / "=crawl"
    works.mkdir()
    crawl.mkdir()
    photo("cell.png").point(lambda _: 200).save(works / "blank.png")
    photo("gravel.png").save(works / f"{ODD[2]}.png")
    shutil.copy(works / f"{ODD[2]}.png", works / f"{ODD[4]}.png")
    for name in ODD:
        photo("gravel.png").resize((400, 400)).save(crawl / f"{name}.jpg")
    for folder in (works, crawl):
        (folder / "broken.jpg").write_text("<html>")
        (folder / "notes.txt").write_text("A stray file.")

    registered = ndr("register", works, "--owner", "=odd", "--wait").stderr
    assert "Skipped" in ndr("ingest", crawl, "--wait").stderr
    scan = ndr("scan", "./-works", "=crawl")
    for remarks in (registered, scan.stderr):
        assert all(words in remarks for words in ("too little detail", "the same picture as", "broken.jpg"))
    expected = sorted((f"{image}.jpg", f"{work}.png") for image in ODD for work in (ODD[2], ODD[4]))
    assert ndr.alerts("--owner", "=odd") == pairs(scan.stdout) == expected
    assert "\n=" not in scan.stdout
    assert "\x1b" not in ndr("alerts").stdout

    assert "4 already registered" in ndr("register", works, "--owner", "=odd").stderr
    ndr("remove", f"{ODD[2]}.png", works / "blank.png")
    assert sorted(work["state"] for work in ndr.json("works", "--owner", "=odd")) == ["active", "unreadable"]
    assert "no work" in ndr.error("remove", "nothing.png")
    assert sorted(failure["kind"] for failure in ndr.json("failures")) == ["image", "work"]


def test_a_picture_over_kafkas_limit_is_published(ndr):
    path = ndr.folder / "large.bmp"
    photo("page.png").resize((1536, 764)).save(path)
    assert path.stat().st_size > 2**20
    ndr("publish", path)
    ndr("register", path, "--owner", "large", "--wait")
    assert ndr.alerts("--owner", "large") == [("large.bmp", "large.bmp")]


def test_a_second_start_and_a_taken_port_are_refused(ndr, tmp_path):
    assert "already running" in ndr.error("up")
    assert "choose another --port" in Ndr(tmp_path).error("up", "--port", str(ndr.port))


def test_it_is_private(ndr):
    family = [ndr.process, *ndr.process.children(recursive=True)]
    pids = {process.pid for process in family}
    listening = [c.laddr for c in psutil.net_connections() if c.status == psutil.CONN_LISTEN and c.pid in pids]
    assert listening == [("127.0.0.1", ndr.port)]
    assert {path.stat().st_mode & 0o777 for path in (ndr.folder, ndr.data, *ndr.data.iterdir())} == {0o700}
    assert (ndr.data / "postgres/password").read_text() not in ndr.log()
