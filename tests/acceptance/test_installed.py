"""The wheel, with only its declared dependencies: outside the checkout, in a path with spaces, not as root."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from tests.harness.system import Ndr, pairs
from workers.samples import write_samples

CHECKOUT = Path(__file__).parents[2]
PACKAGES = {"ndr_core": "ndr_core", "workers": "workers", "migrations": "ndr_migrations"}
PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.fixture(scope="module")
def home():
    with tempfile.TemporaryDirectory(prefix="ndr 100% installed ") as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def wheel(home):
    source = home / "source"
    for folder in PACKAGES:
        shutil.copytree(CHECKOUT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(CHECKOUT / file, source)
    subprocess.run([*PIP, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", home, source], check=True)
    shutil.rmtree(source)
    return next(home.glob("ndr-*.whl"))


def test_the_wheel_holds_every_file_and_no_stray_package(wheel):
    expected = {
        f"{package}/{path.relative_to(CHECKOUT / folder).as_posix()}"
        for folder, package in PACKAGES.items()
        for path in (CHECKOUT / folder).rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def python_for(user):
    """An interpreter that the user can run: root's own may be in root's home."""
    for python in (sys.executable, "/usr/bin/python3"):
        code = "import sys, venv; sys.exit(sys.version_info < (3, 11))"
        if subprocess.run(["env", python, "-c", code], capture_output=True, cwd="/", **user).returncode == 0:
            return python
    pytest.skip("there is no Python 3.11 that an unprivileged user can run")


def test_it_scans_and_monitors(home, wheel):
    nobody = pwd.getpwnam("nobody")
    user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
    subprocess.run([python_for(user), "-m", "venv", "--without-pip", home / "venv"], check=True)
    pinned = ["--constraint", CHECKOUT / "requirements.lock"]
    subprocess.run([*PIP, "--python", home / "venv/bin/python", "install", "--no-compile", *pinned, wheel], check=True)
    samples = write_samples(home)
    if user:
        subprocess.run(["chown", "-hR", str(nobody.pw_uid), home], check=True)

    ndr = Ndr(home, [home / "venv/bin/ndr"], user, workers=1)
    ndr.environment["HOME"] = str(home)
    expected = sorted(samples.copies.items())
    with ndr.up():
        ndr("register", "works", "--owner", "studio")
        ndr("ingest", "crawl", "--wait")
        assert ndr.alerts() == expected
    assert pairs(ndr("scan", "works", "crawl").stdout) == expected
