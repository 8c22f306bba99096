"""A monitor on two machines under a flow of images, whose parts are killed at random moments.

The first machine runs `ndr up`. The second runs `ndr run worker`, with a data folder of its own. As a service manager
would, this harness starts a killed server or `ndr` command again. All other recovery is the monitor's own.
"""

import json
import random
import signal
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import psutil
from kafka.errors import KafkaError
from sqlalchemy import exc, text

from tests.harness.patience import eventually
from tests.harness.system import Ndr, family, playing
from workers.records import Arrival, Sighting
from workers.settings import Settings
from workers.store import alerts, reports
from workers.store.database import open_database
from workers.stream.clients import KafkaUnreachable, open_producer
from workers.stream.publisher import publish

# A fault comes up to this long after the system is seen at work, or after the fault before it.
MOST_DELAY_SECONDS = 0.4
# Messages sent before their confirmation is awaited.
CHUNK = 100


def url_of(number):
    return f"https://crawl.example/{number}.jpg"


@dataclass(frozen=True)
class Outcome:
    stored: list  # (URL, work, id) of each alert in PostgreSQL
    sent: list  # the same, of each message in the alerts topic
    totals: dict

    @property
    def pairs(self):
        return sorted((url, work) for url, work, _ in self.stored)

    def flaws(self, calm_pairs, images):
        """Counts of what must not happen. All are zero if the run is as good as a calm one."""
        ids = defaultdict(set)
        for url, work, id in (*self.stored, *self.sent):
            ids[url, work].add(id)
        return {
            "alerts lost": len(set(calm_pairs) - set(self.pairs)),
            "alerts that the calm run lacks": len(set(self.pairs) - set(calm_pairs)),
            "alerts doubled in PostgreSQL": len(self.pairs) - len(set(self.pairs)),
            "alerts not sent": len(set(self.stored) - set(self.sent)),
            "alerts sent with another id": sum(len(each) > 1 for each in ids.values()),
            "images lost or doubled": abs(images - self.totals["sightings"]),
            "failed jobs": self.totals["failed"],
            "dead letters": self.totals["dead_letters"],
        }


class Chaos:
    def __init__(self, stack, folder, kafka, broker, seed, *, machines):
        self.stack, self.kafka, self.broker = stack, kafka, broker
        self.chance, self.sent = random.Random(seed), 0
        shared = {**kafka.settings(), "broker_url": broker.url, "workers": 1}
        self.first = Ndr(folder, **shared, archive_part=f"1/{machines}")
        self.settings = Settings(data_dir=self.first.data, **shared)
        self.running = {"up": stack.enter_context(self.first.up())}
        self.engine = stack.enter_context(open_database(self.settings))
        if machines == 2:
            self.second = self.first.neighbour(self.engine, archive_part="2/2")
            self.running["worker"] = stack.enter_context(self.second.started("run", "worker"))
            eventually(lambda: self.first.json("status")["running"]["worker"] == 2)

    @property
    def faults(self):
        roles = {role: partial(self._kill_role, role) for role in ("indexer", "dispatcher", "bridge", "relay")}
        return roles | {
            "pool process": partial(self._kill_role, "worker"),
            "whole worker": self._kill_second_machine,
            "PostgreSQL": self._kill_database,
            "broker": self.broker.replace if self.broker.server else self._empty_pgmq,
            "Kafka": self._kill_kafka,
            "rebalance": self._rebalance,
            "ndr up": self._kill_first_machine,
        }

    def _kill_role(self, role):
        kill([self.chance.choice(eventually(lambda: playing(role, *self.running.values())))])

    def _kill_database(self):
        children = partial(psutil.Process(self.running["up"].pid).children)
        (server,) = eventually(lambda: [child for child in children() if is_database(child)])
        kill([server, *(family(server) if self.chance.random() < 0.5 else ())])

    def _kill_command(self, name, ndr, *arguments):
        process = self.running[name]
        kill([psutil.Process(process.pid), *family(process)])
        process.wait()
        self.running[name] = self.stack.enter_context(ndr.started(*arguments))

    def _kill_first_machine(self):
        self._kill_command("up", self.first, "up")

    def _kill_second_machine(self):
        self._kill_command("worker", self.second, "run", "worker")

    def _empty_pgmq(self):
        eventually(lambda: self._ask(lambda c: c.execute(text("SELECT pgmq.purge_queue(queue_name) FROM pgmq.meta"))))

    def _kill_kafka(self):
        self.kafka.server.kill()
        self.kafka.server.start()

    def _rebalance(self):
        """A second bridge joins the group, or leaves it."""
        if bridge := self.running.pop("bridge", None):
            bridge.send_signal(signal.SIGTERM)
        else:
            self.running["bridge"] = self.stack.enter_context(self.second.started("run", "bridge"))

    def _ask(self, question):
        """None while the database is away."""
        with suppress(exc.DBAPIError), self.engine.begin() as connection:
            return question(connection)

    def _send(self, contents):
        """Publish as a crawler would, trying again until Kafka has confirmed each message."""
        now = datetime.now(UTC)
        arrivals = [
            Arrival(content=data, sighting=Sighting(url=url_of(number), seen_at=now))
            for number, data in enumerate(contents, self.sent)
        ]
        self.sent += len(arrivals)

        def attempt():
            with suppress(KafkaError, KafkaUnreachable), open_producer(self.settings) as producer:
                while arrivals:
                    publish(self.settings, producer, arrivals[:CHUNK])
                    del arrivals[:CHUNK]
            return not arrivals

        eventually(attempt)

    def _await_work(self):
        """Return once a batch is running, or else when there is nothing left to do."""
        busy = text("SELECT 1 FROM jobs WHERE state = 'running' LIMIT 1")
        eventually(lambda: self._ask(lambda c: c.execute(busy).scalar()) or self._settled())

    def _settled(self):
        totals = self._ask(reports.totals)
        return totals and totals["sightings"] >= self.sent and totals["pending"] == totals["unsent_alerts"] == 0

    def _settle(self):
        """Wait for as long as anything moves."""
        while not self._settled():
            before = self._ask(reports.totals)
            time.sleep(MOST_DELAY_SECONDS)
            eventually(lambda before=before: self._ask(reports.totals) not in (None, before) or self._settled())

    def _strike(self, names, report):
        self._await_work()
        for name in names:
            time.sleep(self.chance.uniform(0, MOST_DELAY_SECONDS))
            report(name)
            self.faults[name]()

    def register(self, works, faults=(), report=print):
        self.first("register", *works, "--owner", "studio")
        self._strike(faults, report)
        self._settle()

    def stream(self, contents, rounds, report=print):
        """Publish the images in as many parts as there are rounds, and strike each round's faults during its part."""
        with ThreadPoolExecutor(1) as crawler:
            for number, names in enumerate(rounds):
                part = contents[number * len(contents) // len(rounds) : (number + 1) * len(contents) // len(rounds)]
                expected, sending = self.sent + len(part), crawler.submit(self._send, part)
                eventually(lambda expected=expected: self.sent == expected)
                self._strike(names, report)
                sending.result()

    def rounds(self, repeats, together):
        """Every fault so many times, in a random order, and so many in each round."""
        names = sorted(self.faults) * repeats
        self.chance.shuffle(names)
        return [names[start : start + together] for start in range(0, len(names), together)]

    def outcome(self):
        self._settle()
        self.kafka.server.await_listening()
        stored = eventually(lambda: self._ask(lambda c: [[(a.url, a.work_name, str(a.id)) for a in alerts.listed(c)]]))
        messages = [json.loads(record.value) for record in self.kafka.read(self.settings.alerts_topic)]
        sent = [(message["url"], message["work"]["name"], message["id"]) for message in messages]
        return Outcome(stored[0], sent, eventually(lambda: self._ask(reports.totals)))


def is_database(process):
    with suppress(psutil.NoSuchProcess):
        return process.name() == "postgres" and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def monitor(folder, kafka, broker, seed=0, *, machines=2):
    folder.mkdir(exist_ok=True)
    with ExitStack() as stack:
        yield Chaos(stack, folder, kafka, broker, seed, machines=machines)
