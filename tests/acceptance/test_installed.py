"""The wheel as deploy/Dockerfile builds it, with only its declared dependencies.

It runs outside the checkout, in a path with spaces, and not as root.
"""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import zipfile
from functools import partial
from itertools import takewhile
from pathlib import Path

import pytest

from tests.harness.containers import instructions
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
def user():
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}


def python_for(user):
    """An interpreter that the user can run: root's own may be in root's home."""
    for python in (sys.executable, "/usr/bin/python3"):
        code = "import sys, venv; sys.exit(sys.version_info < (3, 11))"
        if subprocess.run(["env", python, "-c", code], capture_output=True, cwd="/", **user).returncode == 0:
            return python
    pytest.skip("there is no Python 3.11 that an unprivileged user can run")


@pytest.fixture(scope="module")
def wheel(home, user):
    """Follows the Dockerfile's first stage, with `home` in place of /opt."""
    build, programs = home / "build", {"pip": PIP, "python": [python_for(user)]}
    build.mkdir()
    allowed = (CHECKOUT / "deploy/Dockerfile.dockerignore").read_text().split()
    for keyword, words in takewhile(lambda instruction: instruction[0] != "FROM", instructions()[1:]):
        for source in words[:-1] if keyword == "COPY" else ():
            assert f"!{source}" in allowed
            copy = partial(shutil.copytree, ignore=shutil.ignore_patterns("__pycache__"))
            (copy if (CHECKOUT / source).is_dir() else shutil.copy)(CHECKOUT / source, build / words[-1])
        if keyword == "RUN":
            arguments = [
                next(build.glob(word)) if "*" in word else word.replace("/opt", str(home)) for word in words[1:]
            ]
            subprocess.run(
                [*programs[words[0]], *arguments], cwd=build, env=os.environ | {"PIP_COMPILE": "0"}, check=True
            )
    built = shutil.move(next(build.glob("wheels/*.whl")), home)
    shutil.rmtree(build)
    return built


def test_the_wheel_holds_every_file_and_no_stray_package(wheel):
    expected = {
        f"{package}/{path.relative_to(CHECKOUT / folder).as_posix()}"
        for folder, package in PACKAGES.items()
        for path in (CHECKOUT / folder).rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_it_scans_and_monitors(home, wheel, user):
    samples = write_samples(home)
    if user:
        subprocess.run(["chown", "-hR", str(user["user"]), home], check=True)

    ndr = Ndr(home, [home / "ndr/bin/ndr"], user, workers=1)
    ndr.environment["HOME"] = str(home)
    last = dict(instructions())
    assert (last["USER"], last["ENTRYPOINT"], last["CMD"]) == (["10001:10001"], ["[ndr]"], ["[up]"])
    subprocess.run(
        [home / "ndr/bin" / last["RUN"][0], *last["RUN"][1:]], cwd=home, env=ndr.environment, check=True, **user
    )
    expected = sorted(samples.copies.items())
    with ndr.up():
        ndr("register", "works", "--owner", "studio")
        ndr("ingest", "crawl", "--wait")
        assert ndr.alerts() == expected
    assert "Compiling" not in ndr.log()
    assert pairs(ndr("scan", "works", "crawl").stdout) == expected
