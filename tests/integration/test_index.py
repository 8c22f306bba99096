"""The local index is a cache of PostgreSQL, which the indexer keeps and the workers read."""

import os
import shutil
from concurrent.futures import Executor, Future

import pytest

from ndr_core import Segment
from tests.harness.pipeline import Pipeline
from workers.matching import compaction, indexer, segment_files, shelf
from workers.store import archive
from workers.store.fingerprints import Source
from workers.store.migrate import migrate
from workers.store.schema.matching import Kept

CAT, COPY = "chelsea.png", "cat-grey.jpg"
WATCHLIST, FIRST_SHARD = Source(Kept.WATCHLIST), Source(Kept.ARCHIVE, 1)


def files(pipeline, source=WATCHLIST):
    return segment_files.listed(segment_files.folder_of(pipeline.folder / "index", source))


def sizes(pipeline, source=WATCHLIST):
    """The number of entries in each file."""
    return [len(Segment.open(file.path)) for file in sorted(files(pipeline, source), key=lambda file: file.span.after)]


def add(pipeline, *names, owner="studio"):
    works = [pipeline.register(name, owner) for name in names]
    pipeline.drain()
    pipeline.index()
    return works


def finds_the_copy(pipeline):
    pipeline.see(COPY)
    pipeline.drain()
    return pipeline.alerts() == [(COPY, CAT)]


@pytest.fixture
def by_ratio_alone(monkeypatch):
    """Otherwise files as small as a test's are always merged."""
    for name in ("TINY_BYTES", "SMALL_BYTES"):
        monkeypatch.setattr(compaction, name, 0)
    monkeypatch.setattr(compaction, "PAUSED_RATIO", compaction.RATIO)


def test_it_grows_by_increments_and_a_restart_builds_nothing(pipeline, default_matcher, by_ratio_alone):
    for number in range(48):
        pipeline.register("coffee.png", f"owner {number}")
    add(pipeline)
    (large,) = files(pipeline)
    add(pipeline, "rocket.jpg")
    add(pipeline, CAT)
    assert sizes(pipeline) == [48, 2]
    assert large in (grown := files(pipeline))

    pipeline.restart(default_matcher)
    pipeline.sql("UPDATE work_fingerprints SET data = ''")  # So that they can only come from the files.
    pipeline.index()
    assert finds_the_copy(pipeline)
    assert files(pipeline) == grown


def test_a_new_work_is_live_while_a_long_merge_runs(pipeline, monkeypatch):
    class Stalled(Executor):
        tasks = ()

        def submit(self, task):
            self.tasks += (task,)
            return Future()

    add(pipeline, "coffee.png")
    pipeline.register("rocket.jpg")
    pipeline.drain()
    background = Stalled()
    monkeypatch.setattr(indexer, "BRIEF_BYTES", 0)
    pipeline.indexer = indexer.Indexer(
        pipeline.engine, pipeline.folder / "index", pipeline.matcher.model.id, None, background
    )
    add(pipeline)
    add(pipeline, CAT)
    assert sizes(pipeline) == [1, 1, 1]
    assert finds_the_copy(pipeline)
    (merge,) = background.tasks
    merge()
    assert sizes(pipeline) == [2, 1]


def test_removed_works_leave_the_files(pipeline):
    cat, _ = add(pipeline, CAT, "coffee.png")
    pipeline.remove(cat)
    with pipeline.engine.connect() as connection:
        _, index = shelf.Shelf(pipeline.folder / "index", WATCHLIST, pipeline.matcher.model.id).index(connection)
    assert pipeline.matcher.check((pipeline.samples.crawl / COPY).read_bytes(), index).matches == []
    pipeline.index()
    assert sizes(pipeline) == [1]


def test_pruned_images_leave_the_search_and_then_the_files(pipeline):
    pipeline.see(COPY)
    pipeline.see("cat-captioned.jpg")
    add(pipeline)
    with pipeline.engine.begin() as connection:
        archive.remove(connection, [1])
    pipeline.register(CAT)
    pipeline.drain()
    assert pipeline.alerts() == [("cat-captioned.jpg", CAT)]
    assert sizes(pipeline, FIRST_SHARD) == [2]
    pipeline.index()
    assert sizes(pipeline, FIRST_SHARD) == [1]


def overwrite(path, *, unnoticed=False):
    before, data = path.stat(), path.read_bytes()
    with path.open("r+b") as file:
        file.seek(len(data) // 2)
        file.write(bytes(255 - byte for byte in data[len(data) // 2 :][:9000]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + (0 if unnoticed else 10**9)))


@pytest.mark.parametrize(
    "damage",
    [lambda path: path.write_bytes(b""), overwrite, lambda path: overwrite(path, unnoticed=True)],
    ids=["emptied", "overwritten", "rotten"],
)
@pytest.mark.parametrize("finder", ["worker", "indexer"])
def test_a_damaged_file_is_rebuilt(pipeline, default_matcher, damage, finder, caplog):
    add(pipeline, CAT)
    pipeline.restart(default_matcher)
    damage(files(pipeline)[0].path)
    if finder == "worker":
        assert finds_the_copy(pipeline)
    pipeline.index()
    assert sizes(pipeline) == [1]
    assert finds_the_copy(pipeline)
    assert "is damaged" in caplog.text


def test_results_found_with_a_file_that_was_damaged_meanwhile_are_not_stored(pipeline):
    add(pipeline, CAT)
    pipeline.see(COPY)
    pipeline.matcher.once_after("check", lambda: overwrite(files(pipeline)[0].path))
    pipeline.step()
    assert pipeline.sql("SELECT state, attempts FROM jobs") == [("waiting", [])]
    assert finds_the_copy(pipeline)


def test_jobs_wait_for_the_indexer_when_a_large_index_is_deleted(pipeline, default_matcher, monkeypatch):
    add(pipeline, "coffee.png", "rocket.jpg", CAT)
    monkeypatch.setitem(shelf.MOST_BUILT, Kept.WATCHLIST, 2)
    pipeline.restart(default_matcher)
    shutil.rmtree(pipeline.folder / "index")
    pipeline.see(COPY)
    pipeline.step()
    ((attempts, problem),) = pipeline.sql("SELECT attempts, problem FROM jobs")
    assert (attempts, problem) == ([], "this machine's index of the watchlist is being built")
    pipeline.index()
    assert finds_the_copy(pipeline)


def test_matching_goes_on_while_the_index_has_no_room(pipeline, monkeypatch):
    monkeypatch.setattr(indexer, "RESERVE_BYTES", 1 << 60)
    with pytest.raises(OSError, match="local index is full"):
        add(pipeline, CAT)
    assert finds_the_copy(pipeline)


def test_the_files_of_another_database_are_not_trusted(pipeline, new_database, default_matcher, samples):
    add(pipeline, CAT)
    with new_database() as engine:
        migrate(engine, with_queue=False)
        other = Pipeline(engine, pipeline.folder, default_matcher, samples)
        other.register("camera.png")
        other.see(COPY)
        other.see("camera-mirrored.jpg")
        other.drain()
        assert other.alerts() == [("camera-mirrored.jpg", "camera.png")]


def test_a_restore_that_undoes_a_removal_brings_the_work_back(pipeline):
    cat, _ = add(pipeline, CAT, "coffee.png")
    tables = ("ledger", "versions", "work_fingerprints")
    pipeline.sql(";".join(f"CREATE TABLE saved_{table} AS TABLE {table}" for table in tables))
    pipeline.remove(cat)
    pipeline.index()
    pipeline.sql(";".join(f"DELETE FROM {table}; INSERT INTO {table} TABLE saved_{table}" for table in tables))
    pipeline.sql("UPDATE works SET state = 'active'")
    pipeline.register("rocket.jpg")  # The same version as the removal had.
    pipeline.drain()
    assert finds_the_copy(pipeline)
