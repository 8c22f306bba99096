"""`ndr owners`, `ndr keys` and `ndr link`: who may use the API and the dashboard."""

import click

from ndr_core.errors import NdrError
from workers.cli import options
from workers.cli.database import transaction
from workers.cli.output import remark, write
from workers.text import counted

OWNER_COLUMNS = ("name", "works", "alerts", "new_alerts", "created_at")
KEY_COLUMNS = ("id", "kind", "role", "owner", "label", "created_at", "used_at")


@click.command()
@click.option(
    "--owner", metavar="NAME", callback=options.owner_name, help="Sign in as this owner, not as the operator."
)
def link(owner: str | None) -> None:
    """Print a link that opens the dashboard, signed in.

    It works for an hour, for anyone who has it.

    \b
    Example:
      ndr link --owner studio
    """
    from workers.settings import load_settings
    from workers.store import keys, owners
    from workers.system import instance

    with transaction() as connection:
        path = keys.link(connection, owners.scope(connection, owner))
    settings = load_settings()
    running = None if settings.public_url else instance.find(settings)
    click.echo(f"{(running and running.dashboard_url) or settings.dashboard_url}{path}")


@click.group()
def owners() -> None:
    """Create, list and delete owners.

    \b
    Example:
      ndr owners create studio
    """


@owners.command("create")
@click.argument("name", callback=options.owner_name)
def create_owner(name: str) -> None:
    """Create an owner, unless there is one of this name."""
    from workers.store import owners as store

    with transaction() as connection:
        store.create(connection, name)
    remark(f"{name} is an owner. `ndr keys create --owner` gives them a key, and `ndr link --owner` a sign-in link.")


@owners.command("list")
@options.output_format
def list_owners(output_format: str) -> None:
    """List the owners."""
    from workers.store import owners as store

    with transaction() as connection:
        listed = store.listed(connection)
    write(output_format, OWNER_COLUMNS, map(vars, listed))
    if not listed:
        remark("No owners yet: `ndr owners create` or `ndr register` adds one.")


@owners.command("delete")
@click.argument("name", callback=options.owner_name)
@click.option("--yes", is_flag=True, help="Do not ask.")
def delete_owner(name: str, yes: bool) -> None:
    """Delete an owner for good, with all their data.

    That is their works and the works' files, alerts, rules, keys, logins and notifications. If it is interrupted, run
    it again.
    """
    from workers import deletion
    from workers.blobs import BlobStore
    from workers.settings import load_settings
    from workers.store import owners as store
    from workers.store.database import open_database

    settings = load_settings()
    with open_database(settings) as engine:
        with engine.connect() as connection:
            id = store.require(connection, name)
            (owner,) = (each for each in store.listed(connection) if each.name == name)
        what = f"{name}, with {counted(owner.works, 'work')} and {counted(owner.alerts, 'alert')}"
        if not yes:
            click.confirm(f"Delete {what}, for good?", abort=True, err=True)
        deletion.delete_owner(engine, BlobStore(settings.blobs), id)
    remark(f"Deleted {what}.")


@click.group()
def keys() -> None:
    """Create, list and revoke keys for the API and the dashboard.

    \b
    Example:
      ndr keys create --owner studio --label laptop
      ndr keys create --role crawler
    """


@keys.command("create")
@click.option("--role", type=click.Choice(["owner", "crawler", "operator"]), default="owner", show_default=True)
@click.option("--owner", metavar="NAME", callback=options.owner_name, help="Whose key it is, for the role owner.")
@click.option("--label", metavar="TEXT", callback=options.owner_name, help="Who uses it. An alert's history shows it.")
def create_key(role: str, owner: str | None, label: str | None) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    if (role == "owner") != (owner is not None):
        raise click.UsageError("Give --owner for an owner's key, or else --role crawler or --role operator.")

    from workers.store import keys as store
    from workers.store import owners
    from workers.store.schema.rights import KeyRole

    with transaction() as connection:
        id, secret = store.create(connection, KeyRole(role), owners.scope(connection, owner), label or "")
    click.echo(secret)
    remark(f"Keep this key: it is shown only now. `ndr keys revoke {id}` ends it.")


@keys.command("list")
@options.owner_filter
@options.output_format
def list_keys(owner: str | None, output_format: str) -> None:
    """List the keys and sign-in links that are in force."""
    from workers.store import keys as store
    from workers.store import owners

    with transaction() as connection:
        listed = store.listed(connection, owners.scope(connection, owner))
    write(output_format, KEY_COLUMNS, ({column: getattr(key, column) for column in KEY_COLUMNS} for key in listed))
    if not listed:
        remark("No keys yet: `ndr keys create` makes one.")


@keys.command("revoke")
@click.argument("key", metavar="ID")
def revoke_key(key: str) -> None:
    """End a key or a link, and sign out whoever signed in with it. Give its id, or the key itself."""
    from workers.store import keys as store
    from workers.store.schema.rights import KeyKind

    with transaction() as connection:
        by_secret = store.check(connection, key, KeyKind.API)
        known = {str(each.id): each for each in store.listed(connection, None)}
        if not (chosen := by_secret or known.get(key.strip().lower())):
            raise NdrError("There is no such key: `ndr keys list` shows their ids.")
        store.revoke(connection, chosen.id)
    remark("Revoked.")
