"""The local index is a cache of PostgreSQL, and holds one model's fingerprints."""

import pytest

from ndr_core import Matcher, Model
from ndr_core.errors import NdrError
from tests.harness.pipeline import Pipeline
from workers.matching.worker import adopt_model
from workers.store import reports
from workers.store.migrate import migrate
from workers.store.presence import Role, announce

CAT, COPY = "chelsea.png", "cat-grey.jpg"


def segments(pipeline):
    return {path.name: path.stat().st_mtime_ns for path in (pipeline.folder / "index/watchlist").glob("*.segment")}


@pytest.fixture
def other_matcher():
    """The default model under another name."""
    model = Model.load()
    vars(model)["id"] = "f" * len(model.id)
    return Matcher(model)


def test_it_grows_by_increments_in_a_few_shared_files(pipeline, default_matcher):
    for number in range(16):
        pipeline.register("coffee.png", f"owner {number}")
    pipeline.drain()
    first = segments(pipeline)
    for name in ("camera.png", "rocket.jpg", CAT):
        pipeline.register(name)
        pipeline.drain()
    grown = segments(pipeline)
    assert first.items() < grown.items()
    assert len(grown) == len(first) + 1

    pipeline.restart(default_matcher)
    pipeline.see(COPY)
    pipeline.drain()
    assert segments(pipeline) == grown
    assert pipeline.alerts() == [(COPY, CAT)]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:2000] + bytes(9000) + data[11000:]])
def test_a_damaged_file_is_rebuilt(pipeline, default_matcher, damage, caplog):
    pipeline.register(CAT)
    pipeline.drain()
    pipeline.restart(default_matcher)
    (path,) = (pipeline.folder / "index/watchlist").glob("*.segment")
    path.write_bytes(damage(path.read_bytes()))
    pipeline.see(COPY)
    pipeline.drain()
    assert pipeline.alerts() == [(COPY, CAT)]
    assert "is damaged" in caplog.text


def test_the_files_of_another_database_are_not_trusted(pipeline, new_database, default_matcher, samples):
    pipeline.register(CAT)
    pipeline.drain()
    with new_database() as engine:
        migrate(engine, with_queue=False)
        other = Pipeline(engine, pipeline.folder, default_matcher, samples)
        other.register("camera.png")
        other.see(COPY)
        other.see("camera-mirrored.jpg")
        other.drain()
        assert other.alerts() == [("camera-mirrored.jpg", "camera.png")]


def test_a_new_model_describes_everything_again_and_keeps_the_alerts(pipeline, other_matcher):
    pipeline.register(CAT)
    pipeline.see(COPY)
    pipeline.see("camera-mirrored.jpg")
    pipeline.drain()
    (before,) = pipeline.sql("SELECT * FROM alerts")
    [(earlier,)] = pipeline.sql("SELECT now()")

    pipeline.restart(other_matcher)
    with pipeline.engine.connect() as connection:  # A --wait that began earlier covers the new jobs.
        assert reports.pending_jobs(connection, earlier) == 3
    pipeline.see("cat-captioned.jpg")
    pipeline.drain()
    pipeline.register("camera.png")
    pipeline.drain()
    assert before in pipeline.sql("SELECT * FROM alerts")
    assert pipeline.alerts() == [("camera-mirrored.jpg", "camera.png"), ("cat-captioned.jpg", CAT), (COPY, CAT)]
    models = pipeline.sql("SELECT model FROM work_fingerprints UNION ALL SELECT model FROM image_fingerprints")
    assert models == [(other_matcher.model.id,)] * 5


def test_a_worker_with_the_old_model_stores_nothing(pipeline):
    pipeline.see(COPY)
    pipeline.matcher.once_after("check", lambda: adopt_model(pipeline.engine, "another"))
    pipeline.step()
    assert pipeline.sql("SELECT * FROM image_fingerprints") == []
    assert pipeline.sql("SELECT state, attempts FROM jobs") == [("waiting", [])]


def test_the_model_does_not_change_under_running_workers(pipeline):
    with announce(pipeline.engine, Role.WORKER), pytest.raises(NdrError, match="stop them all"):
        adopt_model(pipeline.engine, "another")
