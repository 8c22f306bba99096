"""`ndr register`, `ndr import`, `ndr works` and `ndr remove`: the watchlist."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ndr_core.errors import NdrError
from workers.cli import options
from workers.cli.database import transaction
from workers.cli.inputs import pictures_in, read_in_chunks
from workers.cli.output import remark, write
from workers.details import Details
from workers.text import counted, file_url, location, printable

if TYPE_CHECKING:
    from workers.store.catalog import Work

TABLE_COLUMNS = ("id", "owner", "name", "state", "alerts", "note")
COLUMNS = (*TABLE_COLUMNS, "path", "sha256", "registered_at", "uuid", "title", "reference", "tags")

new_owner = click.option(
    "--owner", required=True, metavar="NAME", callback=options.owner_name, help="Created at first use."
)


def _note(work: "Work") -> str | None:
    """What an owner should know about a work."""
    if work.state == "too_plain":
        return "too little detail to protect"
    if work.state == "failed":
        return f"{work.failure}; see `ndr failures`"
    return work.problem or (work.duplicate_name and f"the same picture as {work.duplicate_name}")


def _row(work: "Work") -> dict[str, object]:
    """Whoever has the machine is shown a work's serial id, and its path."""
    values = vars(work) | {"id": work.number, "uuid": work.id, "alerts": work.alerts["total"]}
    values |= {"note": _note(work), "path": location(work.source)}
    return {column: values[column] for column in COLUMNS}


@click.command()
@options.paths
@new_owner
@options.wait
def register(paths: tuple[Path, ...], owner: str, wait: bool) -> None:
    """Register works to protect.

    Each is matched against all later images, and against all that were seen before. Registering a file twice changes
    nothing.

    \b
    Example:
      ndr register my-photos/ --owner studio --wait
    """
    _register(dict.fromkeys(pictures_in(paths), Details()), owner, wait)


@click.command("import")
@click.argument("sheet", metavar="MANIFEST", type=click.Path(path_type=Path, dir_okay=False, exists=True))
@new_owner
@click.option("--folder", type=options.PATH, metavar="DIR", help="Where the pictures are.  [default: the manifest's]")
@options.wait
def import_works(sheet: Path, owner: str, folder: Path | None, wait: bool) -> None:
    """Register the works that a CSV manifest lists.

    Its columns are file and, if you like, title, reference and tags. Importing it again updates those.

    \b
    Example:
      ndr import my-photos/manifest.csv --owner studio --wait
    """
    from ndr_core.files import files_below
    from workers import manifest

    with sheet.open("rb") as file:
        listed = manifest.read(file.read(manifest.MAX_BYTES + 1))
    folder = folder or sheet.parent
    # A folder may be a whole disk, so it is searched only if a path does not lead straight to its file.
    paths = {entry.file: folder / entry.file for entry in listed.entries}
    candidates = {name: path for name, path in paths.items() if os.path.isfile(path)}
    if len(candidates) < len(paths):
        candidates |= {path.relative_to(folder).as_posix(): path for path in files_below(folder)}
    located = listed.locate(candidates.items())
    for reason in listed.reasons():
        remark(reason)
    if located:
        _register({path: entry.details for path, entry in located.items()}, owner, wait)
    if listed.problems:
        raise NdrError(f"Left out {counted(len(listed.problems), 'row')}, as above: mend them, and import it again.")


def _register(files: Mapping[Path, Details], owner: str, wait: bool) -> None:
    from workers import intake
    from workers.blobs import BlobStore
    from workers.cli.waiting import wait_until_done
    from workers.records import Original
    from workers.settings import load_settings
    from workers.store import catalog
    from workers.store.database import open_database

    settings = load_settings()
    blobs = BlobStore(settings.blobs)
    is_new: dict[int, bool] = {}
    with open_database(settings) as engine:
        for chunk in read_in_chunks(list(files), "Registering"):
            originals = [
                Original(data=data, name=printable(path.name), source=file_url(path), details=files[path])
                for path, data in chunk
            ]
            for id, added in intake.register(engine, blobs, owner, originals):
                is_new.setdefault(id, added)
        new = sum(is_new.values())
        known = f" ({len(is_new) - new:,} already registered)" if new < len(is_new) else ""
        remark(f"Registered {counted(new, 'work')} for {owner}{known}.")
        if not wait:
            remark("`ndr works` shows when each is protected.")
            return
        wait_until_done(settings, engine)
        with engine.connect() as connection:
            registered = catalog.numbered(connection, is_new)
    for work in registered:
        if note := _note(work):
            remark(f"{location(work.source)}: {note}")
    active = [work for work in registered if work.state in ("active", "paused")]
    if not active:
        raise NdrError("None of these works is protected, for the reasons above.")
    alerts = sum(work.alerts["total"] for work in active)
    remark(f"Watching {counted(len(active), 'work')}, with {counted(alerts, 'alert')} so far.")
    if any(work.state == "failed" for work in registered):
        raise NdrError("Some works failed: mend the cause, and run `ndr failures --retry`.")


@click.command()
@options.owner_filter
@click.option("--all", "with_removed", is_flag=True, help="List removed works too.")
@options.output_format
def works(owner: str | None, with_removed: bool, output_format: str) -> None:
    """List the registered works.

    \b
    Example:
      ndr works --owner studio
    """
    from workers.store import catalog, owners

    with transaction() as connection:
        listed = catalog.listed(connection, owners.scope(connection, owner))
    rows = [_row(work) for work in listed if with_removed or work.state != "removed"]
    write(output_format, TABLE_COLUMNS if output_format == "table" else COLUMNS, rows)
    if not rows:
        remark("No works yet: add some with `ndr register`.")


@click.command()
@click.argument("names", metavar="WORK...", nargs=-1, required=True)
@options.owner_filter
def remove(names: tuple[str, ...], owner: str | None) -> None:
    """Stop watching works.

    Give each by its id, name or path, as `ndr works` shows them. Its past alerts stay, and registering it again brings
    it back.

    \b
    Example:
      ndr remove 12 sunset.jpg --owner studio
    """
    from workers.deletion import remove_works
    from workers.settings import load_settings
    from workers.store import catalog, owners
    from workers.store.database import open_database

    known: dict[str, list[Work]] = {}
    with open_database(load_settings()) as engine:
        with engine.begin() as connection:
            for work in catalog.listed(connection, owners.scope(connection, owner)):
                for label in {str(work.number), work.name, work.source}:
                    known.setdefault(label, []).append(work)
        removed = remove_works(engine, [_choose(name, known).number for name in names])
    remark(f"Removed {counted(removed, 'work')}.")


def _choose(name: str, known: "dict[str, list[Work]]") -> "Work":
    found = known.get(file_url(Path(name)) if os.sep in name else printable(name))
    if not found:
        raise NdrError(f"There is no work {name}, so nothing was removed: `ndr works` lists them.")
    watched = [work for work in found if work.state != "removed"]
    if len(watched) > 1:
        choices = ", ".join(f"{work.number} ({work.owner})" for work in watched)
        raise NdrError(f"Several works are called {name}, so nothing was removed: give one of the ids {choices}.")
    return (watched or found)[0]
