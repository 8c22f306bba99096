import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import create_engine

from workers import metrics
from workers.metrics import Stage
from workers.settings import Settings
from workers.store.presence import Role, announce
from workers.stream.clients import confirm, create_topics, open_producer
from workers.web import prometheus
from workers.web.prometheus import Exporter

CAT, COPY = "chelsea.png", "cat-grey.jpg"


def scrape(engine, private=True, **settings):
    """Each sample, by its name and its label's value."""
    families = text_string_to_metric_families(Exporter(Settings(**settings), engine).text(private=private).decode())
    return {" ".join([each.name, *each.labels.values()]): each.value for family in families for each in family.samples}


@pytest.fixture
def absent_database(tmp_path):
    return create_engine(f"postgresql+psycopg2://ndr@/ndr?host={tmp_path}")


def test_the_metrics_follow_an_image_through(pipeline):
    metrics.flush(pipeline.engine)  # What earlier tests have left in this process.
    start = scrape(pipeline.engine)
    pipeline.register(CAT)
    pipeline.see(COPY)
    pipeline.see("no picture", data=b"<html>")
    pipeline.sql("UPDATE jobs SET since = since - interval '1 hour'")
    waiting = scrape(pipeline.engine)
    assert (waiting["ndr_backlog"], waiting["ndr_pending check"]) == (3, 2)
    assert 3600 <= waiting["ndr_pending_age_seconds check"] < 7200

    pipeline.drain()
    pipeline.sql("UPDATE outbox SET created_at = created_at - interval '1 hour'")
    with announce(pipeline.engine, Role.RELAY):
        done = scrape(pipeline.engine)
    grown = {name: done[name] - start[name] for name in start}
    assert grown["ndr_images_received_total"] == 2
    assert grown["ndr_stage_items_total match"] >= 2
    assert all(grown[f"ndr_stage_seconds_total {stage}"] > 0 for stage in ("intake", "describe", "match", "store"))
    ones = ("ndr_works", "ndr_alerts", "ndr_outbox kafka", "ndr_failures unreadable_image", "ndr_processes relay")
    assert [done[name] for name in (*ones, "ndr_backlog")] == [1, 1, 1, 1, 1, 0]
    assert 3600 <= done["ndr_outbox_age_seconds kafka"] < 7200
    assert done.keys() == start.keys()  # No series appears only later.


def test_the_backlog_counts_what_waits_in_kafka(engine, kafka, monkeypatch):
    monkeypatch.setattr(prometheus, "KAFKA_SECONDS", 120)
    values = kafka.settings()
    settings = Settings(**values)
    create_topics(settings)
    with open_producer(settings) as producer:
        confirm([producer.send(settings.crawl_topic, b"{}") for _ in range(3)])
    found = scrape(engine, **values)
    assert [found[name] for name in ("ndr_kafka_lag_messages", "ndr_backlog", "ndr_service_up kafka")] == [3, 3, 1]
    assert {name.split()[0] for name in found} == {metric.name for metric in metrics.ALL}


def test_an_outage_is_a_reading_and_loses_no_count(engine, absent_database):
    assert scrape(absent_database) == {"ndr_service_up database": 0}
    metrics.flush(engine)
    before = scrape(engine)["ndr_stage_items_total fetch"]
    with metrics.timed(Stage.FETCH, 7):
        pass
    metrics.flush(absent_database)
    metrics.flush(engine)
    assert scrape(engine)["ndr_stage_items_total fetch"] == before + 7


def test_without_a_key_nothing_tells_of_owners(pipeline):
    metrics.flush(pipeline.engine)
    before = scrape(pipeline.engine, private=False)
    pipeline.register(CAT)
    pipeline.drain()
    after = scrape(pipeline.engine, private=False)
    changed = {name.split()[-1] for name in after if after[name] != before[name]}
    assert changed <= {"store", "index"}  # These count batches of any kind.
    assert {"ndr_backlog", "ndr_outbox_age_seconds kafka", "ndr_stage_seconds_total match"} <= after.keys()
