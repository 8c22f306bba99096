"""`ndr scan`: matching two folders, with no services."""

import sys
from pathlib import Path

import click

from ndr_core.errors import NdrError
from workers.cli import options
from workers.cli.inputs import pictures_in
from workers.cli.output import MATCH_COLUMNS, Row, match_row, progress, remark, require_writable, write
from workers.text import counted


@click.command()
@click.argument("works", type=options.PATH)
@click.argument("crawl", type=options.PATH)
@click.option("--output", "-o", type=options.OUTPUT_FILE, metavar="FILE.csv", help="Write the matches to this file.")
@click.option("--format", "output_format", type=options.FORMATS, help="[default: table on a terminal, otherwise csv]")
@options.jobs
@click.option("--model", type=options.PATH, envvar="NDR_MODEL", help="A model from `ndr train`.")
def scan(
    works: Path, crawl: Path, output: Path | None, output_format: str | None, jobs: int | None, model: Path | None
) -> None:
    """Find copies of your works in a folder, with no services.

    WORKS and CRAWL are folders, searched with their subfolders, or single pictures.

    \b
    Example:
      ndr scan my-photos/ downloads/ --output matches.csv
    """
    originals, images = pictures_in([works]), pictures_in([crawl])
    if output:
        require_writable(output)

    from ndr_core import scanning
    from ndr_core.runtime import is_compiled

    if not is_compiled():
        remark("Compiling the matcher for this machine. This happens once, and takes up to a minute.")
    rows: list[Row] = []
    protected = checked = 0
    with progress("Scanning", len(originals) + len(images), "pictures") as bar:
        for number, event in enumerate(scanning.scan(originals, images, model=model, jobs=jobs), start=1):
            bar.update()
            if isinstance(event, scanning.Skipped):
                remark(f"Skipped {event.path}: {event.reason}")
            elif isinstance(event, scanning.Checked):
                checked += 1
                rows += [match_row(event.path, originals[match.work], match) for match in event.matches]
            elif event.protectable:
                protected += 1
                if event.duplicate_of:
                    remark(f"{event.path} is the same picture as {event.duplicate_of}: a copy matches both.")
            else:
                remark(f"Skipped {event.path}: too little detail to protect")
            if number == len(originals) and not protected:
                raise NdrError(f"No picture in {works} can be protected, for the reasons above.")

    output_format = output_format or ("table" if output is None and sys.stdout.isatty() else "csv")
    write(output_format, MATCH_COLUMNS[:4] if output_format == "table" else MATCH_COLUMNS, rows, output)
    copies = counted(len({row["image"] for row in rows}), "image")
    remark(f"Found copies in {copies} of {checked:,}, checked against {counted(protected, 'work')}.")
