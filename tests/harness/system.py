"""The `ndr` command, used from outside as a person would."""

import csv
import io
import json
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from workers.system.processes import NDR_COMMAND, spawn
from workers.web.probe import await_ready, free_port

# Only a failing test waits this long.
COMMAND_SECONDS = 400


def pairs(csv_text):
    """The names of the image and the work in each row."""
    rows = csv.DictReader(io.StringIO(csv_text, newline=""))
    return sorted((Path(row["image"]).name, Path(row["work"]).name) for row in rows)


def family(process):
    """The living descendants of a process that this run has started."""
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(process.pid).children(recursive=True)
    return []


def role_of(process):
    with suppress(psutil.NoSuchProcess):
        *_, module, role = "", "", *process.cmdline()
        return role if module == "workers.system.roles" else None
    return None


def playing(role, *parents):
    return [child for parent in parents for child in family(parent) if role_of(child) == role]


class Ndr:
    def __init__(self, folder, command=NDR_COMMAND, process_options=None, **settings):
        self.command, self.folder = command, folder
        self.data, self.port = folder / "the data", free_port()
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("NDR_")}
        for name, value in {"data_dir": self.data, "port": self.port, **settings}.items():
            self.environment[f"NDR_{name.upper()}"] = str(value or "")
        self._options = {"cwd": folder, "env": self.environment, **(process_options or {})}

    def neighbour(self, engine, **settings):
        """Another machine: it shares the database, the broker and the blob store, and has its own data folder."""
        (folder := self.folder / f"machine-{free_port()}").mkdir()
        own = ("NDR_DATA_DIR", "NDR_PORT")
        shared = {n[4:].lower(): value for n, value in self.environment.items() if n[:4] == "NDR_" and n not in own}
        url = engine.url.render_as_string(hide_password=False)
        return Ndr(folder, **{"blob_dir": self.data / "blobs", **shared, "database_url": url, **settings})

    def attempt(self, *arguments):
        result = subprocess.run(
            [*self.command, *arguments], capture_output=True, timeout=COMMAND_SECONDS, **self._options
        )
        result.stdout, result.stderr = os.fsdecode(result.stdout), os.fsdecode(result.stderr)
        return result

    def __call__(self, *arguments):
        result = self.attempt(*arguments)
        assert result.returncode == 0, f"{result.stderr}\n{self.log()}"
        return result

    def error(self, *arguments):
        """The one line with which the command fails."""
        result = self.attempt(*arguments)
        assert result.returncode != 0
        (line,) = result.stderr.splitlines()
        return line

    def json(self, *arguments):
        return json.loads(self(*arguments, "--format", "json").stdout)

    def alerts(self, *arguments):
        return pairs(self("alerts", "--format", "csv", *arguments).stdout)

    def log(self):
        path = self.folder / "ndr.log"
        return path.read_text() if path.exists() else ""

    @contextmanager
    def started(self, *arguments):
        with (self.folder / "ndr.log").open("ab") as log:
            process = spawn([*self.command, *arguments], signal.SIGTERM, stdout=log, stderr=log, **self._options)
        with process:
            try:
                yield process
            except BaseException:
                print(self.log())
                raise
            finally:
                process.terminate()

    @contextmanager
    def up(self, *arguments):
        with self.started("up", *arguments) as process:
            await_ready(self.port, process)
            yield process
