"""Measures the stream against `ndr scan`, with Kafka, Celery and PostgreSQL all on this machine.

    python -m benchmarks.stream WORKS CRAWL

It reports images a second, where the CPU time goes, and the delay from publishing an image to reading its alert.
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
from tests.harness.kafka import start_kafka
from tests.harness.system import Ndr
from workers.records import Arrival, Sighting
from workers.settings import Settings
from workers.store import reports
from workers.store.database import open_database
from workers.stream.clients import open_producer
from workers.stream.publisher import publish

LATENCY_SECONDS = 15
POLL_SECONDS = 0.2
PARTS = ("worker", "dispatcher", "bridge", "relay", "postgres", "java")


def cpu_seconds():
    """The CPU time that each part of the system has used so far, and the machine's idle time."""
    used = Counter()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            part = process.name() if process.name() in PARTS else "".join(process.cmdline()[-1:])
            used[part] += sum(process.cpu_times()[:4])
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
        while True:
            with self.engine.connect() as connection:
                if condition(totals := reports.totals(connection)):
                    return totals
            time.sleep(seconds)

    def settle(self):
        return self.wait_for(lambda t: t["sightings"] == self.sent and t["pending"] == t["unsent_alerts"] == 0)

    def flood(self, contents):
        """Fill the topic, then start the bridge and time the system from its first stored image to its last alert."""
        before = self.sent
        for start in range(0, len(contents), 200):
            self.send(contents[start : start + 200])
        with self.ndr.started("run", "bridge"):
            self.wait_for(lambda totals: totals["sightings"] > before, POLL_SECONDS / 10)
            started, used = time.perf_counter(), cpu_seconds()
            self.settle()
            seconds, used = time.perf_counter() - started, cpu_seconds() - used
        return len(contents) / seconds, {part: used[part] / len(contents) for part in (*PARTS, "idle")}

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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", type=Path)
    parser.add_argument("crawl", type=Path)
    arguments = parser.parse_args()
    works, images = find_pictures([arguments.works]), find_pictures([arguments.crawl])
    contents = [path.read_bytes() for path in images]
    scan_rate, scan_cpu = measure_scan(works, images)
    print(f"{len(works)} works, {len(images)} images, {psutil.cpu_count()} cores")
    print(f"ndr scan: {scan_rate:.0f} images a second, {scan_cpu * 1000:.2f} ms of CPU each", flush=True)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        kafka = stack.enter_context(start_kafka(folder))
        print(f"Kafka is {kafka.name}")
        topics = kafka.settings()
        ndr = Ndr(folder, **topics)
        stack.enter_context(Ndr(folder).up())  # With no bridge, so that the topic can be filled beforehand.
        settings = Settings(data_dir=ndr.data, **topics)
        ndr("migrate")
        stack.enter_context(ndr.started("run", "relay"))
        ndr("register", arguments.works.absolute(), "--owner", "benchmark", "--wait")
        engine, producer = stack.enter_context(open_database(settings)), stack.enter_context(open_producer(settings))
        stream = Stream(ndr, settings, engine, producer)

        results = {label: stream.flood(contents) for label in ("new bytes", "known bytes")}
        for label, (rate, cpu) in results.items():
            parts = ", ".join(f"{part} {seconds * 1000:.2f}" for part, seconds in cpu.items())
            print(f"stream, {label}: {rate:.0f} images a second ({rate / scan_rate:.0%} of the scan's)")
            print(f"  {busy(cpu) * 1000:.2f} ms of CPU each: {parts}", flush=True)

        half = results["new bytes"][0] / 2
        delays = stream.delays(contents, half, stack.enter_context(closing(KafkaConsumer(**kafka.options()))))
        median, slow = statistics.median(delays), statistics.quantiles(delays, n=20)[-1]
        print(f"publish to alert, at {half:.0f} images a second: median {median:.2f} s, 95th percentile {slow:.2f} s")


if __name__ == "__main__":
    main()
