"""`ndr demo`: the whole monitor at work on real photos, in a folder that is thrown away."""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import click

from ndr_core.errors import NdrError

# As long as its link works.
LIFE_SECONDS = 3600


@click.command()
def demo() -> None:
    """Watch the monitor find edited copies of real photos.

    It runs in a temporary folder, leaves your data alone, and prints a link to its dashboard. It ends with Ctrl-C, or
    after an hour. Without a terminal, the command returns once it has printed the link, so that a script can go on,
    and the monitor stays in the background.

    \b
    Example:
      ndr demo
    """
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    if sys.stdout.isatty():
        _run("It stops with Ctrl-C, or after an hour", lambda: None)
        return
    listening, telling = os.pipe()
    if os.fork():
        os.close(telling)
        sys.exit(0 if os.read(listening, 1) else 1)

    def detach() -> None:
        os.setsid()
        for stream in (0, 1, 2):  # Whoever reads the output waits until it is closed.
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        os.write(telling, b"!")

    _run(f"It stays in the background for an hour, or until `kill {os.getpid()}`", detach)


def _crawl(data_dir: Path, files: Iterable[Path]) -> None:
    from workers import intake, samples
    from workers.blobs import BlobStore
    from workers.records import Arrival, Sighting
    from workers.settings import Settings
    from workers.store.database import open_database

    arrivals = [
        Arrival(content=path.read_bytes(), sighting=Sighting(url=url, page=page, seen_at=datetime.now(UTC)))
        for path in sorted(files)
        for url, page in samples.sightings(path.name)
    ]
    settings = Settings(data_dir=data_dir)
    with open_database(settings) as engine:
        intake.admit(engine, BlobStore(settings.blobs), arrivals)


def _run(how_to_stop: str, when_open: Callable[[], None]) -> None:
    from workers.cli.output import announce_compiling
    from workers.samples import write_manifest, write_samples
    from workers.system.processes import NDR_COMMAND, spawn
    from workers.web.probe import await_ready, free_port

    for name in [name for name in os.environ if name.upper().startswith("NDR_")]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="ndr-demo-") as name, open(f"{name}/ndr.log", "ab") as log:
        folder, port = Path(name), free_port()
        os.environ.update(NDR_DATA_DIR=str(folder / "data"), NDR_PORT=str(port))
        samples = write_samples(folder)
        write_manifest(samples.works)

        def show(*arguments: str) -> None:
            click.secho(f"\n$ ndr {shlex.join(arguments)}", bold=True)
            if spawn([*NDR_COMMAND, *arguments], signal.SIGTERM, cwd=folder).wait():
                raise NdrError(f"`ndr {arguments[0]}` failed, for the reason above.")

        click.secho("$ ndr up &", bold=True)
        announce_compiling()
        with spawn([*NDR_COMMAND, "up"], signal.SIGTERM, stdout=log, stderr=log) as system:
            try:
                await_ready(port, system)
                show("import", "works/manifest.csv", "--owner", "studio", "--wait")
                copies, innocent = len(samples.copies), len(samples.innocent)
                click.echo(
                    f"\nPlaying a crawler: {copies} edited copies and {innocent} other pictures, at made-up URLs."
                )
                _crawl(folder / "data", samples.crawl.iterdir())
                show("status", "--wait")
                show("alerts")
                click.echo(f"\nTo try Search or an upload, take the sample pictures in {folder}.")
                click.echo(f"The link below opens the dashboard. {how_to_stop}.")
                show("link", "--owner", "studio")
                when_open()
                with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                    system.wait(LIFE_SECONDS)
            except NdrError:
                click.echo(Path(log.name).read_text(), err=True)
                raise
            finally:
                system.terminate()
