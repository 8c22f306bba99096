"""`ndr compare` and `ndr scan --report`."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageOps

from ndr_core.drawing import AGREEING, OUTLINE
from tests.harness.system import Ndr, pairs
from tests.unit.matcher.photos import photo


@pytest.fixture
def ndr(tmp_path):
    return Ndr(tmp_path)


def pixels_of(path, colour):
    with Image.open(path) as picture:
        return (np.abs(np.asarray(picture.convert("RGB"), int) - colour).sum(2) < 20).sum()


def test_compare_gives_its_reasons_and_draws_them(ndr):
    photo("astronaut.png").save(ndr.folder / "a.png")
    turned = ImageOps.mirror(photo("astronaut.png")).rotate(-12, Image.Resampling.BICUBIC)
    turned.crop((94, 94, 418, 418)).save(ndr.folder / "b.jpg")
    verdict, _, changes, reason = ndr("compare", "a.png", "b.jpg", "--output", "why.png").stdout.splitlines()
    assert verdict.startswith("Copy")
    assert changes == "Changes: cropped to 40%, mirrored, turned 12 degrees clockwise"
    assert "regions agree" in reason
    assert pixels_of(ndr.folder / "why.png", AGREEING) > 100


def test_compare_agrees_with_scan(ndr, samples):
    scanned = pairs(ndr("scan", samples.works, samples.crawl).stdout)
    (image, work), other = scanned[0], next(work for _, work in scanned if work != scanned[0][1])
    assert ndr("compare", samples.works / work, samples.crawl / image).stdout.startswith("Copy")
    assert ndr("compare", samples.works / other, samples.crawl / image, "-o", "no.png").stdout.startswith("Not a copy")


def test_compare_names_the_file_at_fault_and_overwrites_no_input(ndr):
    photo("coins.png").save(ndr.folder / "a.png")
    (ndr.folder / "b.jpg").write_text("<html>")
    assert "b.jpg: this is an HTML page" in ndr.error("compare", "a.png", "b.jpg")
    assert "another name" in ndr.error("compare", "a.png", "a.png", "--output", "./a.png")
    assert ".png" in ndr.error("compare", "a.png", "a.png", "--output", "why.txt")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_shows_matches_in_a_browser_and_keeps_names_as_text(ndr):
    name = '"><h2 id=injected>&amp;.jpg'
    photo("coffee.png").save(ndr.folder / "work.png")
    ImageOps.expand(photo("coffee.png"), 80, "white").save(ndr.folder / name)
    ndr("scan", "work.png", name, "--report", "report.html")
    for picture in ("work.png", name):
        (ndr.folder / picture).unlink()

    def browse(action):
        quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
        flags = ["--headless", *quiet.split(), "--disable-sync", *["--no-sandbox"] * (os.geteuid() == 0)]
        page = [
            f"--user-data-dir={ndr.folder / 'profile'}",
            "--window-size=1200,700",
            (ndr.folder / "report.html").as_uri(),
        ]
        return subprocess.run(
            ["chromium", *flags, action, *page], capture_output=True, text=True, check=True, timeout=120
        )

    document = browse("--dump-dom").stdout
    assert "<h2" not in document
    assert '"&gt;&lt;h2 id=injected&gt;&amp;amp;.jpg' in document
    browse(f"--screenshot={ndr.folder / 'shot.png'}")
    with Image.open(ndr.folder / "shot.png") as shot:
        red, _, blue = np.asarray(shot.convert("RGB"), int).transpose(2, 0, 1)
    brown = (red - blue > 90).sum(0) > 40
    assert np.count_nonzero(np.diff(brown.astype(int)) == 1) >= 2, "both coffees are shown, side by side"
    assert pixels_of(ndr.folder / "shot.png", OUTLINE) > 500
