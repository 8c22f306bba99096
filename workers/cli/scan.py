"""`ndr scan`: matching two folders, with no services."""

import sys
from pathlib import Path

import click

from ndr_core.errors import NdrError
from workers.cli import options
from workers.cli.inputs import pictures_in
from workers.cli.output import MATCH_COLUMNS, announce_compiling, match_row, progress, remark, require_writable, write
from workers.text import counted


@click.command()
@click.argument("works", type=options.PATH)
@click.argument("crawl", type=options.PATH)
@click.option("--output", "-o", type=options.OUTPUT_FILE, metavar="FILE.csv", help="Write the matches to this file.")
@click.option("--format", "output_format", type=options.FORMATS, help="[default: table on a terminal, otherwise csv]")
@options.jobs
@click.option(
    "--report", type=options.OUTPUT_FILE, metavar="FILE.html", help="Write a page of the matches side by side."
)
@options.model
def scan(
    works: Path,
    crawl: Path,
    output: Path | None,
    output_format: str | None,
    jobs: int | None,
    report: Path | None,
    model: Path | None,
) -> None:
    """Find copies of your works in a folder, with no services.

    WORKS and CRAWL are folders, searched with their subfolders, or single pictures.

    \b
    Example:
      ndr scan my-photos/ downloads/ --output matches.csv --report matches.html
    """
    originals, images = pictures_in([works]), pictures_in([crawl])
    for path in filter(None, (output, report)):
        require_writable(path)

    from ndr_core import Match, scanning

    announce_compiling()
    found: list[tuple[Path, Path, Match]] = []
    protected = checked = 0
    with progress("Scanning", len(originals) + len(images), "pictures") as bar:
        for number, event in enumerate(scanning.scan(originals, images, model=model, jobs=jobs), start=1):
            bar.update()
            if isinstance(event, scanning.Skipped):
                remark(f"Skipped {event.path}: {event.reason}")
            elif isinstance(event, scanning.Checked):
                checked += 1
                found += [(event.path, originals[match.work], match) for match in event.matches]
            elif event.protectable:
                protected += 1
                if event.duplicate_of:
                    remark(f"{event.path} is the same picture as {event.duplicate_of}: a copy matches both.")
            else:
                remark(f"Skipped {event.path}: too little detail to protect")
            if number == len(originals) and not protected:
                raise NdrError(f"No picture in {works} can be protected, for the reasons above.")

    output_format = output_format or ("table" if output is None and sys.stdout.isatty() else "csv")
    rows = (match_row(*each) for each in found)
    write(output_format, MATCH_COLUMNS[:4] if output_format == "table" else MATCH_COLUMNS, rows, output)
    copies = counted(len({image for image, _, _ in found}), "image")
    summary = f"Found copies in {copies} of {checked:,}, checked against {counted(protected, 'work')}."
    if report:
        from workers.cli.report import write_report

        write_report(report, found, summary)
    remark(summary)
