import base64
import json
import time
from contextlib import closing, contextmanager

import pytest
from kafka import KafkaAdminClient, KafkaProducer
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.errors import KafkaError

from tests.harness.patience import eventually
from workers.settings import Settings
from workers.stream.alert_messages import MAX_ALERT_URL
from workers.stream.bridge import POLL_MS, Bridge
from workers.stream.clients import CRAWL_PARTITIONS, Lag, confirm, create_topics, open_consumer, open_producer
from workers.stream.relay import relay

CAT, COPY = "chelsea.png", "cat-grey.jpg"


class Stream:
    def __init__(self, kafka, pipeline):
        self.kafka, self.pipeline = kafka, pipeline
        self.settings = Settings(data_dir=pipeline.folder, **kafka.settings())
        create_topics(self.settings)

    def message(self, url, name=COPY):
        image = base64.b64encode((self.pipeline.samples.crawl / name).read_bytes()).decode()
        return json.dumps({"url": url, "image": image}).encode()

    def send(self, *values, **options):
        with closing(KafkaProducer(**self.kafka.options(), **options)) as producer:
            confirm([producer.send(self.settings.crawl_topic, value, key=b"one partition") for value in values])

    @contextmanager
    def bridge(self, **changes):
        with open_consumer(self.settings) as consumer, open_producer(self.settings) as producer:
            yield Bridge(self.settings.model_copy(update=changes), self.pipeline.engine, consumer, producer)

    def urls(self):
        return [url for (url,) in self.pipeline.sql("SELECT url FROM sightings ORDER BY url")]

    def pump(self, bridge, urls):
        eventually(lambda: bridge.step() or self.urls() == urls)

    def lag(self):
        with open_consumer(self.settings) as consumer:
            return Lag(consumer, self.settings.crawl_topic)()

    def relay(self, topic=None):
        with open_producer(self.settings) as producer:
            return relay(self.pipeline.engine, producer, topic or self.settings.alerts_topic)


@pytest.fixture
def stream(kafka, pipeline):
    return Stream(kafka, pipeline)


def test_an_offset_is_committed_only_once_its_image_is_durable(stream, tmp_path):
    stream.send(stream.message("a"))
    with stream.bridge(blob_dir=tmp_path / "unmounted") as bridge, pytest.raises(OSError, match="No blob store"):
        stream.pump(bridge, ["a"])
    assert stream.lag() == 1
    with stream.bridge() as bridge:
        stream.pump(bridge, ["a"])
    assert stream.lag() == 0


def test_bad_messages_become_dead_letters_and_the_stream_goes_on(stream):
    bad = [b"\xff\x00", None, b'{"url": "file:///a.jpg"}']
    stream.send(*bad, stream.message("good"))
    stream.send(b"x" * 3_000_000, stream.message("last"), compression_type="gzip", max_request_size=4_000_000)
    with stream.bridge() as bridge:
        stream.pump(bridge, ["good", "last"])
    letters = sorted(stream.kafka.read(stream.settings.dead_letter_topic), key=lambda r: dict(r.headers)["origin"])
    assert [letter.value for letter in letters] == [bad[0], b"", bad[2], b""]
    assert b"cannot be fetched" in dict(letters[2].headers)["reason"]
    assert "omitted" in dict(letters[3].headers)
    assert stream.pipeline.sql("SELECT count(*) FROM dead_letters") == [(4,)]
    assert stream.lag() == 0


def test_every_compression_is_read(stream):
    codecs = ["gzip", "lz4", "snappy", "zstd"]
    for codec in codecs:
        stream.send(stream.message(codec), compression_type=codec)
    with stream.bridge() as bridge:
        stream.pump(bridge, codecs)
    assert stream.lag() == 0


def test_the_bridge_pauses_while_workers_are_behind(stream):
    with stream.bridge(max_backlog=1) as bridge:
        stream.send(stream.message("a"))
        stream.pump(bridge, ["a"])
        stream.send(stream.message("b", "coins.jpg"))
        for _ in range(5):
            bridge.step()
        assert (stream.urls(), stream.lag()) == (["a"], 1)
        stream.pipeline.drain()
        stream.pump(bridge, ["a", "b"])


def test_a_rebalance_that_outlasts_a_poll_is_finished(stream, monkeypatch):
    if not stream.kafka.server:
        pytest.skip("adding partitions needs a real Kafka")
    topic, assign, delays = stream.settings.crawl_topic, RangePartitionAssignor.assign, [2 * POLL_MS / 1000]

    def slow_once(cluster, members):
        time.sleep(delays.pop() if delays else 0)
        return assign(cluster, members)

    with open_consumer(stream.settings) as consumer, open_producer(stream.settings) as producer:
        bridge = Bridge(stream.settings, stream.pipeline.engine, consumer, producer)
        stream.send(stream.message("before"))
        stream.pump(bridge, ["before"])

        monkeypatch.setattr(RangePartitionAssignor, "assign", staticmethod(slow_once))
        with closing(KafkaAdminClient(**stream.kafka.options())) as admin:
            admin.create_partitions({topic: CRAWL_PARTITIONS + 1})
        # Listing the topics spares the wait for the consumer's own look at them.
        eventually(lambda: consumer.topics() and len(consumer.partitions_for_topic(topic)) > CRAWL_PARTITIONS)
        confirm([producer.send(topic, stream.message("in the new partition"), partition=CRAWL_PARTITIONS)])
        stream.pump(bridge, ["before", "in the new partition"])
    assert not delays
    assert stream.lag() == 0


def test_an_alert_leaves_the_outbox_only_once_kafka_has_it(stream, pipeline, monkeypatch):
    def time_out(futures):
        confirm(futures)
        raise KafkaError("the answer was lost")

    pipeline.register(CAT)
    pipeline.see(COPY, "u" * 2_000_000, "https://a.example/")
    pipeline.drain()
    with monkeypatch.context() as patch, pytest.raises(KafkaError):
        patch.setattr("workers.stream.relay.confirm", time_out)
        stream.relay()
    assert (stream.relay(), stream.relay()) == (1, 0)

    first, second = stream.kafka.read(stream.settings.alerts_topic)
    assert (first.key, first.value) == (second.key, second.value)
    alert = json.loads(first.value)
    assert [(alert["id"],)] == [(first.key.decode(),)] == pipeline.sql("SELECT CAST(id AS text) FROM alerts")
    assert (alert["url"], alert["truncated"], alert["page"]) == ("u" * MAX_ALERT_URL, True, "https://a.example/")


def test_the_unsent_alerts_of_a_removed_work_stay_unsent(stream, pipeline):
    work = pipeline.register(CAT)
    pipeline.see(COPY)
    pipeline.drain()
    pipeline.remove(work)
    assert stream.relay() == 1
    assert stream.kafka.read(stream.settings.alerts_topic) == []


def test_after_a_restore_the_bridge_reads_again_what_the_database_lacks(stream, pipeline):
    stream.send(stream.message("before the backup"))
    with stream.bridge() as bridge:
        stream.pump(bridge, ["before the backup"])
        pipeline.sql("CREATE TABLE backed_up AS TABLE offsets")
        stream.send(stream.message("since"))
        stream.pump(bridge, ["before the backup", "since"])
    assert stream.lag() == 0
    pipeline.sql("DELETE FROM sightings; DELETE FROM offsets; INSERT INTO offsets TABLE backed_up")
    stream.send(stream.message("while it was down"))
    with stream.bridge() as bridge:
        stream.pump(bridge, ["since", "while it was down"])
    assert stream.lag() == 0


def test_the_marker_that_ends_a_crawlers_transaction_is_not_left_to_read(stream):
    if stream.kafka.api_version:
        pytest.skip("transactions need a real Kafka")
    with closing(KafkaProducer(**stream.kafka.options(), transactional_id="crawler")) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        confirm([producer.send(stream.settings.crawl_topic, stream.message("a"))])
        with stream.bridge() as bridge:
            stream.pump(bridge, ["a"])
            producer.commit_transaction()
            eventually(stream.lag)
            eventually(lambda: bridge.step() or stream.lag() == 0)
