import os
import subprocess
import sys
from unittest import mock

import pytest
from click.testing import CliRunner

from ndr_core import Model
from workers.cli import main


@pytest.fixture
def ndr(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("workers.system.instance.LAUNCH_SECONDS", 0)
    (tmp_path / "empty").mkdir()
    (tmp_path / "a.jpg").write_bytes(b"a")
    with mock.patch.dict(os.environ, NDR_DATA_DIR=str(tmp_path / "data")):
        yield lambda line, **env: CliRunner().invoke(main, line, env=env, prog_name="ndr", catch_exceptions=False)


@pytest.mark.parametrize("command", main.commands)
def test_help_has_an_example(ndr, command):
    assert f"ndr {command}" in ndr(f"{command} --help").stdout.partition("Example")[2]


def test_help_loads_nothing_heavy():
    code = "import sys, workers.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "PIL", "sqlalchemy", "celery", "kafka", "pydantic", "tqdm"} & set(loaded)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("register a.jpg --owner me", "start `ndr up`"),
        ("ingest a.jpg --wait", "start `ndr up`"),
        ("alerts", "start `ndr up`"),
        ("works", "start `ndr up`"),
        ("status", "start `ndr up`"),
        ("publish a.jpg", "pass --kafka"),
        ("publish a.jpg --kafka http://localhost", "--kafka is not valid: write HOST:PORT"),
        ("register a.jpg", "Missing option '--owner'"),
        ("register a.jpg --owner ' '", "printable characters"),
        ("ingest nowhere", "nowhere does not exist"),
        ("scan empty a.jpg", "no pictures in empty"),
        ("scan a.jpg a.jpg --output nowhere/out.csv", "Cannot write nowhere/out.csv"),
        ("scan a.jpg a.jpg --jobs 0", "ndr scan --help"),
    ],
)
def test_an_error_is_one_line_of_advice(ndr, line, advice):
    result = ndr(line)
    assert result.exit_code != 0
    (error,) = result.stderr.splitlines()
    assert advice in error


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:port/db",
        "postgresql://me:x@hunter2@127.0.0.1/db",
        "mysql://me:hunter2@127.0.0.1/db",
        "password=hunter2",
        "postgresql://me:hunter2@/db?host={folder}",
    ],
)
def test_an_error_never_shows_a_password(ndr, url, tmp_path):
    (error,) = ndr("status", NDR_DATABASE_URL=url.format(folder=tmp_path)).stderr.splitlines()
    assert "NDR_DATABASE_URL" in error
    assert "hunter2" not in error


def test_train_reports_progress_and_saves_the_model(ndr, tmp_path, monkeypatch):
    def train(photos, *, seed, jobs, progress):
        assert ([photo.name for photo in photos], seed, jobs) == (["a.jpg"], 7, 1)
        for stage in ("Reading", "Fitting"):
            progress(stage, 1, 2)
        return Model.load()

    monkeypatch.setattr("ndr_core.training.train", train)
    assert "NDR_MODEL" in ndr("train a.jpg --seed 7 --jobs 1").stderr
    assert Model.load(tmp_path / "model.npz").id == Model.load().id
