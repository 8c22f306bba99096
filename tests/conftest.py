"""Fixtures of the service's tests. Servers start at first use, and are shared by the whole run."""

import math
import os
import uuid
from contextlib import contextmanager

import pytest
from filelock import FileLock

from ndr_core import Matcher, Model
from ndr_core.runtime import single_threaded, warm_up
from tests.harness.kafka import start_kafka
from tests.harness.pipeline import Pipeline
from tests.harness.site import serve
from workers.matching import batches
from workers.samples import write_samples
from workers.settings import Settings
from workers.store.database import open_engine
from workers.store.migrate import migrate
from workers.system.postgres import embedded_postgres


def pytest_configure():
    """Tests must never reach the developer's own monitor."""
    for name in [name for name in os.environ if name.upper().startswith("NDR_")]:
        del os.environ[name]


def pytest_terminal_summary(terminalreporter):
    reports = [report for outcome in ("passed", "failed") for report in terminalreporter.stats.get(outcome, ())]
    for name in {name for report in reports for key, name in report.user_properties if key == "kafka"}:
        terminalreporter.write_line(f"The Kafka tests ran against {name}.")


@pytest.fixture(autouse=True)
def name_kafka(request, record_property):
    if "kafka" in request.fixturenames:
        record_property("kafka", request.getfixturevalue("kafka").name)


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    return write_samples(tmp_path_factory.mktemp("samples"))


@pytest.fixture(scope="session", autouse=True)
def default_matcher(tmp_path_factory):
    """One process of the run compiles the kernels. The others, and the commands that tests start, load them."""
    single_threaded()
    matcher = Matcher(Model.load())
    with FileLock(tmp_path_factory.getbasetemp().parent / "compile.lock"):
        warm_up(matcher)
    return matcher


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with start_kafka(tmp_path_factory.mktemp("kafka")) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def new_database(tmp_path_factory):
    """A context manager that gives an engine for an empty database."""
    with embedded_postgres(Settings(data_dir=tmp_path_factory.mktemp("postgres"))) as (url, _):

        def administer(statement):
            with open_engine(url) as admin, admin.connect() as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(statement)

        @contextmanager
        def create():
            name = f"test_{uuid.uuid4().hex}"
            administer(f"CREATE DATABASE {name}")
            with open_engine(url.set(database=name)) as engine:
                yield engine
            administer(f"DROP DATABASE {name} WITH (FORCE)")

        yield create


@pytest.fixture
def site():
    with serve() as site:
        yield site


@pytest.fixture
def engine(new_database):
    with new_database() as engine:
        migrate(engine, with_queue=False)
        yield engine


@pytest.fixture
def pipeline(engine, tmp_path, default_matcher, samples, monkeypatch):
    monkeypatch.setattr(batches, "SLICE_SECONDS", math.inf)  # Or a busy machine would cut a batch short.
    return Pipeline(engine, tmp_path, default_matcher, samples)
