"""Arguments and options that several commands share."""

from pathlib import Path

import click

from workers.text import printable

# Longer than any real name, and short enough for an index.
MAX_OWNER_LENGTH = 200


def owner_name(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    if name is None:
        return None
    name = name.strip()
    if not name or len(name) > MAX_OWNER_LENGTH or printable(name) != name:
        raise click.BadParameter(f"give a name of 1 to {MAX_OWNER_LENGTH} printable characters.")
    return name


PATH = click.Path(path_type=Path)
OUTPUT_FILE = click.Path(path_type=Path, dir_okay=False, writable=True, readable=False)
FORMATS = click.Choice(["table", "csv", "json"])

paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
wait = click.option("--wait", is_flag=True, help="Return only when nothing is pending.")
kafka = click.option("--kafka", metavar="HOST:PORT", help="Kafka's address, or several with commas.")
port = click.option("--port", type=int, metavar="P", help="The HTTP port.  [default: 8470]")
jobs = click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Processes to use.  [default: all cores]")
model = click.option("--model", type=PATH, envvar="NDR_MODEL", help="A model from `ndr train`.")
owner_filter = click.option("--owner", metavar="NAME", callback=owner_name, help="Only this owner's.")
output_format = click.option("--format", "output_format", type=FORMATS, default="table", show_default=True)
