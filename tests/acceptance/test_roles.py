"""Roles started one by one, against an outside PostgreSQL."""

import shutil
import signal
import uuid
from contextlib import ExitStack

import pytest

from tests.harness.system import Ndr
from workers.system.processes import spawn
from workers.web.probe import await_ready, free_port, is_ready

PASSWORD = "it's a p@ss/word %41"


@pytest.fixture
def database_url(new_database):
    """A plain URL of a database whose owner is no superuser."""
    user = f"user_{uuid.uuid4().hex}"
    with new_database() as engine:
        with engine.begin() as connection:
            connection.exec_driver_sql(f"CREATE USER {user} PASSWORD %s", (PASSWORD,))
            connection.exec_driver_sql(f"ALTER DATABASE {engine.url.database} OWNER TO {user}")
        yield engine.url.set(drivername="postgresql", username=user, password=PASSWORD).render_as_string(False)


@pytest.fixture(params=["pgmq", "redis"])
def broker_url(request, tmp_path):
    if request.param == "pgmq":
        yield None
        return
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    port = str(free_port())
    with spawn(["redis-server", "--bind", "127.0.0.1", "--port", port], signal.SIGKILL, cwd=tmp_path) as server:
        yield f"redis://127.0.0.1:{port}/0"
        server.kill()


def test_roles_run_alone(tmp_path, database_url, broker_url, samples, default_matcher):
    ndr = Ndr(tmp_path, database_url=database_url, broker_url=broker_url, workers=1)
    ndr("migrate")
    ndr("ingest", samples.crawl)  # Input is durable while nothing runs.
    with ExitStack() as stack:
        processes = [stack.enter_context(ndr.started("run", role)) for role in ("web", "dispatcher")]
        ndr("register", samples.works, "--owner", "studio")
        assert not is_ready(ndr.port)
        processes.append(stack.enter_context(ndr.started("run", "worker")))
        await_ready(ndr.port, processes[-1])
        ndr("status", "--wait")
        assert ndr.alerts() == sorted(samples.copies.items())
    assert [process.returncode for process in processes] == [0, 0, 0]
    assert "ss/word" not in ndr.log()
    assert "Traceback" not in ndr.log()
