"""Measures a running `ndr up` as its watchlist grows, and its workers' memory over a long crawl.

    python -m benchmarks.fleet PHOTOS [--only watchlist|memory]

The watchlist starts with real photos. Then pictures synthesised from other photos are registered all at once, while a
crawl goes on and the workers are killed once. Past that, it is padded with repeats of those pictures' fingerprints.
The crawl repeats a few thousand edited photos as new bytes, and skips Kafka. The full run needs 20 GB of disk.
"""

import argparse
import statistics
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from itertools import count, islice, pairwise
from pathlib import Path

import psutil
from sqlalchemy import text

from benchmarks.padding import synthesised
from benchmarks.stream import busy, cpu_seconds
from ndr_core.files import find_pictures
from tests.harness import crawls
from tests.harness.chaos import kill
from tests.harness.patience import eventually, meanwhile
from tests.harness.system import Ndr, playing
from workers import deletion, intake
from workers.blobs import BlobStore
from workers.chunks import chunked
from workers.matching import segment_files
from workers.records import Arrival, Original, Sighting
from workers.settings import Settings
from workers.store import jobs, ledger
from workers.store.database import open_database
from workers.store.fingerprints import Source
from workers.store.presence import Role, running
from workers.store.schema.matching import Kept

# A step at the largest size takes minutes.
until = partial(eventually, seconds=3600)

# Below this share of a core, the indexer is doing nothing.
IDLE_PERCENT = 3
# New works that are timed at each size.
TRIALS = 10
# Images a second beside the large registration.
STEADY_RATE = 50
# Waiting images for each worker that keep it fully busy.
BACKLOG = 1000
# The memory run replaces this many works after every so many images.
CHURN_WORKS, CHURN_IMAGES = 10, 1000
# Small pictures, because the memory run is about their number.
MEMORY_RUN_SIZE = 256

REPEATS = """
    WITH originals AS (
        SELECT f.position AS original, sha256, owner_id FROM work_fingerprints f JOIN works ON works.id = work_id
        WHERE source = 'synthesised' ORDER BY random() LIMIT :count
    ), added AS (
        INSERT INTO works (owner_id, name, source, sha256, state)
        SELECT owner_id, original || '/' || :last, 'repeat', sha256, 'active' FROM originals RETURNING id, name
    )
    INSERT INTO work_fingerprints (position, work_id, model, data)
    SELECT :last + row_number() OVER (), added.id, model, data
    FROM added JOIN work_fingerprints ON position = CAST(split_part(name, '/', 1) AS bigint)
"""


class Fleet:
    def __init__(self, stack, photos, watched, size):
        self.ndr = Ndr(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        self.works, others = crawls.split(photos, min(watched, len(find_pictures([photos])) // 3))
        self.spare = sorted(set(find_pictures([photos.absolute()])) - {*self.works, *others})
        self.images, self.numbers = crawls.crawl(self.works, others, None, size), count()
        self.process = stack.enter_context(self.ndr.up())
        self.settings = Settings(data_dir=self.ndr.data)
        self.engine, self.blobs = stack.enter_context(open_database(self.settings)), BlobStore(self.settings.blobs)
        until(lambda: self.ready() == self.settings.workers)

    def ask(self, sql, **parameters):
        with self.engine.begin() as connection:
            return connection.execute(text(sql), parameters).scalar()

    def ready(self):
        with self.engine.connect() as connection:
            return running(connection)[Role.WORKER]

    def watched(self):
        return self.ask("SELECT count(*) FROM work_fingerprints")

    def settle(self, *kinds):
        sql = "SELECT 1 FROM jobs WHERE state <> 'failed' AND (:all OR kind = ANY (:kinds)) LIMIT 1"
        until(lambda: not self.ask(sql, all=not kinds, kinds=list(kinds)))

    def files(self):
        return segment_files.listed(segment_files.folder_of(self.ndr.data / "index", Source(Kept.WATCHLIST)))

    def await_index(self):
        """Wait until the indexer has copied everything, and has merged nothing for longer than its own pause."""
        last = self.ask("SELECT watchlist_version FROM ledger")
        until(lambda: any(file.span.last == last for file in self.files()))
        (indexer,) = playing("indexer", self.process)
        while True:
            before = self.files()
            idle = indexer.cpu_percent(6) < IDLE_PERCENT  # A merge reads for a while before it writes.
            if idle and self.files() == before and not any(self.ndr.data.glob("index/drafts/*")):
                return

    def register(self, contents, source):
        originals = [Original(data=data, name=f"{next(self.numbers)}.jpg", source=source) for data in contents]
        chunks = chunked(originals, lambda original: len(original.data))
        return [work for chunk in chunks for work, _ in intake.register(self.engine, self.blobs, "benchmark", chunk)]

    def synthesise(self, number):
        return [synthesised(self.spare, next(self.numbers)) for _ in range(number)]

    def remove(self, ids):
        deletion.remove_works(self.engine, ids)

    def see(self, number):
        now = datetime.now(UTC)
        arrivals = [
            Arrival(content=data, sighting=Sighting(url=f"https://crawl.example/{next(self.numbers)}", seen_at=now))
            for data in islice(self.images, number)
        ]
        intake.admit(self.engine, self.blobs, arrivals)

    def has_room(self):
        with self.engine.connect() as connection:
            return jobs.backlog(connection, limit := BACKLOG * self.settings.workers) < limit

    def fill_backlog(self):
        """With the workers stopped, since they may be faster than this one thread."""
        workers = playing("worker", self.process)
        for worker in workers:
            worker.suspend()
        self.see(BACKLOG * len(workers))
        for worker in workers:
            worker.resume()

    def pad(self, total):
        while (missing := total - self.watched()) > 0:
            with self.engine.begin() as connection:
                last = ledger.lock(connection).watchlist_version
                added = connection.execute(text(REPEATS), {"count": min(missing, 2000), "last": last}).rowcount
                ledger.advance(connection, Kept.WATCHLIST, added)

    def time_to_live(self, data):
        """From the start of registering, until every batch that began without the work is over and a later one is."""
        started = time.perf_counter()
        (work,) = self.register([data], "trial")
        self.settle("describe")
        position = self.ask("SELECT position FROM work_fingerprints WHERE work_id = :work", work=work) or 0
        earlier = self.ask("SELECT coalesce(array_agg(DISTINCT batch), '{}') FROM jobs WHERE state = 'running'")
        sql = """
            SELECT NOT EXISTS (SELECT FROM jobs WHERE state = 'running' AND batch = ANY (CAST(:earlier AS bigint[])))
               AND (SELECT watchlist_version FROM image_fingerprints ORDER BY position DESC LIMIT 1) >= :position
        """
        until(lambda: self.ask(sql, earlier=earlier, position=position))
        return time.perf_counter() - started

    def kill_workers(self):
        """Seconds until all are ready again."""
        started = time.perf_counter()
        kill(playing("worker", self.process))
        until(lambda: not self.ready())
        until(lambda: self.ready() == self.settings.workers)
        return time.perf_counter() - started


def new_works_under_load(fleet, label, start=lambda: None):
    stored = {}

    def note_progress():
        stored.setdefault(fleet.ask("SELECT archive_version FROM ledger"), time.perf_counter())

    trials = fleet.synthesise(TRIALS)
    fleet.fill_backlog()
    with meanwhile(lambda: fleet.has_room() and fleet.see(BACKLOG // 2)), meanwhile(note_progress):
        start()
        delays = [fleet.time_to_live(data) for data in trials]
    fleet.settle()
    versions, times = list(stored), list(stored.values())
    pause = max(later - earlier for earlier, later in pairwise(times))
    print(f"{label}: a new work is live after {statistics.median(delays):.2f} s, at most {max(delays):.2f} s;")
    rate = (versions[-1] - versions[0]) / (times[-1] - times[0])
    print(f"  meanwhile {rate:.0f} images a second, with at most {pause:.2f} s between two batches", flush=True)


def measure_size(fleet):
    fleet.await_index()
    files, watched = fleet.files(), fleet.watched()
    print(f"{watched:,} works, in {len(files)} files of {sum(file.size for file in files) >> 20:,} MiB in all")
    print(f"  killed workers are ready again after {fleet.kill_workers():.1f} s")
    new_works_under_load(fleet, "  under full load")


def first_registration(fleet):
    contents = [path.read_bytes() for path in fleet.works]
    started, used = time.perf_counter(), cpu_seconds()
    fleet.register(contents, "photo")
    fleet.settle()
    rate = len(contents) / (time.perf_counter() - started) / psutil.cpu_count()
    cost = 1000 * busy(cpu_seconds() - used) / len(contents)
    print(f"Registering {len(contents):,} photos: {rate:.0f} a second a core, {cost:.1f} ms of CPU each", flush=True)


def large_registration(fleet, number):
    contents, waits = fleet.synthesise(number), []
    archived, sent = fleet.ask("SELECT count(*) FROM image_fingerprints"), 0
    oldest = "SELECT coalesce(extract(epoch FROM now() - min(since)), 0) FROM jobs WHERE kind = 'check'"

    def crawl():
        nonlocal sent
        if (due := round(STEADY_RATE * (time.perf_counter() - started)) - sent) >= STEADY_RATE // 10:
            fleet.see(due)
            sent += due
        waits.append(float(fleet.ask(oldest)))

    started = time.perf_counter()
    with meanwhile(crawl):
        fleet.register(contents, "synthesised")
        until(lambda: fleet.ask("SELECT count(*) FROM jobs WHERE kind = 'describe'") <= number // 2)
        fleet.kill_workers()
        fleet.settle("describe")
        described = time.perf_counter() - started
        fleet.settle("search", "recheck")
    left = fleet.ask("SELECT count(*) FROM works WHERE state = 'pending'")
    failed = fleet.ask("SELECT count(*) FROM jobs WHERE state = 'failed'")
    print(f"Registering {number:,} works at once, with {archived:,} images archived and the workers killed halfway:")
    print(f"  all watched after {described:.0f} s, and searched after {time.perf_counter() - started:.0f} s;")
    print(f"  {left} left pending, {failed} failed jobs")
    median, slow = statistics.median(waits), statistics.quantiles(waits, n=20)[-1]
    print(f"  beside it {STEADY_RATE} images a second, of which the oldest had waited {median:.2f} s at the median,")
    print(f"  {slow:.2f} s at the 95th percentile and {max(waits):.1f} s at most", flush=True)


def watchlist_run(fleet, bulk, total):
    first_registration(fleet)
    measure_size(fleet)
    large_registration(fleet, bulk)
    measure_size(fleet)
    if total > fleet.watched():
        fleet.pad(total)
        measure_size(fleet)
        sql = "SELECT array_agg(id) FROM works WHERE source = 'repeat' AND id % 5 = 0"
        label = "  while a fifth of the padding is removed, and the index compacted"
        new_works_under_load(fleet, label, lambda: fleet.remove(fleet.ask(sql)))


def own_memory(process):
    """MiB that are not pages of files, which all processes share and the kernel can drop."""
    memory = process.memory_info()  # It fails if the process has been replaced.
    return (memory.rss - memory.shared) >> 20


def memory_run(fleet, images):
    fleet.register([path.read_bytes() for path in fleet.works], "photo")
    fleet.settle()
    processes = [*playing("worker", fleet.process), *playing("indexer", fleet.process)]
    print(f"Memory in MiB, with {CHURN_WORKS} works replaced after every {CHURN_IMAGES:,} images")
    print(f"{'images':>8}  the median and the peak of each worker, and of the indexer", flush=True)
    churned, readings = [], []
    with meanwhile(lambda: readings.append([own_memory(process) for process in processes])):
        for done in range(CHURN_IMAGES, images + 1, CHURN_IMAGES):
            until(fleet.has_room)
            fleet.see(CHURN_IMAGES)
            churned += fleet.register(fleet.synthesise(CHURN_WORKS), "synthesised")
            fleet.remove(churned[: -5 * CHURN_WORKS])
            del churned[: -5 * CHURN_WORKS]
            if done % max(CHURN_IMAGES, images // 10) < CHURN_IMAGES:
                sizes = (f"{statistics.median(each):7.0f} {max(each):4}" for each in zip(*readings, strict=True))
                print(f"{done:8,}", *sizes, flush=True)
                readings.clear()
    fleet.settle()
    print(f"{fleet.ask('SELECT count(*) FROM image_fingerprints'):,} images are archived.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--only", choices=["watchlist", "memory"])
    parser.add_argument("--first", type=int, default=1000, help="real photos on the watchlist, at most")
    parser.add_argument("--bulk", type=int, default=10_000, help="works that are registered at once")
    parser.add_argument("--works", type=int, default=100_000, help="the largest watchlist")
    parser.add_argument("--images", type=int, default=200_000, help="of the memory run")
    arguments = parser.parse_args()
    print(f"{psutil.cpu_count()} cores, with a load of {psutil.getloadavg()[0]:.1f} at the start", flush=True)
    if arguments.only != "memory":
        with ExitStack() as stack:
            fleet = Fleet(stack, arguments.photos, arguments.first, crawls.WEB_SIZE)
            watchlist_run(fleet, arguments.bulk, arguments.works)
    if arguments.only != "watchlist":
        with ExitStack() as stack:
            memory_run(Fleet(stack, arguments.photos, arguments.first, MEMORY_RUN_SIZE), arguments.images)


if __name__ == "__main__":
    main()
