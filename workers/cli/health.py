"""`ndr health`: a check for container engines."""

import click

from ndr_core.errors import NdrError
from workers.cli.service import ROLES


@click.command()
@click.argument("role", type=ROLES)
def health(role: str) -> None:
    """Check that a role is at work on this machine.

    The exit status is 0 if a process at this machine's or container's address plays the role. A role that is waiting
    out an outage does not count. A worker that is preparing itself does.

    \b
    Example:
      ndr health worker
    """
    from workers.settings import load_settings
    from workers.store.database import open_database
    from workers.store.presence import Role, running
    from workers.web.probe import answers

    settings = load_settings()
    if role == "web":
        healthy = answers(settings.local_host, settings.port, "/healthz")
    else:
        with open_database(settings) as engine, engine.connect() as connection:
            present = running(connection, here=True)
        healthy = bool(present[Role(role)] or (role == Role.WORKER and present[Role.WARMING_UP]))
    if not healthy:
        raise NdrError(f"No {role} is at work here: its log says why.")
