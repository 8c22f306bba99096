"""Roles started one by one, against an outside PostgreSQL."""

import uuid
from contextlib import ExitStack

import pytest

from tests.harness.system import Ndr
from workers.web.probe import await_ready, is_ready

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


def test_roles_run_alone(tmp_path, database_url, samples):
    ndr = Ndr(tmp_path, database_url=database_url, workers=1)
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
