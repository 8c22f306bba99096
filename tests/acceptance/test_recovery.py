import os
import signal
from contextlib import suppress

import psutil
import pytest

from tests.harness.patience import eventually
from tests.harness.system import Ndr

# Loaded by every Python process of the system. It makes one picture end its worker, as a faulty decoder would.
CRASH = """
import os, signal, sys
if sys.orig_argv[-1] == "worker":
    from ndr_core import Matcher
    check = Matcher.check
    Matcher.check = lambda self, data, index: (
        os.kill(os.getpid(), signal.SIGKILL) if data == b"poison" else check(self, data, index)
    )
"""


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def living(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] if process.status() != psutil.STATUS_ZOMBIE else []
    return found


@pytest.fixture
def ndr(tmp_path, default_matcher):
    return Ndr(tmp_path, workers=1)


def test_it_survives_each_kind_of_ending_and_leaves_no_orphans(ndr, samples):
    with ndr.up() as process:
        children = family(process)
        (worker,) = [child for child in children if child.cmdline()[-1] == "worker"]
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
        process.kill()  # Alone this time, so that its children are left to notice.

    for ending in (signal.SIGINT, signal.SIGTERM):
        with ndr.up() as process:
            children += family(process)
            assert ndr.alerts() == sorted(samples.copies.items())
            os.killpg(process.pid, ending)
            assert process.wait() == 0
        assert living(children) == []
    assert "start `ndr up`" in ndr.error("alerts")


def test_a_crashing_picture_and_a_crashing_database_lose_nothing_else(ndr, samples):
    (ndr.folder / "sitecustomize.py").write_text(CRASH)
    (ndr.folder / "poison.jpg").write_bytes(b"poison")
    ndr.environment["PYTHONPATH"] = str(ndr.folder)
    with ndr.up() as process:
        (database,) = [child for child in psutil.Process(process.pid).children() if child.name() == "postgres"]
        database.kill()
        eventually(lambda: not database.is_running() and ndr.attempt("status").returncode == 0)

        ndr("register", samples.works, "--owner", "studio", "--wait")
        result = ndr.attempt("ingest", "poison.jpg", samples.crawl, "--wait")
        assert result.returncode == 1
        assert "poison.jpg: its worker crashed" in result.stderr
        assert ndr.alerts() == sorted(samples.copies.items())
        assert [failure["state"] for failure in ndr.json("failures")] == ["failed"]
