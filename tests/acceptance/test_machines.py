"""Two machines that share only PostgreSQL, RabbitMQ and the blob store, and that each hold half of the archive."""

from contextlib import ExitStack

import pytest
from sqlalchemy import text

from tests.harness.patience import eventually
from tests.harness.servers import BROKERS, start_broker
from tests.harness.system import Ndr
from workers.matching.lookup import search_archive
from workers.store.presence import Role, running

pytestmark = pytest.mark.skipif(not BROKERS["rabbitmq"], reason="rabbitmq-server is not installed")
EXACT = """
    SELECT regexp_replace(s.url, '.*/', ''), w.name, m.score, m.outline
    FROM alerts a JOIN matches m ON m.id = match_id JOIN sightings s ON s.id = sighting_id
    JOIN works w ON w.id = m.work_id ORDER BY 1, 2
"""


def shards(ndr):
    return sorted({path.parent.name for path in (ndr.data / "index/archive").glob("*/*.segment")})


def test_two_machines_give_the_alerts_of_one(tmp_path, new_database, pipeline, samples):
    works, crawl = sorted(samples.works.iterdir()), sorted(samples.crawl.iterdir())
    early, late = works[::2], works[1::2]
    for work in early:
        pipeline.register(work.name)
    pipeline.drain()
    for image in crawl:
        pipeline.see(image.name)
    pipeline.drain()
    for work in late:
        pipeline.register(work.name)
    pipeline.drain()
    assert pipeline.alerts() == sorted(samples.copies.items())

    with ExitStack() as stack:
        engine = stack.enter_context(new_database())
        connection = stack.enter_context(engine.connect().execution_options(isolation_level="AUTOCOMMIT"))
        broker = stack.enter_context(start_broker("rabbitmq", tmp_path))
        url = engine.url.render_as_string(hide_password=False)
        first = Ndr(tmp_path, database_url=url, broker_url=broker.url, workers=1, archive_part="1/2")
        second = first.neighbour(engine, archive_part="2/2")
        first("migrate")
        connection.execute(text("UPDATE ledger SET shard_size = 4"))
        for machine, role in ((first, "worker"), (second, "worker"), (first, "dispatcher")):
            stack.enter_context(machine.started("run", role))
        eventually(lambda: running(connection)[Role.WORKER] == 2)

        first("register", *early, "--owner", "studio", "--wait")
        second("ingest", samples.crawl, "--wait")
        broker.replace()
        second("register", *late, "--owner", "studio")
        broker.server.await_listening()
        eventually(lambda: not connection.execute(text("SELECT 1 FROM jobs")).scalar())

        assert [tuple(row) for row in connection.execute(text(EXACT))] == pipeline.sql(EXACT)
        eventually(lambda: (shards(first), shards(second)) == (["1", "3"], ["2", "4"]))
        found = search_archive(engine, (samples.works / "coffee.png").read_bytes(), seconds=120)
        assert (len(found.hits), found.complete) == (2, True)
    assert "guest:guest" not in first.log() + second.log()
