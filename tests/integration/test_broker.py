import pytest

from tests.harness.patience import eventually
from tests.harness.servers import BROKERS, start_broker
from workers.matching.broker import broker_connection, celery_app
from workers.settings import Settings
from workers.store.migrate import migrate

CUT_OFF = """
    SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
"""


@pytest.mark.parametrize("kind", ["pgmq", "redis"])
def test_a_worker_can_take_tasks_after_its_broker_was_away_during_one(kind, engine, tmp_path):
    if not BROKERS[kind]:
        pytest.skip("redis-server is not installed")
    migrate(engine, with_queue=True)
    with start_broker(kind, tmp_path) as broker:
        settings = Settings(database_url=engine.url.render_as_string(hide_password=False), broker_url=broker.url)
        with celery_app(settings, consuming=False) as app, broker_connection(app) as connection:
            queue = connection.SimpleQueue("tasks")
            queue.channel.basic_qos(prefetch_count=1)
            queue.put("task")
            task = eventually(lambda: queue.channel.basic_get("tasks"))
            assert not queue.channel.qos.can_consume()
            if broker.server:
                broker.server.kill()
            else:
                with engine.begin() as database:
                    database.exec_driver_sql(CUT_OFF)
            task.ack()
            assert queue.channel.qos.can_consume()
