"""`ndr logins`: read-only PostgreSQL logins for the schema `reporting`."""

import os
import re
import secrets
from typing import TYPE_CHECKING

import click

from ndr_core.errors import NdrError
from workers.cli import options
from workers.cli.access import transaction
from workers.cli.output import remark, write

if TYPE_CHECKING:
    from sqlalchemy import Connection

# Of the service's own connection options, those that a reader needs too.
SHARED_OPTIONS = ("host", "port", "sslmode", "sslrootcert")


def connection_string(connection: "Connection", name: str, password: str, *, embedded: bool) -> str:
    from workers.store import logins as store

    own = connection.engine.url
    query = {option: value for option, value in own.query.items() if option in SHARED_OPTIONS}
    url = own.set(drivername="postgresql", username=name, password=password, query=query)
    if embedded and (address := store.tcp_address(connection)):
        url = url.set(host=address[0], port=address[1], query={})
    return url.render_as_string(hide_password=False)


@click.group()
def logins() -> None:
    """Create, list and delete read-only SQL logins.

    \b
    Example:
      psql "$(ndr logins create --owner studio)" -c "SELECT * FROM sites"
    """


@logins.command("create")
@click.option("--owner", metavar="NAME", callback=options.owner_name, help="Show it only this owner's data.")
@click.option("--name", metavar="NAME", help="The role's name, which every login can see.  [default: random]")
def create_login(owner: str | None, name: str | None) -> None:
    """Make a login that reads the schema `reporting`, and print its connection string.

    Its password is NDR_LOGIN_PASSWORD, or else random. A login that exists gets the new password.
    """
    name = name or f"ndr_reader_{secrets.token_hex(4)}"
    if not re.fullmatch(r"(?!pg_)[a-z_][a-z0-9_]{0,62}", name):
        raise click.BadParameter("use small letters, digits and _.", param_hint="--name")

    from workers.settings import load_settings
    from workers.store import logins as store
    from workers.store import owners

    password, embedded = os.environ.get("NDR_LOGIN_PASSWORD") or secrets.token_hex(24), not load_settings().database_url
    with transaction() as connection:
        store.create(connection, name, password, owners.scope(connection, owner))
        url = connection_string(connection, name, password, embedded=embedded)
        on_socket = embedded and not store.tcp_address(connection)
    # A password that was given must not end in a container's log.
    click.echo(re.sub(r"(//\w+):[^@]*", r"\1", url, count=1) if os.environ.get("NDR_LOGIN_PASSWORD") else url)
    if on_socket:
        remark("Only this user can reach that socket. For Grafana or another user, start `ndr up` with NDR_SQL_PORT.")


@logins.command("list")
@options.output_format
def list_logins(output_format: str) -> None:
    """List the logins. One without an owner reads the data of all."""
    from workers.store import logins as store

    with transaction() as connection:
        write(output_format, ("name", "owner", "created_at"), map(vars, store.listed(connection)))


@logins.command("delete")
@click.argument("name")
def delete_login(name: str) -> None:
    """Delete a login."""
    from workers.store import logins as store

    with transaction() as connection:
        if not store.delete(connection, name):
            raise NdrError(f"There is no login {name}: `ndr logins list` lists them.")
    remark("Deleted.")
