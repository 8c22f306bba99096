"""`ndr logins`: read-only PostgreSQL logins for the schema `reporting`."""

import os
import re
import secrets

import click

from ndr_core.errors import NdrError
from workers.cli import options
from workers.cli.database import transaction
from workers.cli.output import remark, write

# Of the service's own connection options, those that a reader needs too.
SHARED_OPTIONS = ("host", "port", "sslmode", "sslrootcert")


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

    from sqlalchemy import URL

    from workers.settings import load_settings
    from workers.store import logins as store
    from workers.store import owners

    given, embedded = os.environ.get("NDR_LOGIN_PASSWORD"), not load_settings().database_url
    password = given or secrets.token_hex(24)
    with transaction() as connection:
        store.create(connection, name, password, owners.scope(connection, owner))
        address = store.tcp_address(connection) if embedded else None
        own = connection.engine.url
    query = {option: value for option, value in own.query.items() if option in SHARED_OPTIONS}
    # A password that was given must not end in a container's log.
    url = URL.create("postgresql", name, None if given else password, own.host, own.port, own.database, query)
    if address:
        url = url.set(host=address[0], port=address[1], query={})
    click.echo(url.render_as_string(hide_password=False))
    if embedded and not address:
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
