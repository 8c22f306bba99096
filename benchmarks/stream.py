"""Measures the stream against `ndr scan`, with Kafka, Celery and PostgreSQL all on this machine.

    python -m benchmarks.stream WORKS CRAWL
    python -m benchmarks.stream PHOTOS

It reports images a second, where the CPU time goes, and the delay from publishing an image to reading its alert.
Given one folder, it makes the works and a crawl from it, half of which is copies.
"""

import argparse
import json
import statistics
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from itertools import cycle, islice
from pathlib import Path

import psutil
from kafka import KafkaConsumer, TopicPartition

from ndr_core.files import find_pictures
from ndr_core.scanning import scan
from tests.harness import crawls
from tests.harness.kafka import start_kafka
from tests.harness.system import Ndr, role_of
from workers.chunks import chunked
from workers.metrics import STAGE_SECONDS
from workers.records import Arrival, Sighting
from workers.settings import Settings
from workers.store import meters
from workers.store.database import open_database
from workers.stream.clients import open_producer
from workers.stream.publisher import publish

LATENCY_SECONDS = 15
POLL_SECONDS = 0.1
# What is made from one folder of photos.
WORKS, IMAGES = 1000, 6000
SERVERS = {"postgres": "PostgreSQL", "java": "Kafka"}
PARTS = ("worker", "bridge", "PostgreSQL", "indexer", "Kafka", "dispatcher", "relay", "others")
ROWS = """
    SELECT (SELECT count(*) FROM sightings),
           EXISTS (SELECT FROM jobs WHERE state <> 'failed' UNION ALL SELECT FROM outbox)
"""


def cpu_seconds():
    """The CPU time that each part of the system has used so far, and the machine's idle time."""
    used = Counter()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            part = SERVERS.get(process.name()) or role_of(process) or "".join(process.cmdline()[-1:])
            used[part if part in PARTS else "others"] += sum(process.cpu_times()[:4])
    machine = psutil.cpu_times()
    used["idle"] = machine.idle + getattr(machine, "iowait", 0)
    return used


def busy(used):
    return sum(seconds for part, seconds in used.items() if part != "idle")


def measure_scan(works, images):
    """Images a second and CPU seconds an image, from the first image's result to the last's."""
    marks = [
        (time.perf_counter(), busy(cpu_seconds()) + time.process_time())
        for number, _ in enumerate(scan(works, images))
        if number in (len(works), len(works) + len(images) - 1)
    ]
    (started, cpu_before), (ended, cpu_after) = marks
    return (len(images) - 1) / (ended - started), (cpu_after - cpu_before) / (len(images) - 1)


class Stream:
    def __init__(self, ndr, settings, engine, producer):
        self.ndr, self.settings, self.engine, self.producer = ndr, settings, engine, producer
        self.sent = 0

    def send(self, contents):
        now = datetime.now(UTC)
        arrivals = [
            Arrival(content=data, sighting=Sighting(url=f"https://crawl.example/{number}", seen_at=now))
            for number, data in enumerate(contents, self.sent)
        ]
        publish(self.settings, self.producer, arrivals)
        self.sent += len(arrivals)

    def wait_for(self, condition, seconds=POLL_SECONDS):
        """The condition is given the number of sightings, and whether anything is pending."""
        while True:
            with self.engine.connect() as connection:
                if condition(*(state := connection.exec_driver_sql(ROWS).one())):
                    return state
            time.sleep(seconds)

    def settle(self):
        self.wait_for(lambda sightings, pending: sightings == self.sent and not pending)

    def stage_seconds(self):
        with self.engine.connect() as connection:
            counters = meters.counters(connection)
        return Counter({stage: value for (name, stage), value in counters.items() if name == STAGE_SECONDS.name})

    def flood(self, contents):
        """Fill the topic, then start the bridge and time the system from its first stored images to its last alert.

        Returns the images a second and, for each image, the CPU time of each part and the wall time of each stage.
        """
        before = self.sent
        for chunk in chunked(contents, len):
            self.send(chunk)
        with self.ndr.started("run", "bridge"):
            stored, _ = self.wait_for(lambda sightings, _: sightings > before, POLL_SECONDS / 10)
            started, used, stages = time.perf_counter(), cpu_seconds(), self.stage_seconds()
            self.settle()
            seconds, used, stages = time.perf_counter() - started, cpu_seconds() - used, self.stage_seconds() - stages
        # New bytes that were stored before the clock started had nearly all their cost ahead. Known ones had none.
        images = len(contents) if not before else self.sent - stored
        cpu = {part: used[part] / images for part in (*PARTS, "idle")}
        return images / seconds, cpu, {stage: spent / images for stage, spent in stages.most_common()}

    def delays(self, contents, rate, consumer):
        """Seconds from publishing to reading each alert, for new bytes at a steady rate."""

        def crawl():
            started = time.perf_counter()
            for number, data in enumerate(islice(cycle(contents), round(rate * LATENCY_SECONDS))):
                time.sleep(max(0, started + number / rate - time.perf_counter()))
                self.send([data + b"%d" % number])
            self.settle()

        topic, delays = self.settings.alerts_topic, []
        with self.ndr.started("run", "bridge"):
            self.send(contents[:1])
            self.settle()
            consumer.assign([TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)])
            for partition, end in consumer.end_offsets(consumer.assignment()).items():
                consumer.seek(partition, end)
            crawler = threading.Thread(target=crawl)
            crawler.start()
            while (polled := consumer.poll(1000)) or crawler.is_alive():
                alerts = [json.loads(record.value) for records in polled.values() for record in records]
                delays += [time.time() - datetime.fromisoformat(alert["seen_at"]).timestamp() for alert in alerts]
        return delays


def pictures(works, crawl, folder):
    """The paths of the works and of the images."""
    if crawl:
        return find_pictures([works.absolute()]), find_pictures([crawl])
    works, others = crawls.split(works, WORKS)
    (folder / "crawl").mkdir()
    for number, data in enumerate(crawls.crawl(works, others, IMAGES)):
        (folder / "crawl" / f"{number}.jpg").write_bytes(data)
    return works, find_pictures([folder / "crawl"])


def milliseconds(seconds_by_name):
    return ", ".join(f"{name} {seconds * 1000:.2f}" for name, seconds in seconds_by_name.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("works", type=Path)
    parser.add_argument("crawl", type=Path, nargs="?")
    arguments = parser.parse_args()

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        works, images = pictures(arguments.works, arguments.crawl, folder)
        contents = [path.read_bytes() for path in images]
        print(
            f"{len(works)} works, {len(images)} images, {psutil.cpu_count()} cores, load {psutil.getloadavg()[0]:.1f}"
        )
        scan_rate, scan_cpu = measure_scan(works, images)
        print(f"ndr scan: {scan_rate:.0f} images a second, {scan_cpu * 1000:.2f} ms of CPU each", flush=True)

        kafka = stack.enter_context(start_kafka(folder))
        print(f"Kafka is {kafka.name}")
        topics = kafka.settings()
        ndr = Ndr(folder, **topics)
        stack.enter_context(Ndr(folder).up())  # With no bridge, so that the topic can be filled beforehand.
        settings = Settings(data_dir=ndr.data, **topics)
        ndr("migrate")
        stack.enter_context(ndr.started("run", "relay"))
        ndr("register", *works, "--owner", "benchmark", "--wait")
        engine, producer = stack.enter_context(open_database(settings)), stack.enter_context(open_producer(settings))
        stream = Stream(ndr, settings, engine, producer)

        results = {label: stream.flood(contents) for label in ("new bytes", "known bytes")}
        for label, (rate, cpu, stages) in results.items():
            print(f"stream, {label}: {rate:.0f} images a second ({rate / scan_rate:.0%} of the scan's)")
            print(f"  {busy(cpu) * 1000:.2f} ms of CPU each: {milliseconds(cpu)}")
            print(f"  ms of wall time in each stage: {milliseconds(stages)}", flush=True)
        print(f"known bytes cost {busy(results['new bytes'][1]) / busy(results['known bytes'][1]):.1f} times less CPU")

        half = results["new bytes"][0] / 2
        delays = stream.delays(contents, half, stack.enter_context(closing(KafkaConsumer(**kafka.options()))))
        median, slow = statistics.median(delays), statistics.quantiles(delays, n=20)[-1]
        print(f"publish to alert, at {half:.0f} images a second: median {median:.2f} s, 95th percentile {slow:.2f} s")


if __name__ == "__main__":
    main()
