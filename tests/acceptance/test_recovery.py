import os
import signal
from contextlib import suppress

import psutil
import pytest

from tests.harness.patience import eventually
from tests.harness.system import Ndr, family, playing

# Loaded by every Python process of the system. As a faulty decoder would, it makes one picture end its worker or, at
# the second attempt, hang it in native code that holds the interpreter's lock.
POISON = """
import ctypes, os, pathlib, signal, sys
if sys.orig_argv[-1] == "worker":
    from ndr_core import Matcher
    check, attempts = Matcher.check, pathlib.Path(__file__).with_name("attempts")

    def poisoned(self, data, index):
        if data == b"poison" and attempts.exists():
            with attempts.open("a") as file:
                file.write("x")
            if attempts.read_text() != "xx":
                os.kill(os.getpid(), signal.SIGKILL)
            seconds, _ = signal.getitimer(signal.ITIMER_REAL)
            signal.setitimer(signal.ITIMER_REAL, seconds / 100)  # The limit on a hang, sped up.
            ctypes.PyDLL(None).pause()
        return check(self, data, index)

    Matcher.check = poisoned
"""


def living(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] if process.status() != psutil.STATUS_ZOMBIE else []
    return found


@pytest.fixture
def ndr(tmp_path):
    return Ndr(tmp_path, workers=1)


def test_it_survives_each_kind_of_ending_and_leaves_no_orphans(ndr, samples):
    with ndr.up() as process:
        children = family(process)
        (worker,) = playing("worker", process)
        worker.suspend()
        ndr("ingest", samples.crawl)
        ndr("register", samples.works, "--owner", "studio")
        assert ndr.json("status")["pending"] > 0
        for doomed in (process, *children):
            with suppress(psutil.NoSuchProcess):
                doomed.kill()

    with ndr.up() as process:
        ndr("status", "--wait")
        assert ndr.alerts() == sorted(samples.copies.items())
        children = family(process)
        os.killpg(process.pid, signal.SIGKILL)  # Its children have groups of their own, and are left to notice.

    for ending in (signal.SIGINT, signal.SIGTERM):
        with ndr.up() as process:
            children += family(process)
            assert ndr.alerts() == sorted(samples.copies.items())
            os.killpg(process.pid, ending)
            assert process.wait() == 0
        assert living(children) == []
    assert "start `ndr up`" in ndr.error("alerts")


def test_a_picture_that_crashes_or_hangs_its_worker_and_a_crashing_database_lose_nothing_else(ndr, samples):
    (ndr.folder / "sitecustomize.py").write_text(POISON)
    (ndr.folder / "attempts").touch()
    (ndr.folder / "poison.jpg").write_bytes(b"poison")
    ndr.environment["PYTHONPATH"] = str(ndr.folder)
    with ndr.up() as process:
        (database,) = [child for child in psutil.Process(process.pid).children() if child.name() == "postgres"]
        database.kill()
        eventually(lambda: not database.is_running() and ndr.attempt("status").returncode == 0)

        ndr("register", samples.works, "--owner", "studio", "--wait")
        result = ndr.attempt("ingest", "poison.jpg", samples.crawl, "--wait")
        assert result.returncode == 1
        assert "poison.jpg: its worker crashed or hung" in result.stderr
        assert ndr.alerts() == sorted(samples.copies.items())
        assert [failure["state"] for failure in ndr.json("failures")] == ["failed"]
        assert "in poisoned" in ndr.log()  # Where it hung.

        (ndr.folder / "attempts").unlink()
        ndr("failures", "--retry")
        ndr("status", "--wait")
        assert [failure["state"] for failure in ndr.json("failures")] == ["unreadable"]
