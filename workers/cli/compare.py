"""`ndr compare`: the verdict on two pictures, with its reasons."""

from pathlib import Path

import click

from ndr_core.errors import NdrError, UnreadablePicture
from ndr_core.files import read_picture
from workers.cli import options
from workers.cli.output import announce_compiling, require_writable
from workers.text import printable


@click.command()
@click.argument("work", metavar="A", type=options.PATH)
@click.argument("image", metavar="B", type=options.PATH)
@click.option("--output", "-o", type=options.OUTPUT_FILE, metavar="picture.png", help="Draw the comparison here.")
@options.model
def compare(work: Path, image: Path, output: Path | None, model: Path | None) -> None:
    """Say whether picture B holds a copy of work A, and why.

    \b
    Example:
      ndr compare original.jpg screenshot.png --output why.png
    """
    if output:
        require_writable(output)
        if output.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
            raise NdrError(f"Cannot draw into {output}: give a name that ends in .png, .jpg or .webp.")
        if output.resolve() in (work.resolve(), image.resolve()):
            raise NdrError(f"{output} is one of the pictures to compare: give the drawing another name.")
    pictures = _read(work), _read(image)

    from ndr_core import Matcher, Model
    from ndr_core.drawing import draw_explanation
    from ndr_core.explanation import explain
    from ndr_core.runtime import prepared

    announce_compiling()
    explanation = explain(prepared(Matcher(Model.load(model))), *pictures)
    click.echo(printable(f"{'Copy' if explanation.is_copy else 'Not a copy'}: {image} against the work {work}"))
    if match := explanation.closest:
        click.echo(f"Confidence: {match.score:.1%}")
        if explanation.is_copy:
            click.echo(f"Changes: {', '.join(match.changes) or 'none to its shape'}")
    click.echo(explanation.reason)
    if output:
        draw_explanation(*pictures, explanation).save(output)


def _read(path: Path) -> bytes:
    """The file's bytes, once they are known to decode, so that an error can name the file."""
    from ndr_core.pictures import decode

    if path.is_dir():
        raise NdrError(f"{path} is a folder: give one picture, or compare folders with `ndr scan`.")
    try:
        decode(data := read_picture(path))
    except UnreadablePicture as error:
        raise NdrError(f"{path}: {error}") from error
    return data
