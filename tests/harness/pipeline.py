"""The service's own intake, dispatcher and runner in one process, so that a test decides what happens when."""

import threading
from concurrent.futures import Executor, Future
from datetime import UTC, datetime

from sqlalchemy import text

from tests.harness.patience import meanwhile
from workers import intake
from workers.blobs import BlobStore
from workers.matching.dispatcher import dispatch, tidy
from workers.matching.indexer import Indexer
from workers.matching.runner import Runner
from workers.matching.succession import adopt_model
from workers.records import Arrival, Original, Sighting
from workers.settings.matching import Part
from workers.store import alerts, jobs, reindexing, works
from workers.store.schema import JobKind

WHOLE = Part(number=1, of=1)
# Its alarm would end the whole test run.
HANG_SECONDS = 3600


class Inline(Executor):
    """Runs the indexer's background work at once."""

    def submit(self, task):
        done = Future()
        done.set_result(task())
        return done


class SpyMatcher:
    """The real matcher. It lists the calls made, and runs `after[method](first argument)` before one returns."""

    def __init__(self, matcher):
        self._matcher, self.model, self.calls, self.after = matcher, matcher.model, [], {}

    def __getattr__(self, method):
        def call(first, *rest):
            self.calls.append(method)
            result = getattr(self._matcher, method)(first, *rest)
            self.after.get(method, lambda _: None)(first)
            return result

        return call

    def once_after(self, method, action):
        def hook(_):
            del self.after[method]
            action()

        self.after[method] = hook


class Pipeline:
    def __init__(self, engine, folder, matcher, samples):
        self.engine, self.folder, self.samples = engine, folder, samples
        self.blobs = BlobStore(folder / "blobs")
        self.blobs.create()
        self.restart(matcher)

    def restart(self, matcher):
        """Replace the worker and its indexer with new ones."""
        assert adopt_model(self.engine, matcher.model.id)
        self.matcher = SpyMatcher(matcher)
        self.runner = Runner(self.engine, self.blobs, self.matcher, self.folder / "index", HANG_SECONDS)
        self.indexer = Indexer(self.engine, self.folder / "index", matcher.model.id, WHOLE, Inline())

    def index(self):
        """Let the indexer do all that is due. Without this, the worker builds what it needs in its own memory."""
        for _ in range(3):  # Copy, merge, and purge.
            while self.indexer.step(everything=True):
                pass

    def register(self, name, owner="studio", data=None):
        original = Original(data=data or (self.samples.works / name).read_bytes(), name=name, source=f"file:///{name}")
        ((work, _),) = intake.register(self.engine, self.blobs, owner, [original])
        return work

    def remove(self, work):
        with self.engine.begin() as connection:
            works.remove(connection, [work])

    def see(self, name, url=None, page=None, data=None):
        sighting = Sighting(url=url or name, page=page, seen_at=datetime.now(UTC))
        arrival = Arrival(content=data or (self.samples.crawl / name).read_bytes(), sighting=sighting)
        intake.admit(self.engine, self.blobs, [arrival])

    def queue(self, kind, shard=0):
        with self.engine.begin() as connection:
            return jobs.queue_batch(connection, jobs.Lane(JobKind(kind), shard), 100)

    def run(self, batch):
        self.runner.run(batch, threading.Event())

    def step(self):
        """Sweep, and run one round of batches without waiting out any delay. Returns whether there were any."""
        self.sql("UPDATE jobs SET due_at = now() WHERE state = 'waiting'")
        tidy(self.engine, workers=1)
        batches = []
        dispatch(self.engine, lambda batch, _: batches.append(batch), 1, {WHOLE: 1})
        for batch in batches:
            self.run(batch)
        with self.engine.connect() as connection:
            return bool(batches or reindexing.remaining(connection))

    def drain(self):
        assert any(not self.step() for _ in range(200)), "the jobs never ended"

    def working(self):
        """Run jobs in a thread meanwhile, for a caller that blocks until they are done."""
        return meanwhile(self.step, 0.01)

    def alerts(self):
        """Each alert's URL and work."""
        with self.engine.connect() as connection:
            return sorted((alert.url, alert.work_name) for alert in alerts.listed(connection))

    def sql(self, statement):
        with self.engine.begin() as connection:
            result = connection.execute(text(statement))
            return [tuple(row) for row in result] if result.returns_rows else None
