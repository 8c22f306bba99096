"""A Kafka for tests and benchmarks: Apache Kafka where Java and Maven can fetch it, or else librdkafka's mock."""

import base64
import hashlib
import os
import shutil
import subprocess
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from kafka import KafkaConsumer, TopicPartition

from tests.harness.patience import eventually
from tests.harness.servers import Server
from workers.web.probe import free_port

POM = Path(__file__).with_name("kafka-pom.xml")
JARS = Path(__file__).parents[2] / ".cache" / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
# The mock speaks Kafka's protocol to kafka-python only at this version.
MOCK_API_VERSION = "2.3"

PROPERTIES = """
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}
controller.listener.names=CONTROLLER
controller.quorum.bootstrap.servers=127.0.0.1:{controller}
log.dirs=log
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
"""


@dataclass(frozen=True)
class Kafka:
    name: str
    address: str
    api_version: str | None = None
    server: Server | None = None  # The mock has no process of its own.

    def settings(self):
        """Settings with topics and a group that nobody else uses."""
        tag = uuid.uuid4().hex[:8]
        names = {name: f"{name}.{tag}" for name in ("kafka_group", "crawl_topic", "alerts_topic", "dead_letter_topic")}
        return {"kafka": self.address, "kafka_api_version": self.api_version, **names}

    def options(self):
        pinned = {"api_version": tuple(map(int, self.api_version.split(".")))} if self.api_version else {}
        return {"bootstrap_servers": self.address, **pinned}

    def read(self, topic):
        """Every message that is in the topic now."""
        with closing(KafkaConsumer(**self.options(), auto_offset_reset="earliest", fetch_max_wait_ms=50)) as consumer:
            partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic) or ()]
            consumer.assign(partitions)
            total, records = sum(consumer.end_offsets(partitions).values()) if partitions else 0, []

            def fetch():
                records.extend(record for batch in consumer.poll(200).values() for record in batch)
                return len(records) >= total

            eventually(fetch)
            return records


@contextmanager
def start_kafka(folder):
    """TEST_KAFKA=real or TEST_KAFKA=mock insists on one kind."""
    wanted = os.environ.get("TEST_KAFKA")
    obstacle = "TEST_KAFKA=mock" if wanted == "mock" else fetch_jars() or _format(folder)
    if obstacle and wanted == "real":
        raise RuntimeError(f"TEST_KAFKA=real, but {obstacle}")
    with _mock(obstacle) if obstacle else _real(folder) as kafka:
        yield kafka


def fetch_jars():
    if not shutil.which("java") or not (JARS.exists() or shutil.which("mvn")):
        return "Java or Maven is not installed"
    with FileLock(JARS.with_suffix(".lock")):
        if not JARS.exists():
            draft = JARS.with_suffix(".draft")
            goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={draft}"]
            if subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", POM, *goal], timeout=600).returncode:
                return "Maven could not fetch Kafka"
            draft.rename(JARS)
    return None


def java(*arguments):
    return ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{JARS}/*", *arguments]


def format_storage(folder, *options):
    """Prepare the log of the broker that the folder's server.properties describes."""
    cluster = base64.b32encode(uuid.uuid4().bytes).decode()[:21] + "A"
    tool = java("kafka.tools.StorageTool", "format", "-t", cluster, "-c", "server.properties", *options)
    return subprocess.run(tool, cwd=folder, capture_output=True, text=True, timeout=120)


def _format(folder):
    (folder / "server.properties").write_text(PROPERTIES.format(port=free_port(), controller=free_port()))
    result = format_storage(folder, "--standalone")
    return f"Kafka, which needs Java 17, did not run: {result.stderr.strip()[:200]}" if result.returncode else None


@contextmanager
def _real(folder):
    address = (folder / "server.properties").read_text().partition("PLAINTEXT://")[2].partition(",")[0]
    with Server(java("kafka.Kafka", "server.properties"), address, folder) as server:
        version = next(JARS.glob("kafka_*.jar")).stem.partition("-")[2]
        yield Kafka(f"a real Apache Kafka {version}", address, server=server)


@contextmanager
def _mock(reason):
    from confluent_kafka import Producer

    with Producer({"test.mock.num.brokers": 1, "log_level": 0}) as cluster:
        (broker,) = cluster.list_topics(timeout=30).brokers.values()
        yield Kafka(f"librdkafka's mock cluster ({reason})", f"{broker.host}:{broker.port}", MOCK_API_VERSION)
