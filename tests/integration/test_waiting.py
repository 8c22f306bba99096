import pytest

from ndr_core.errors import NdrError
from workers.cli import waiting
from workers.settings import Settings
from workers.store.presence import Role, announce


@pytest.fixture
def wait(pipeline):
    pipeline.see("coins.jpg")
    return lambda: waiting.wait_until_done(Settings(data_dir=pipeline.folder), pipeline.engine)


def test_a_wait_ends_when_no_worker_runs(pipeline, wait, monkeypatch):
    monkeypatch.setattr(waiting, "ABSENCE_SECONDS", 0)
    with announce(pipeline.engine, Role.DISPATCHER), pytest.raises(NdrError, match="No worker is running"):
        wait()


def test_a_stalled_wait_says_why_and_ends(pipeline, wait, monkeypatch, capsys):
    pipeline.sql("UPDATE jobs SET problem = 'No space left on device'")
    monkeypatch.setattr(waiting, "NOTICE_SECONDS", 0)
    monkeypatch.setattr(waiting, "remark", lambda line: (print(line), monkeypatch.setattr(waiting, "STALL_SECONDS", 0)))
    with pytest.raises(NdrError, match="Gave up waiting"):
        wait()
    assert "No space left on device" in capsys.readouterr().out


def test_later_input_does_not_prolong_a_wait(pipeline, wait, monkeypatch):
    def meanwhile(_):
        pipeline.drain()
        pipeline.see("brick.jpg")

    monkeypatch.setattr(waiting.time, "sleep", meanwhile)
    wait()
    assert pipeline.sql("SELECT state FROM images ORDER BY id") == [("indexed",), ("pending",)]
