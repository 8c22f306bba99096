"""The whole data folder, PostgreSQL included, on a small file system that fills up."""

import os
import shutil
import subprocess
from contextlib import suppress

import pytest

from tests.harness.patience import eventually
from tests.harness.system import Ndr, playing
from workers.blobs.folder import RESERVE_BYTES


@pytest.fixture
def ndr(tmp_path, kafka):
    ndr = Ndr(tmp_path, workers=1, **kafka.settings())
    ndr.data.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", f"size={2 * RESERVE_BYTES},mode=0700", "tmpfs", ndr.data]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user cannot mount a tmpfs")
    yield ndr
    subprocess.run(["umount", "--lazy", ndr.data], check=True)


def fill(ballast, leaving):
    with ballast.open("ab", buffering=0) as file, suppress(OSError):
        while (excess := shutil.disk_usage(ballast).free - leaving) > 0:
            file.write(bytes(min(excess, 1 << 24)))
        os.fsync(file.fileno())


def test_a_full_disk_stops_intake_and_loses_nothing(ndr, samples):
    ballast, crawl = ndr.data / "ballast", sorted(samples.crawl.iterdir())
    with ndr.up() as process:
        (worker,) = playing("worker", process)
        worker.suspend()
        ndr("register", samples.works, "--owner", "studio")
        ndr("ingest", *crawl[::2])

        fill(ballast, leaving=RESERVE_BYTES // 2)
        assert "The disk is nearly full" in ndr.error("ingest", crawl[1])
        ndr("publish", *crawl[1::2])
        eventually(lambda: "bridge: Will keep trying" in ndr.log() and "nearly full" in ndr.log())

        fill(ballast, leaving=0)  # Another program takes the reserve too.
        worker.resume()
        eventually(lambda: "No space left on device" in ndr.log())

        ballast.unlink()
        eventually(lambda: ndr.attempt("status", "--wait").returncode == 0)
        assert ndr.alerts() == sorted(samples.copies.items())
        status = ndr.json("status")
        assert (status["images"], status["failed"], status["dead_letters"]) == (len(crawl), 0, 0)
