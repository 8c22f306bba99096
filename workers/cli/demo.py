"""`ndr demo`: the whole monitor at work on real photos, in a folder that is thrown away."""

import os
import shlex
import signal
import sys
import tempfile
import time
from pathlib import Path

import click

from ndr_core.errors import NdrError


@click.command()
def demo() -> None:
    """Watch the monitor find edited copies of real photos.

    It runs in a temporary folder, and leaves your data alone.

    \b
    Example:
      ndr demo
    """
    from workers.samples import write_samples
    from workers.system.processes import NDR_COMMAND, WATCH_SECONDS, spawn
    from workers.web.probe import await_ready, free_port

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with tempfile.TemporaryDirectory(prefix="ndr-demo-") as folder:
        samples = write_samples(Path(folder))
        port = free_port()
        environment = {name: value for name, value in os.environ.items() if not name.upper().startswith("NDR_")}
        environment |= {"NDR_DATA_DIR": f"{folder}/data", "NDR_PORT": str(port)}

        def show(*arguments: str) -> None:
            click.secho(f"\n$ ndr {shlex.join(arguments)}", bold=True)
            if spawn([*NDR_COMMAND, *arguments], signal.SIGTERM, cwd=folder, env=environment).wait():
                raise NdrError(f"`ndr {arguments[0]}` failed, for the reason above.")

        copies, innocent = len(samples.copies), len(samples.innocent)
        click.echo(
            f"works/ holds photos to protect. crawl/ holds {copies} edited copies and {innocent} other pictures."
        )
        click.secho("\n$ ndr up &", bold=True)
        with spawn([*NDR_COMMAND, "up"], signal.SIGTERM, env=environment) as system:
            try:
                await_ready(port, system)
                time.sleep(2 * WATCH_SECONDS)  # Lets its greeting come before the next command.
                show("register", "works", "--owner", "studio", "--wait")
                show("ingest", "crawl", "--wait")
                show("alerts")
                click.echo()
            finally:
                system.terminate()
    click.echo("To monitor your own pictures, start `ndr up`, and type the same commands in another terminal.")
